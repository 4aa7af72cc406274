"""One cluster: the suite's own, or the one that WEIR_TEST_CONTEXT names. Never the user's current context."""

import http.client
import json
import os
import re
import socket
import subprocess
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from rig.tunnel import Tunnel

ROOT = Path(__file__).resolve().parents[3]
# For whatever waits for a pod to start or stop.
SLOW_S = 120.0


class CommandError(Exception):
    pass


def run(*command: str | Path, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=2 * SLOW_S)
    if result.returncode:
        raise CommandError(f"{' '.join(map(str, command))}:\n{result.stdout}{result.stderr}")
    return result.stdout


class Kubernetes:
    def __init__(self) -> None:
        named = os.environ.get("WEIR_TEST_CONTEXT")
        self.is_own = not named
        if self.is_own and "CLUSTER_NODE" not in os.environ:
            raise RuntimeError("use tests/cluster/run, which starts a cluster or says how to name one")
        self.context = named or "local"
        self._processes: list[subprocess.Popen[str]] = []
        self._tunnels: list[Tunnel] = []
        self._proxy_port = self._serve("proxy", "--port=0")

    def close(self) -> None:
        for tunnel in self._tunnels:
            tunnel.close()
        for process in self._processes:
            process.kill()
            process.communicate()

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return run("kubectl", "--context", self.context, *arguments, stdin=stdin)

    def helm(self, *arguments: str | Path) -> str:
        return run("helm", "--kube-context", self.context, *arguments)

    def node(self, *arguments: str | Path) -> str:
        """Calls the script that runs the suite's own cluster."""
        return run(ROOT / "tests/cluster/cluster", *arguments)

    def read(self, path: str) -> Any:
        """An object, or `None` if there is none. Polling this way costs far less than starting kubectl."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._proxy_port, timeout=SLOW_S)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read()
        assert response.status in (200, 404), f"GET {path}: {response.status} {body!r}"
        return json.loads(body) if response.status == 200 else None

    def tunnel(self, namespace: str, target: str, port: int) -> int:
        """A port on loopback that leads to `service/NAME` or `pod/NAME`."""
        kind, name = target.split("/")

        def directly() -> socket.socket:
            pod = self.read(f"/api/v1/namespaces/{namespace}/pods/{name}") if kind == "pod" else None
            return socket.create_connection((pod["status"]["podIP"] if pod else f"{name}.{namespace}.svc", port), 2)

        def forwarded() -> socket.socket:
            local = self._serve("port-forward", "--namespace", namespace, target, f":{port}")
            return socket.create_connection(("127.0.0.1", local), 2)

        dial: Callable[[], socket.socket] = directly if self.is_own else forwarded
        self._tunnels.append(Tunnel(dial))
        return self._tunnels[-1].port

    def _serve(self, *arguments: str) -> int:
        command = ["kubectl", "--context", self.context, *arguments]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self._processes.append(process)
        assert process.stdout
        if not (announced := re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())):
            raise ConnectionError(f"{' '.join(command)} did not start")
        return int(announced[1])
