"""What was accepted outlives crashes, stops and power cuts."""

import itertools
import random
import subprocess
from collections import deque
from contextlib import suppress
from threading import Timer

import pytest

from harness import AmqpError, Weir, broker, message, messages, queue, seqs, stays, topic, wait_equal, wait_until
from harness.links import body_for
from harness.server import StartError
from harness.weir import binary


class Load:
    """A producer and a slower consumer that go on until the broker ends their connection."""

    def __init__(self, size):
        self.size = size
        self.accepted, self.acknowledged = set(), set()
        self._numbers = itertools.count()

    def run(self, weir, interrupt, after):
        client = weir.connect()
        sender, receiver = client.sender("orders"), client.receiver("orders")
        pending = deque()
        # From another thread, so that the interruption finds sends in every stage.
        interruption = Timer(0.003, interrupt)
        with suppress(AmqpError):
            for sent in itertools.count():
                if sent == after:
                    interruption.start()
                seq = next(self._numbers)
                pending.append((seq, sender.start(message(seq, body_for(seq, self.size)))))
                while len(pending) > 50:
                    pending[0][1].wait()
                    self.accepted.add(pending.popleft()[0])
                if sent % 3 == 0:
                    receiver.flow(1)
                while received := receiver.poll():
                    self._acknowledge(received)
        interruption.join()
        self.accepted.update(seq for seq, send in pending if send.done() and send.accepted)

    def assert_nothing_lost(self, weir):
        rest = weir.connect().receiver("orders").take_all()
        assert all(item.message.body == body_for(item.seq, self.size) for item in rest)
        assert seqs(rest) == sorted(set(seqs(rest)))
        assert self.accepted - self.acknowledged - set(seqs(rest)) == set()
        assert [item.seq for item in rest if item.seq in self.acknowledged and not item.message.delivery_count] == []
        assert len(self.accepted) > len(self.acknowledged) > 0

    def _acknowledge(self, received):
        assert received.message.body == body_for(received.seq, self.size)
        assert received.seq not in self.acknowledged or received.message.delivery_count > 0
        self.acknowledged.add(received.seq)
        received.accept()


@pytest.mark.parametrize(("size", "most"), [(100, 1500), (20_000, 600), (600_000, 80)])
def test_kill_under_load_loses_no_accepted_message(start, size, most):
    weir = start(broker(messageBuffer="4Mi"), queue("orders"))
    load, chance = Load(size), random.Random(size)
    for _ in range(4):
        load.run(weir, weir.kill, after=chance.randint(60, most))
        weir.start()
    load.assert_nothing_lost(weir)


def test_power_cut_under_load_loses_no_accepted_message(volume, start):
    weir = start(broker(messageBuffer="2Mi"), queue("orders"), data=volume.path / "data")

    def cut_power():
        weir.kill()
        volume.cut_power()

    load = Load(8000)
    for after in (100, 700, 1200):
        load.run(weir, cut_power, after)
        volume.restore_power()
        weir.start()
    load.assert_nothing_lost(weir)


def test_power_cut_keeps_a_commit_whole_and_an_open_transaction_out(volume, start):
    weir = start(queue("in"), queue("out"), data=volume.path / "data")
    client = weir.connect()
    client.sender("in").send_all(messages(2))
    receiver, sender = client.receiver("in"), client.sender("out")
    committed, unfinished = client.transaction(), client.transaction()
    for transaction in (committed, unfinished):
        received = receiver.receive()
        received.accept(transaction)
        sender.send(message(received.seq), transaction)
    committed.commit()
    weir.kill()
    volume.cut_power()
    volume.restore_power()
    client = weir.start().connect()
    assert (seqs(client.receiver("in").drain()), seqs(client.receiver("out").drain())) == ([1], [0])


def test_failing_disk_stops_the_broker_before_it_accepts_anything_more(volume, start):
    weir = start(queue("orders"), data=volume.path / "data")
    sender = weir.connect().sender("orders")
    sender.send(message(0))
    volume.cut_power()
    with pytest.raises(AmqpError):
        sender.send(message(1))
    wait_until(lambda: not weir.running, "the broker to stop")
    assert weir.stop() != 0
    volume.restore_power()
    assert seqs(weir.start().connect().receiver("orders").drain()) == [0]


