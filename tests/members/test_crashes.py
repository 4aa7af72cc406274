"""Nothing that was accepted is lost or doubled, whichever member dies and whenever."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness import AmqpError, idle, message, messages, seqs, wait_equal, wait_until
from harness.configuration import queue, topic
from harness.links import body_for
from harness.pod import UNREACHABLE

ORDERS = queue("orders", forwardDelayMs=None)
COUNT = 3000


@pytest.mark.parametrize("victim", [0, 1], ids=["taker", "giver"])
@pytest.mark.parametrize("reports", ["heard", "lost"])
def test_kill_in_mid_forward_loses_and_doubles_nothing(form, victim, reports):
    broker = form(2, ORDERS, relay={})
    broker[1].connect().sender("orders").send_all(messages(COUNT, 500))
    broker.relay.allow(0)
    broker.resize(1)
    for _ in range(3):
        before = broker[0].depth("orders")
        broker.relay.allow(100_000)
        wait_until(lambda: broker.relay.starved and broker[0].depth("orders") > before, "some to cross")  # noqa: B023
        if reports == "lost":
            broker.relay.lose_replies()
            broker.relay.allow(100_000)
            wait_until(lambda: sum(broker.depths("orders")) > COUNT + 100, "messages to be on both members")
        assert broker.member(1)["inDoubt"] > 0
        broker[victim].kill()
        broker.relay.cut()
        broker[victim].start()
    broker.relay.allow(None)
    broker.remove_drained()
    assert seqs(broker[0].connect().receiver("orders").take_all()) == list(range(COUNT))


@pytest.mark.parametrize("victim", [0, 1], ids=["taker", "giver"])
def test_kill_in_the_middle_of_a_large_message_leaves_one_whole_one(form, victim):
    broker, size = form(2, ORDERS, relay={}), 8 << 20
    broker[1].connect().sender("orders").send_all(messages(2, size))
    broker.relay.allow(size + size // 2)
    broker.resize(1)
    wait_until(lambda: broker.relay.starved and broker[0].depth("orders") == 1, "one and a half to cross")
    broker[victim].kill()
    broker.relay.cut()
    broker.relay.allow(None)
    broker[victim].start()
    broker.remove_drained()
    received = broker[0].connect().receiver("orders").take_all()
    assert [(item.seq, item.message.body == body_for(item.seq, size)) for item in received] == [(0, True), (1, True)]


@pytest.mark.parametrize("victim", [0, 1], ids=["lender", "borrower"])
def test_committed_receive_of_a_copy_holds_though_home_never_heard(form, victim):
    broker = form(2, topic("prices"), ORDERS, relay={})
    client = broker[1].connect(container="app")
    subscriber = client.receiver("prices", subscription="all")
    broker[0].connect().sender("prices").send_all(messages(10))
    received = subscriber.take(6, accept=False)
    broker.relay.allow(0)
    for batch, commits in [(received[:3], True), (received[3:], False)]:
        transaction = client.transaction()
        for item in batch:
            item.accept(transaction)
            client.sender("orders").send(message(item.seq), transaction)
        if commits:
            transaction.commit()
    assert broker[0].depth("prices") == 10
    broker[victim].kill()
    broker.relay.cut()
    broker.relay.allow(None)
    broker[victim].start()
    again = broker[0].connect(container="app").receiver("prices", subscription="all").take(7)
    assert seqs(again) == list(range(3, 10))
    assert all(item.message.delivery_count > 0 for item in again[:3])
    assert seqs(broker[1].connect().receiver("orders").take_all()) == [0, 1, 2]
    wait_equal(lambda: broker.depths("prices"), [0, 0])


class Traffic:
    """Sends to a queue, a unit of order and a topic through any member. Workers on any member move what they receive
    to `done` in transactions, so that queue is an exact record of what was consumed."""

    SOURCES = ("plain", "unit", "prices")

    def __init__(self, broker):
        self.pods, self.stopping = broker.pods, threading.Event()
        self.sending = True
        self.accepted, self.tried = set(), set()

    def on_any_member(self, work, seed, **options):
        choose = random.Random(seed)
        while not self.stopping.is_set():
            client = None
            with suppress(AmqpError, OSError):
                client = choose.choice(self.pods).connect(**options)
                work(client)
                client.close()
            if client:
                client.cut()
            idle(0.02)

    def send(self, client):
        senders = {address: client.sender(address) for address in self.SOURCES}
        for _ in range(10 if self.sending else 0):
            sends = {}
            for address in ("plain", "plain", "plain", "prices", "prices", "unit"):
                self.tried.add(seq := len(self.tried))
                sends[seq] = senders[address].start(message(seq, group_id="one" if address == "unit" else None))
            for seq, send in sends.items():
                send.wait()
                self.accepted.add(seq)

    def work(self, client):
        done = client.sender("done")
        receivers = [client.receiver(address, credit=20) for address in ("plain", "unit")]
        receivers.append(client.receiver("prices", subscription="all", credit=20))
        for _ in range(30):
            idle(0.01)
            transaction = client.transaction()
            for address, receiver in zip(self.SOURCES, receivers, strict=True):
                for item in list(iter(receiver.poll, None)):
                    item.accept(transaction)
                    done.start(message(item.seq, subject=address), transaction)
                    receiver.flow(1)
            transaction.commit()


def run_under(broker, faults):
    with broker[0].connect(container="worker") as client:
        client.receiver("prices", subscription="all")
    traffic = Traffic(broker)

    def progress():
        goal = len(traffic.accepted) + 100
        wait_until(lambda: len(traffic.accepted) > goal, "sends to go on", 60)

    def is_consumed():
        with suppress(AssertionError, *UNREACHABLE):
            return not any(any(broker.depths(address)) for address in Traffic.SOURCES)

    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(traffic.on_any_member, traffic.send, 1)]
        threads.append(pool.submit(traffic.on_any_member, traffic.work, 2, container="worker"))
        try:
            for fault in faults:
                progress()
                fault()
            progress()
            traffic.sending = False
            wait_until(lambda: is_consumed() and (idle(1) or is_consumed()), "everything to be consumed", 90)
        finally:
            traffic.stopping.set()
    for thread in threads:
        thread.result()
    parts = [broker[n].connect().receiver("done").take_all() for n in range(len(broker.groups))]
    done = sorted(item.seq for part in parts for item in part)
    assert len(done) == len(set(done)), "a message was consumed twice"
    assert traffic.accepted <= set(done) <= traffic.tried
    for part in parts:
        unit = [item.seq for item in part if item.message.subject == "unit" and item.seq in traffic.accepted]
        assert unit == sorted(unit)


PARTS = [queue("plain", forwardDelayMs=0), queue("unit"), topic("prices"), queue("done", forwardDelayMs=None)]


def test_every_message_is_consumed_once_through_kills_and_restarts_of_all_members(form):
    broker = form(3, *PARTS)
    kills = [broker[n].crash_and_restart for n in (0, 1, 2, 1, 0, 2, 0)]
    run_under(broker, [*kills, *(broker[n].restart for n in range(3))])


def test_members_with_replicas_go_on_through_the_deaths_of_their_leaders(form):
    broker = form(2, *PARTS, replicas=3)
    run_under(broker, [lambda: broker[0].kill(), lambda: broker[1].kill()])


@pytest.mark.parametrize("fault", ["kill home", "kill own", "stop home", "stop own", "cut"])
def test_consumer_that_never_fails_uses_up_no_redelivery(form, fault):
    strict = {"redelivery": {"limit": 0}}
    broker = form(2, queue("orders", forwardDelayMs=0, **strict), topic("prices", **strict), relay={})
    client = broker[1].connect(container="app")
    receivers = [client.receiver("orders"), client.receiver("prices", subscription="all")]
    broker[0].connect().sender("orders").send_all([message(0, group_id="unit"), message(1), message(2)])
    broker[0].connect().sender("prices").send_all(messages(3))
    transaction = client.transaction()
    for receiver in receivers:
        receiver.take(3, accept=False)[0].accept(transaction)
    client.sender("orders").send(message(99), transaction)
    if fault != "cut":
        how, whose = fault.split()
        victim = broker[0 if whose == "home" else 1]
        getattr(victim, how)()
        victim.start()
    broker.relay.cut()
    client.wait_error()
    again = broker[0].connect(container="app")
    assert sorted(seqs(again.receiver("orders").take(3))) == [0, 1, 2]
    assert seqs(again.receiver("prices", subscription="all").take(3)) == [0, 1, 2]
