"""Declaring bridges, and checking what they did."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness import Resource, Weir, message, queue, resource, seqs, wait_equal
from harness.links import body_for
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


def elsewhere(port: int) -> str:
    """A URL for a port on loopback, in a short form that the resolver knows and a bridge takes for another host's."""
    return f"amqp://127.1:{port}"


def identified(count: int, size: int = 0) -> Iterator[Any]:
    """Numbered messages, each with an id of its own."""
    return (message(seq, body_for(seq, size), id=f"id-{seq}") for seq in range(count))


def command(weir: Weir, *arguments: str) -> str:
    """The output of an admin command that must succeed."""
    result = weir.command(*arguments, "--server", f"http://{weir.host}:{weir.admin_port}")
    assert result.returncode == 0, result.stdout
    return result.stdout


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


def check_nothing_is_held_while_the_target_is_away(start: Any, relay: Any, source: Server, name: str) -> None:
    """The target goes away with messages on their way. Another consumer gets those, and the bridge what follows."""
    target = start(queue("out"))
    line = relay(target.port)
    host = start(bridge(at(source, name), at(target, "out", url=line.url), qualityOfService="DuplicateOkay"))
    wait_state(host, "Running")
    line.allow(0)
    with source.connect() as client:
        sender = client.sender(source.address(name))
        sender.send_all(identified(3))
        wait_equal(lambda: status(host)["lag"], 3)
        target.kill()
        line.cut()
        line.allow(None)
        assert sorted(seqs(client.receiver(source.address(name)).take(3))) == [0, 1, 2]
        target.start()
        sender.send(message(3))
    assert target.connect().receiver("out").receive().seq == 3
