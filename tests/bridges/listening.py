"""Declaring listeners, and reading their state."""

from typing import Any

import bridging

from harness import Resource, Weir, resource
from harness.endpoint import Endpoint


def listener(endpoint: Endpoint, name: str = "in", /, settings: dict[str, Any] | None = None, **spec: Any) -> Resource:
    """Reads the address `name`, and delivers to the path of that name. `settings` are added to its `endpoint`."""
    target = {"url": f"{endpoint.url}/{name}", **(settings or {})}
    return resource("Listener", name, **{"source": {"address": name}, "endpoint": target, **spec})


def status(weir: Weir, name: str = "in") -> dict[str, Any]:
    return weir.status_of("listeners", name)


def wait_state(weir: Weir, state: str, reason: str | None = None, name: str = "in") -> None:
    bridging.wait_state(weir, state, reason, name, "listeners")
