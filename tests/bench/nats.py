"""NATS JetStream, as a work queue with acknowledgements."""

import json
import socket
from pathlib import Path
from typing import Self

from harness.cache import HARNESS, cached, run
from harness.server import HOST, Server

QUEUE = "q0"
VERSION = "2.15.3"


def _install(folder: Path) -> None:
    module = f"github.com/nats-io/nats-server/v2@v{VERSION}"
    run(HARNESS / "go", "env", f"GOBIN={folder}", "GOTOOLCHAIN=local", "go", "install", module)


class Nats(Server):
    """With `syncs` it confirms a send only once that is on the disk. By default it syncs every two minutes."""

    def __init__(self, folder: Path, *, syncs: bool) -> None:
        super().__init__(folder)
        self.port = self._hold_port()
        jetstream = {"store_dir": str(self.data), **({"sync_interval": "always"} if syncs else {})}
        settings = {"host": HOST, "port": self.port, "jetstream": jetstream, "max_pending": 256 << 20}
        (folder / "nats.conf").write_text(json.dumps(settings))

    def start(self) -> Self:
        program = cached(f"nats-{VERSION}", _install) / "nats-server"
        self._launch([program, "--config", self.folder / "nats.conf"], "Server is ready")
        self._ask(f"STREAM.CREATE.{QUEUE}", {"name": QUEUE, "retention": "workqueue", "storage": "file"})
        worker = {"durable_name": "worker", "ack_policy": "explicit", "max_ack_pending": -1}
        self._ask(f"CONSUMER.CREATE.{QUEUE}.worker", {"stream_name": QUEUE, "config": worker})
        return self

    def _ask(self, subject: str, request: object) -> None:
        body = json.dumps(request)
        with socket.create_connection((HOST, self.port)) as connection, connection.makefile("rw", newline="") as lines:
            lines.write(
                f'CONNECT {{"verbose":false}}\r\nSUB reply 1\r\nPUB $JS.API.{subject} reply {len(body)}\r\n{body}\r\n'
            )
            lines.flush()
            answer = json.loads(next(line for line in lines if line.startswith("{")))
        if "error" in answer:
            raise RuntimeError(f"{subject}: {answer['error']}")
