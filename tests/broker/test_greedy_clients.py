"""A client that takes without reading, or gives without asking, cannot grow the broker's memory."""

from contextlib import suppress

import wire
from proton import uint
from wire import Wire

from harness import broker, factory, idle, message, messages, queue, wait_until

MIB = 1 << 20
# Each test offers 128 MiB or more. A broker that kept even a third of it would pass this.
GROWTH_BYTES_MAX = 40 * MIB


def flood(peer, chunks):
    """Writes until the broker hangs up or stops reading."""
    peer.socket.settimeout(2)
    with suppress(TimeoutError):
        for chunk in chunks:
            if not peer.send(chunk):
                return


def assert_unharmed(weir, memory_before):
    client = weir.connect()
    client.sender("other").send(message(1))
    assert client.receiver("other").receive().seq == 1
    assert weir.memory_bytes("RssAnon") - memory_before < GROWTH_BYTES_MAX


def test_consumer_that_never_reads_holds_only_a_little_of_a_backlog(start):
    weir = start(broker(messageBuffer="4Mi"), queue("orders"), queue("other"))
    weir.connect().sender("orders").send_all(messages(2048, 64 << 10), window=20)
    before = weir.memory_bytes("RssAnon")
    peer = Wire(weir.port, receive_buffer_bytes=4096)
    peer.begin()
    peer.attach_receiver("orders")
    peer.flow(1_000_000)
    wait_until(lambda: weir.destination("orders")["delivered"], "the first deliveries")
    idle(2)
    assert_unharmed(weir, before)
    assert len(weir.connect().receiver("orders").take(1000)) == 1000


def test_sender_that_ignores_credit_is_stopped(start):
    weir = start(
        broker(defaultConnectionFactoryRef={"name": "patient"}, messageBuffer="4Mi"),
        factory("patient", sendTimeout="10m"),
        queue("orders", messages={"maximum": 1}),
        queue("other"),
    )
    before = weir.memory_bytes("RssAnon")
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_sender("orders")
    payload = message(0, bytes(100_000)).encode()
    flood(peer, (wire.transfer(number, payload) for number in range(3000)))
    assert_unharmed(weir, before)
    assert weir.depth("orders") == 1


def test_messages_that_never_end_are_not_kept_in_memory(start):
    weir = start(broker(messageBuffer="4Mi"), queue("orders"), queue("other"))
    before = weir.memory_bytes("RssAnon")
    peer = Wire(weir.port)
    peer.begin()
    ends = wire.described(wire.SOURCE), wire.described(wire.TARGET, "orders")
    links = range(400)
    attaches = (
        wire.performative(wire.ATTACH, f"{n}", uint(n), False, None, None, *ends, None, None, uint(0)) for n in links
    )
    peer.send(b"".join(attaches))
    idle(0.5)
    beginning = b"\x00\x53\x75\xb0\x10\x00\x00\x00"
    pieces = [beginning, *[bytes(100_000)] * 4]
    flood(peer, (wire.transfer(n, piece, more=True, handle=n) for n in links for piece in pieces))
    assert_unharmed(weir, before)


def test_peer_that_asks_and_never_reads_the_answers_is_stopped(start):
    weir = start(queue("other"))
    before = weir.memory_bytes("RssAnon")
    peer = Wire(weir.port, receive_buffer_bytes=4096)
    peer.begin()
    name = "n" * 250
    attach = wire.performative(wire.ATTACH, name, uint(0), True, None, None, wire.described(wire.SOURCE, name))
    flood(peer, [(attach + wire.performative(wire.DETACH, uint(0), True)) * 1000] * 250)
    assert_unharmed(weir, before)
