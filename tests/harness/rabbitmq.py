"""RabbitMQ 4 from conda-forge, with its own port mapper. Every socket, Erlang's included, is on loopback."""

import json
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from harness.cache import cached, install_from_conda_forge, run
from harness.certificates import Certificate
from harness.server import HOST, Server
from harness.waiting import idle

PACKAGE = "rabbitmq-server=4.2"


def _install(folder: Path) -> None:
    install_from_conda_forge(folder, PACKAGE)


class RabbitMQ(Server):
    """Takes anonymous clients, and `guest` with the password `guest`.

    `queues` maps each name to its arguments, such as `{"x-queue-type": "quorum"}`. `fanouts` maps the name of an
    exchange to the queues that it feeds.
    """

    def __init__(
        self,
        folder: Path,
        queues: Mapping[str, Mapping[str, Any]],
        fanouts: Mapping[str, Sequence[str]] | None = None,
        certificate: Certificate | None = None,
    ) -> None:
        super().__init__(folder)
        self._home = cached("rabbitmq-4.2", _install)
        self.port, self.tls_port, self._mapper_port, self._distribution_port = (self._hold_port() for _ in range(4))
        self._mapper: subprocess.Popen[bytes] | None = None
        self.node, self._runs_mapper = "rabbit@localhost", True
        (folder / "definitions.json").write_text(json.dumps(_definitions(queues, fanouts or {})))
        (folder / "plugins").write_text("[].\n")
        settings = {
            "listeners.tcp.1": f"{HOST}:{self.port}",
            "distribution.listener.interface": HOST,
            "definitions.import_backend": "local_filesystem",
            "definitions.local.path": folder / "definitions.json",
            "definitions.skip_if_unchanged": "true",
            "log.console": "true",
            "log.file": "false",
        }
        if certificate:
            settings |= {
                "listeners.ssl.1": f"{HOST}:{self.tls_port}",
                "ssl_options.certfile": certificate.file,
                "ssl_options.keyfile": certificate.key_file,
                "ssl_options.cacertfile": certificate.authority_file,
                "ssl_options.verify": "verify_none",
            }
        (folder / "rabbitmq.conf").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))

    def address(self, queue: str) -> str:
        return f"/queues/{quote(queue, safe='')}"

    def start(self) -> Self:
        if self._runs_mapper and not self._mapper:
            command = [str(self._home / "bin/epmd"), "-address", HOST, "-port", str(self._mapper_port)]
            self._mapper = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        first_start = not self.data.exists()
        self._launch([self._home / "lib/rabbitmq/sbin/rabbitmq-server"], "Server startup complete", self._environment())
        if first_start:
            idle(2)  # A quorum queue that is killed in its first moments does not come back.
        return self

    def close(self) -> None:
        super().close()
        if self._mapper:
            self._mapper.kill()
            self._mapper.wait()

    def quorum_members(self, queue: str) -> dict[str, str]:
        """Each node that has a vote on a quorum queue, with its Raft state."""
        tool = self._home / "lib/rabbitmq/sbin/rabbitmq-queues"
        variables = [f"{name}={value}" for name, value in self._environment().items()]
        rows = json.loads(run("env", *variables, tool, "quorum_status", queue, "--formatter", "json"))
        return {row["Node Name"]: row["Raft State"] for row in rows if row["Membership"] == "voter"}

    @classmethod
    def cluster(cls, folder: Path, size: int, queues: Mapping[str, Mapping[str, Any]]) -> list[Self]:
        """Nodes that form a cluster when they are started in order. The last one declares the queues."""
        nodes = [cls(folder / f"node-{number}", queues if number == size - 1 else {}) for number in range(size)]
        cookie, settings = secrets.token_hex(16), "cluster_formation.peer_discovery_backend = classic_config\n"
        for number, node in enumerate(nodes, start=1):
            node.node = f"rabbit{number}@localhost"
            node._mapper_port, node._runs_mapper = nodes[0]._mapper_port, number == 1
            (node.folder / ".erlang.cookie").write_text(cookie)
            (node.folder / ".erlang.cookie").chmod(0o400)
            # A node is told only of those before it, or it would wait for the rest.
            settings += f"cluster_formation.classic_config.nodes.{number} = {node.node}\n"
            with (node.folder / "rabbitmq.conf").open("a") as file:
                file.write(settings)
        return nodes

    def _environment(self) -> dict[str, str]:
        return {
            "PATH": f"{self._home}/bin:/usr/bin:/bin",
            "HOME": str(self.folder),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._mapper_port),
            # These also bind the short-lived nodes that RabbitMQ starts while it boots.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": self.node,
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.data),
            "RABBITMQ_LOG_BASE": str(self.folder),
            # Makes the script execute the VM in its own place, so that `pid` is the broker.
            "RUNNING_UNDER_SYSTEMD": "true",
        }


def _definitions(queues: Mapping[str, Mapping[str, Any]], fanouts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    durable = {"vhost": "/", "durable": True, "auto_delete": False}
    binding = {"vhost": "/", "destination_type": "queue", "routing_key": "", "arguments": {}}
    return {
        "vhosts": [{"name": "/"}],
        "users": [{"name": "guest", "password": "guest", "tags": []}],
        "permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
        "queues": [{"name": name, "arguments": dict(arguments), **durable} for name, arguments in queues.items()],
        "exchanges": [{"name": name, "type": "fanout", "arguments": {}, **durable} for name in fanouts],
        "bindings": [{"source": name, "destination": to, **binding} for name, fed in fanouts.items() for to in fed],
    }