def test_sigterm_under_load_stops_cleanly(start):
    weir = start(queue("orders"))
    bystander, load, codes = weir.connect(), Load(1000), []
    load.run(weir, lambda: codes.append(weir.stop()), after=500)
    assert codes == [0]
    assert bystander.wait_error().condition == "amqp:connection:forced"
    assert list(weir.data.glob("log-*")) == []
    load.assert_nothing_lost(weir.start())


def test_acknowledged_message_stays_gone(backlog):
    weir = backlog.start(queue("orders"))
    client = weir.connect()
    client.sender("orders").send_all(messages(100, 1000))
    for received in client.receiver("orders").take(100, accept=False):
        if received.seq % 3:
            received.accept()
    client.close()
    wait_equal(lambda: weir.depth("orders"), 34)
    weir.connect().sender("orders").send(message(102, b"x"))  # Once this is synced, so are the acknowledgements.
    backlog.shelve(weir, "orders")
    assert seqs(weir.connect().receiver("orders").take_all()) == list(range(0, 103, 3))


def test_message_seen_before_a_crash_is_marked_redelivered_without_using_up_its_limit(start):
    weir = start(queue("orders", redelivery={"limit": 0, "whenExhausted": "Discard"}))
    weir.connect().sender("orders").send(message(0))
    assert weir.connect().receiver("orders").receive().message.delivery_count == 0
    for _ in range(3):
        weir.crash_and_restart()
        assert weir.connect().receiver("orders").receive().message.delivery_count > 0


def test_message_never_delivered_is_not_marked_redelivered(backlog):
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(messages(5, 1000))
    backlog.shelve(weir, "orders")
    assert [item.message.delivery_count for item in weir.connect().receiver("orders").take(5)] == [0] * 5


def test_durable_subscriptions_keep_their_own_places(backlog):
    weir = backlog.start(topic("prices"))
    with weir.connect(container="shop") as client:
        fast, _slow = (client.receiver("prices", subscription=name) for name in ("fast", "slow"))
        sender = client.sender("prices")
        sender.send_all(messages(9, 1000))
        fast.take(6)
        sender.send(message(9, b"x"))
    backlog.shelve(weir, "prices")
    client = weir.connect(container="shop")
    assert seqs(client.receiver("prices", subscription="fast").take_all()) == [6, 7, 8, 9]
    assert seqs(client.receiver("prices", subscription="slow").take_all()) == list(range(10))
    wait_equal(lambda: weir.depth("prices"), 0)


def test_every_message_that_leaves_unconsumed_is_counted(start):
    weir = start(queue("orders", redelivery={"limit": 0, "whenExhausted": "Discard"}))
    client = weir.connect()
    sender = client.sender("orders")
    sender.send_all(messages(2))
    for received in client.receiver("orders").take(2, accept=False):
        received.fail()
    sender.send_all(messages(3, ttl=0.05))
    wait_equal(lambda: weir.depth("orders"), 0)
    assert sorted(filter(None, weir.destination("orders")["removed"].values())) == [2, 3]
    counters = weir.metrics().values("weir_destination_removed_total", destination="orders")
    assert sorted(filter(None, counters)) == [2, 3]


def test_second_process_on_a_data_folder_is_refused(start, tmp_path):
    weir = start(queue("orders"))
    sender = weir.connect().sender("orders")
    sender.send(message(0))
    with pytest.raises(StartError, match="another process"), Weir(tmp_path / "second", data=weir.data):
        pass
    salvage = subprocess.run([binary("weir-broker"), "salvage", "--data", weir.data], capture_output=True, text=True)
    assert salvage.returncode != 0
    assert "another process" in salvage.stderr
    assert stays(lambda: not weir.destination("orders")["retained"], 0.2)
    sender.send(message(1))
    weir.crash_and_restart()
    assert seqs(weir.connect().receiver("orders").drain()) == [0, 1]
