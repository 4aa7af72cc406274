"""A volume that is really full."""

import errno
import itertools
from contextlib import suppress

import pytest
import wire
from wire import Wire

from harness import broker, message, messages, queue, seqs, wait_equal, wait_until
from harness.links import body_for


def fill(weir, size):
    """Sends until a refusal lasts. Returns it, and how many were accepted."""
    sender = weir.connect().sender("orders")
    for seq in itertools.count():
        refusal = sender.start(message(seq, body_for(seq, size))).outcome()
        if refusal:
            return refusal, seq
    raise AssertionError


def assert_drains_and_resumes(weir, count, size):
    client = weir.connect()
    receiver = client.receiver("orders")
    for first in range(0, count, 20):
        batch = receiver.take(min(20, count - first))
        assert seqs(batch) == list(range(first, first + len(batch)))
        assert all(item.message.body == body_for(item.seq, size) for item in batch)
    sender = client.sender("orders")
    wait_until(lambda: not sender.start(message(0, bytes(size))).outcome(), "sends to resume")
    wait_equal(lambda: weir.status()["store"]["full"], False)


@pytest.mark.parametrize(("size", "restart"), [(200_000, "crash_and_restart"), (200_000, "restart"), (3_000_000, None)])
def test_full_volume_refuses_sends_drains_and_resumes_unaided(volume, start, size, restart):
    weir = start(queue("orders"), data=volume.path / "data")
    refusal, count = fill(weir, size)
    assert (refusal.condition, refusal.info) == ("amqp:resource-limit-exceeded", {"limit": "disk", "retryable": True})
    assert count * size > 64 << 20
    if restart:
        getattr(weir, restart)()
    assert_drains_and_resumes(weir, count, size)


def test_volume_filled_by_something_else_loses_nothing(volume, start):
    weir = start(queue("orders"), data=volume.path / "data")
    weir.connect().sender("orders").send_all(messages(300, 100_000), window=20)
    weir.kill()
    with (volume.path / "intruder").open("wb", buffering=0) as intruder:
        for piece in (1 << 20, 4096):
            with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
                any(intruder.write(bytes(piece)) is None for _ in range(1 << 16))
    weir.start()
    assert weir.connect().sender("orders").refusal(message(0, bytes(100_000))).info["limit"] == "disk"
    assert seqs(weir.connect().receiver("orders").take(300)) == list(range(300))
    (volume.path / "intruder").unlink()
    sender = weir.connect().sender("orders")
    wait_until(lambda: not sender.start(message(0)).outcome(), "sends to resume")


def test_one_stuck_message_pins_no_disk_but_its_own(volume, start):
    weir = start(broker(messageBuffer="4Mi"), queue("orders"), data=volume.path / "data")
    client = weir.connect()
    sender, receiver = client.sender("orders"), client.receiver("orders")
    sender.send(message(-1, b"stuck"))
    stuck = receiver.receive()
    for _ in range(40):
        sender.send_all(messages(40, 250_000), window=10)
        receiver.take(40)
    stuck.release()
    wait_equal(lambda: weir.depth("orders"), 1)
    weir.restart()
    assert weir.connect().receiver("orders").receive().message.body == b"stuck"


def test_streamed_message_that_could_never_fit_is_refused_before_it_is_stored(volume, start):
    weir = start(queue("orders", bytes={"maximum": "1Mi"}), data=volume.path / "data")
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_sender("orders")
    # More than the volume holds, so a broker that stored it first would refuse it for lack of disk.
    pieces, piece = 2700, wire.transfer(0, bytes(100_000), more=True)
    peer.send(wire.transfer(0, b"\x00\x53\x75\xb0" + (pieces * 100_000).to_bytes(4), more=True))
    assert all(peer.send(piece) for _ in range(pieces))
    peer.send(wire.transfer(0, b""))
    _, _, info = peer.expect(wire.DISPOSITION).field(4).value[0].value
    assert info == {"limit": "bytes.maximum", "retryable": False}
    assert [event for event in weir.status()["events"] if event["reason"] == "DiskFull"] == []


def test_large_messages_taken_from_between_small_ones_give_their_disk_back(start):
    weir = start(queue("orders"))
    sizes = [200_000 if seq % 10 == 0 else 100 for seq in range(2000)]
    sent = (message(seq, bytes(size), {"size": size}) for seq, size in enumerate(sizes))
    weir.connect().sender("orders").send_all(sent)
    weir.restart()

    def segment_bytes():
        with suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in weir.data.glob("segment-*"))

    full = wait_until(segment_bytes)
    assert full > 40_000_000
    weir.connect().receiver("orders", selector="size > 100").take(200)
    wait_until(lambda: (segment_bytes() or full) < full / 4, "compaction", timeout=60)
    assert seqs(weir.connect().receiver("orders").take_all()) == [seq for seq in range(2000) if seq % 10]
