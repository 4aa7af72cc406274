"""`weir-broker` as a child process with a control port, as the operator runs it."""

import http.client
import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from harness.api import WeirServer, exchange
from harness.cache import run
from harness.configuration import Json, Part, configuration
from harness.server import HOST, START_TIMEOUT_S, StartError
from harness.waiting import TIMEOUT_S, wait_until
from harness.weir import binary

# What a request raises when the pod is down, paused or cut off.
UNREACHABLE = (OSError, http.client.HTTPException)


class NotLeadingError(AssertionError):
    """The pod has stopped leading since it was chosen."""


def control_secret(folder: Path) -> Path:
    """Fills `folder` with what all pods of one broker share, and returns it."""
    folder.mkdir(parents=True, exist_ok=True)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(folder / "tls.key")]
    run("openssl", "req", "-x509", *key, "-days", "2", "-subj", "/CN=weir", "-out", folder / "tls.crt")
    (folder / "token").write_text(secrets.token_hex(32))
    return folder


class Pod(WeirServer):
    """Its ports are known before it starts, so that `flags` can name other pods.

    For a network namespace, give its address there as `host`, and set `launcher` to a command that enters it.
    """

    def __init__(self, folder: Path, secret: Path | None = None, host: str = HOST) -> None:
        super().__init__(folder)
        self.secret = secret or control_secret(folder / "secret")
        # Read at each start.
        self.flags: list[str] = []
        self.host = host
        self.port, self.tls_port, self.admin_port = self.new_port(5672), self.new_port(5671), self.new_port(8080)
        self.metrics_port, self.control_port = self.new_port(9090), self.new_port(8443)
        # No flag names this one until `flags` does.
        self.peer_port = self.new_port(7672)
        # Set this once the admin port speaks TLS.
        self.admin_tls = False
        self.paused = False

    def new_port(self, usual: int = 0) -> int:
        """A port for this pod: a free one on loopback, and otherwise the usual one."""
        return self._hold_port() if self.host == HOST else usual

    @property
    def peer(self) -> str:
        return f"{self.host}:{self.peer_port}"

    @property
    def exit_code(self) -> int | None:
        """Of the last start, once it has ended. A signal gives its negative number."""
        return self._process.poll() if self._process else None

    def start(self) -> Self:
        """Returns once the control port answers, which is before a replica has a leader."""
        offset = self.spawn()

        def answers() -> bool:
            if not self.running:
                raise StartError(self.log_file.read_bytes()[offset:].decode(errors="replace"))
            try:
                return bool(self.control("GET", "/v1/replica", timeout=1))
            except UNREACHABLE:
                return False

        wait_until(answers, f"the control port of {self.folder}", START_TIMEOUT_S)
        return self

    def spawn(self) -> int:
        """Starts without waiting. Returns where in the log its output begins."""
        ports = {"amqp": self.port, "amqps": self.tls_port, "admin": self.admin_port, "metrics": self.metrics_port}
        ports["control"] = self.control_port
        addresses = [f"--{name}={self.host}:{port}" for name, port in ports.items()]
        self.paused = False
        folders = [f"--data={self.data}", f"--control-secret={self.secret}"]
        return self._spawn([binary("weir-broker", self.programs), *folders, *addresses, *self.flags])

    def terminate(self) -> None:
        """SIGTERM, without waiting."""
        os.kill(self.pid, signal.SIGTERM)

    def pause(self) -> None:
        """SIGSTOP. Returns once every thread has stopped."""
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.paused = True

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)
        self.paused = False

    def wipe(self) -> None:
        """Kills the process and loses its volume."""
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)

    def command(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs `weir-broker` to its end. Its two outputs come together in `stdout`."""
        words = [binary("weir-broker", self.programs), *arguments]
        return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=TIMEOUT_S)

    def control(self, method: str, path: str, body: object = None, timeout: float = TIMEOUT_S) -> tuple[int, Any]:
        """Calls the control port. Returns the HTTP status and the decoded JSON."""
        headers = {"Authorization": "Bearer " + (self.secret / "token").read_text().strip()}
        return _json(
            http.client.HTTPSConnection(self.host, self.control_port, timeout=timeout, context=_ANY_PEER),
            method,
            path,
            headers,
            body,
        )

    def admin(self, method: str, path: str, body: object = None, **headers: str) -> tuple[int, Any]:
        """Calls the admin port. Returns the HTTP status and the decoded JSON."""
        connection = (
            http.client.HTTPSConnection(self.host, self.admin_port, timeout=TIMEOUT_S, context=_ANY_PEER)
            if self.admin_tls
            else http.client.HTTPConnection(self.host, self.admin_port, timeout=TIMEOUT_S)
        )
        return _json(connection, method, path, headers, body)

    def get(self, path: str, **query: object) -> Any:
        """Reads the admin API through the control port."""
        status, body = self.control("GET", f"{path}?{urlencode(query)}" if query else path)
        if status == http.client.SERVICE_UNAVAILABLE:
            raise NotLeadingError(f"GET {path}: {body}")
        assert status == 200, f"GET {path}: {status} {body}"
        return body

    def update(self, update: Json) -> Json:
        """`PUT /v1/configuration`. Returns the revision."""
        status, body = self.control("PUT", "/v1/configuration", update)
        assert status == 200, f"PUT /v1/configuration: {status} {body}"
        return dict(body)

    def configure(self, *parts: Part, **settings: Any) -> Json:
        """Replaces the whole configuration. Takes the arguments of `configuration`."""
        return self.update({"configuration": configuration(*parts, **settings)})

    def replica(self) -> Json:
        """`GET /v1/replica`, or nothing if the pod does not answer."""
        if self.paused or not self.running:
            return {}
        try:
            status, body = self.control("GET", "/v1/replica", timeout=5)
        except UNREACHABLE:
            return {}
        assert status == 200, f"GET /v1/replica: {status} {body}"
        return dict(body)


# The harness started the process that it speaks to, so it has nothing to verify.
_ANY_PEER = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_PEER.check_hostname, _ANY_PEER.verify_mode = False, ssl.CERT_NONE


def _json(
    connection: http.client.HTTPConnection, method: str, path: str, headers: dict[str, str], body: object
) -> tuple[int, Any]:
    payload = None if body is None else json.dumps(body)
    status, text = exchange(connection, method, path, {"Content-Type": "application/json", **headers}, payload)
    return status, json.loads(text) if text else None
