"""Declaring bridges, and checking what they did."""

from collections.abc import Sequence
from typing import Any

from harness import Resource, Weir, resource, seqs, wait_equal
from harness.server import Server

QUALITIES = ["ExactlyOnce", "DuplicateOkay", "AtMostOnce"]
QUICK_RECONNECT = {"minimum": "50ms", "increase": "50ms", "maximum": "300ms"}

End = str | dict[str, Any]


def bridge(source: End, target: End, name: str = "link", **spec: Any) -> Resource:
    """An end that is a string is an address on the bridge's own broker."""
    ends = {"source": source, "target": target}
    ends = {side: {"address": end} if isinstance(end, str) else end for side, end in ends.items()}
    return resource("Bridge", name, **{**ends, "reconnect": QUICK_RECONNECT, **spec})


def at(server: Server, queue: str, **end: Any) -> dict[str, Any]:
    return {"address": server.address(queue), "url": server.url, **end}


def status(weir: Weir, name: str = "link") -> dict[str, Any]:
    return weir.status_of("bridges", name)


def wait_state(weir: Weir, state: str, reason: str | None = None, name: str = "link", section: str = "bridges") -> None:
    def shown() -> list[tuple[str, str | None]]:
        entries = [entry for entry in weir.status()[section] if entry["id"]["name"] == name]
        return [(entry["state"], entry["reason"] if reason else None) for entry in entries]

    wait_equal(shown, [(state, reason)])


def events(weir: Weir, reason: str) -> list[dict[str, Any]]:
    return [event for event in weir.status()["events"] if event["reason"] == reason]


def take_all(server: Server, queue: str) -> list[int]:
    with server.connect() as client:
        return seqs(client.receiver(server.address(queue)).take_all())


def check_quality(quality: str, arrived: Sequence[int], count: int, loss_max: int) -> None:
    """`arrived` is what became of the messages numbered from zero to `count`."""
    if quality == "ExactlyOnce":
        assert list(arrived) == list(range(count))
    elif quality == "DuplicateOkay":
        assert list(dict.fromkeys(arrived)) == list(range(count))
    else:
        assert list(arrived) == sorted(set(arrived))
        assert count - len(arrived) <= loss_max
