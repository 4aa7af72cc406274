"""Putting numbered messages into the queue `orders`, and seeing what a group has made of them."""

from collections.abc import Iterable
from contextlib import suppress

from harness import AmqpError, Client, message, messages, seqs, stays
from harness.configuration import configuration, queue
from harness.group import Group
from harness.links import body_for
from harness.pod import Pod

# Several elections could end in this time.
QUIET_S = 4.0
# Sent where it must not be accepted. Its outcome is then unknown, so it may turn up.
STRAY = -1


def send(pod: Pod, numbers: range, size: int = 100) -> None:
    with pod.connect() as client:
        client.sender("orders").send_all(messages(len(numbers), size, numbers.start), window=50)


def stored(pod: Pod) -> list[int]:
    """Browses the queue, and checks each body."""
    with pod.connect() as client:
        receiver, found = client.receiver("orders", browse=True), []
        while batch := receiver.drain(100):
            assert all(item.message.body == body_for(item.seq, len(item.message.body)) for item in batch)
            found += seqs(batch)
    return [seq for seq in found if seq != STRAY]


def assert_kept_by(group: Group, pod: Pod, numbers: Iterable[int], **settings: object) -> None:
    """Only a leader shows its messages, so this makes `pod` the leader."""
    group.promote(pod, configuration(queue("orders"), **settings))
    assert stored(pod) == list(numbers)


def accepts_nothing(pods: Iterable[Pod], seconds: float = QUIET_S) -> bool:
    """Offers each pod a new client with a message. A pod may refuse the client, or leave it waiting."""
    clients: list[Client] = [pod.connect(wait=False) for pod in pods]
    deliveries = []
    for client in clients:
        # Nothing here waits for an answer.
        session = client.connection.session()
        session.open()
        link = session.sender("stray")
        link.target.address = "orders"
        link.open()
        deliveries.append(link.delivery("stray"))
        link.stream(message(STRAY).encode())
        link.advance()
    verdict = stays(lambda: not any(each.remote_state == each.ACCEPTED for each in deliveries), seconds)
    for client in clients:
        client.cut()
    return verdict


def is_accepted(pod: Pod, seq: int, size: int = 100) -> bool:
    with suppress(AmqpError, ConnectionError), pod.connect() as client:
        client.sender("orders").send(message(seq, body_for(seq, size)))
        return True
    return False
