"""Producers' measured rates while a threshold is armed. The rates are low enough for a busy machine to keep up."""

import time
from collections import deque

import pytest
import wire
from wire import Wire

from harness import broker, factory, message, messages, queue, user, wait_equal, wait_until
from harness.waiting import turn

HIGH = 100
THRESHOLDS = {"messages": {"thresholdLow": 50, "thresholdHigh": HIGH}}
STEP_S = 2.5
STEPPED = {"maximum": 100, "minimum": 10, "steps": 3, "interval": "7500ms"}
SLOW = {"maximum": 21, "minimum": 20, "steps": 1, "interval": "1s"}
ENCODED = message(0).encode()


def paced(flow_control, **settings):
    return [broker(defaultConnectionFactoryRef={"name": "apps"}, **settings), factory("apps", flowControl=flow_control)]


class Producer:
    """Sends as fast as it has credit and outcomes, and notes when each outcome came."""

    def __init__(self, sender, **fields):
        self._sender, self._encoded = sender, message(0, **fields).encode()
        self._pending = deque()
        self._times = []

    def step(self):
        while self._pending and self._pending[0].done():
            assert self._pending.popleft().accepted
            self._times.append(time.monotonic())
        while len(self._pending) < 20 and self._sender.link.credit > 0:
            self._pending.append(self._sender.start(self._encoded))

    def rate(self, since, seconds):
        return sum(since <= at < since + seconds for at in self._times) / seconds


def produce(seconds, *producers):
    """Returns when it began."""
    began = time.monotonic()
    while time.monotonic() < began + seconds:
        for producer in producers:
            producer.step()
        turn(0.01)
    return began


def step_rates(producer, began, steps):
    """Leaves out the edges of each step, where the two clocks may disagree."""
    return [producer.rate(began + step * STEP_S + 0.25, STEP_S - 0.5) for step in range(steps)]


def arm(weir, address="orders"):
    weir.connect().sender(address).send_all(messages(HIGH + 1))


def test_rate_follows_the_steps_down_and_up_and_is_then_free(start):
    weir = start(paced(STEPPED), queue("orders", **THRESHOLDS))
    sender = weir.connect().sender("orders")
    producer, consumer = Producer(sender), weir.connect().receiver("orders", presettled=True)
    # The steps count from the send that arms it. Others in its batch would be paced, and delay the start of the clock.
    sender.send_all(messages(HIGH))
    sender.send_all(messages(1))
    began = produce(5 * STEP_S, producer)
    assert step_rates(producer, began, 5) == pytest.approx([100, 70, 40, 10, 10], rel=0.2, abs=3)
    consumer.flow(1_000_000)
    began = produce(4 * STEP_S, producer)
    *climbing, free = step_rates(producer, began, 4)
    assert climbing == pytest.approx([10, 40, 70], rel=0.2, abs=3)
    assert free > 150


@pytest.mark.parametrize("owner", ["queue", "broker"])
def test_each_producer_is_paced_and_other_destinations_only_by_the_brokers_threshold(start, owner):
    on_broker, on_queue = (THRESHOLDS, {}) if owner == "broker" else ({}, THRESHOLDS)
    weir = start(paced(SLOW, **on_broker), queue("orders", **on_queue), queue("other"))
    arm(weir)
    client = weir.connect()
    slowed = [Producer(client.sender("orders")), Producer(client.sender("orders"))]
    slowed.append(Producer(client.sender(None), address="orders"))
    other = Producer(client.sender("other"))
    began = produce(3, other, *slowed)
    assert [producer.rate(began + 1, 2) for producer in slowed] == pytest.approx([20] * 3, rel=0.25)
    if owner == "broker":
        assert other.rate(began + 1, 2) == pytest.approx(20, rel=0.25)
    else:
        assert other.rate(began + 1, 2) > 100


def test_factory_of_the_user_decides_and_may_turn_flow_control_off(start):
    weir = start(
        paced(SLOW),
        factory("free", flowControl=SLOW | {"enabled": False}),
        user("batch", "password", connectionFactoryRef={"name": "free"}),
        queue("orders", **THRESHOLDS),
    )
    arm(weir)
    slowed, free = (
        Producer(weir.connect().sender("orders")),
        Producer(weir.connect("batch", "password").sender("orders")),
    )
    began = produce(2, slowed, free)
    assert slowed.rate(began + 0.5, 1.5) < 30
    assert free.rate(began + 0.5, 1.5) > 100


def test_credit_is_taken_back_so_that_a_presettled_sender_is_paced_too(start):
    weir = start(paced(SLOW), queue("orders", **THRESHOLDS))
    sender = weir.connect().sender("orders", presettled=True)
    wait_until(lambda: sender.link.credit > 50, "plenty of credit")
    arm(weir)
    began = time.monotonic()
    wait_until(lambda: sender.link.credit <= 20, "the credit to be taken back")
    for item in messages(60):
        sender.start(item)
    wait_equal(lambda: weir.depth("orders"), HIGH + 61)
    assert time.monotonic() - began > 1.9


def test_sender_that_queues_beyond_its_credit_is_paced_and_keeps_its_connection(start):
    """When credit is taken back from under it, Proton's count wraps round and it writes out all that it has queued."""
    weir = start(paced({"maximum": 501, "minimum": 500}), queue("orders", **THRESHOLDS))
    sender = weir.connect().sender("orders")
    wait_until(lambda: sender.link.credit > HIGH, "plenty of credit")
    # A bare socket arms the queue, so that Proton has spent its credit before it reads that it was taken back.
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_sender("orders")
    peer.send(b"".join(wire.transfer(number, ENCODED, settled=True) for number in range(HIGH + 1)))
    while not weir.destination("orders")["armed"]["messages"]:
        time.sleep(0.02)
    began = time.monotonic()
    sends = [sender.start(ENCODED) for _ in range(1500)]
    assert [send.outcome() for send in sends] == [None] * 1500
    assert time.monotonic() - began > 2


def test_transfers_in_flight_are_accepted_but_their_outcomes_are_delayed(start):
    weir = start(paced(SLOW), queue("orders", **THRESHOLDS))
    peer = Wire(weir.port)
    peer.begin()
    assert peer.attach_sender("orders") >= 60
    arm(weir)
    began = time.monotonic()
    peer.send(b"".join(wire.transfer(number, ENCODED) for number in range(60)))
    accepted = 0
    while accepted < 60:
        outcome = peer.expect(wire.DISPOSITION, wire.DETACH, wire.CLOSE)
        assert outcome.code == wire.DISPOSITION
        assert outcome.field(4).descriptor == wire.ACCEPTED
        accepted += (outcome.field(2) or outcome.field(1)) - outcome.field(1) + 1
    assert time.monotonic() - began > 1.9
