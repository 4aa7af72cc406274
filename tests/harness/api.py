"""What `weir run` and `weir-broker` both tell of themselves over HTTP."""

import http.client
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.metrics import Metrics
from harness.server import Server
from harness.waiting import TIMEOUT_S


class WeirServer(Server):
    metrics_port: int
    # The folder of programs for its next start, where that is not this build's.
    programs: Path | None = None

    @abstractmethod
    def get(self, path: str, **query: object) -> Any:
        """Reads the admin API."""

    def status(self) -> dict[str, Any]:
        return dict(self.get("/v1/status"))

    def status_of(self, section: str, name: str) -> dict[str, Any]:
        """One entry of `destinations`, `quotas`, `factories`, `bridges` or `listeners`."""
        (entry,) = (entry for entry in self.status()[section] if entry["id"]["name"] == name)
        return dict(entry)

    def destination(self, address: str) -> dict[str, Any]:
        (entry,) = (entry for entry in self.status()["destinations"] if entry["address"] == address)
        return dict(entry)

    def depth(self, address: str) -> int:
        """Every stored message, whatever its state."""
        return int(self.destination(address)["stored"]["messages"])

    def probe(self, path: str) -> tuple[int, str]:
        """GETs a path of the metrics port."""
        return exchange(http.client.HTTPConnection(self.host, self.metrics_port, timeout=TIMEOUT_S), "GET", path, {})

    def metrics(self) -> Metrics:
        status, text = self.probe("/metrics")
        assert status == 200, text
        return Metrics(text)

    def metric(self, name: str, **labels: str) -> float:
        return self.metrics().total(name, **labels)


def exchange(
    connection: http.client.HTTPConnection, method: str, path: str, headers: Mapping[str, str], body: str | None = None
) -> tuple[int, str]:
    """Makes one request, and closes the connection."""
    with closing(connection):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
