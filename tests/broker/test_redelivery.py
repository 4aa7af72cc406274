"""Failed deliveries: their count, their delay, their limit, and the error destination."""

import time

import pytest

from harness import message, messages, queue, seqs, topic, wait_equal

BODY = bytes(1000)


def fail_once(weir, address="orders"):
    """Fails the next message. Returns the delivery count that it came with, once the broker has stored the failure."""
    with weir.connect() as client:
        received = client.receiver(address).receive()
        received.fail()
        client.sender("marker").send(message())
    return received.message.delivery_count


def states(weir, address="orders"):
    return [sorted(item["states"]) for item in weir.list_messages(address)]


@pytest.mark.parametrize("limit", [0, 2])
def test_limit_allows_one_more_delivery_and_then_holds_the_message(backlog, limit):
    weir = backlog.start(queue("orders", redelivery={"limit": limit}))
    weir.connect().sender("orders").send(message(0, BODY))
    counts = []
    for _ in range(limit + 1):
        counts.append(fail_once(weir))
        backlog.shelve(weir, "orders")
    assert counts == list(range(limit + 1))
    assert states(weir) == [["redelivery_count_exceeded"]]
    client = weir.connect()
    client.sender("orders").send(message(1))
    assert seqs(client.receiver("orders").drain()) == [1]


@pytest.mark.parametrize("restart", ["restart", "crash_and_restart"])
def test_delivery_count_is_exact_after_failures_and_restarts(start, restart):
    weir = start(queue("orders"), queue("marker"))
    weir.connect().sender("orders").send(message(0))
    counts = []
    for _ in range(3):
        counts += [fail_once(weir), fail_once(weir)]
        getattr(weir, restart)()
    assert counts == list(range(6))
    assert [item["deliveryCount"] for item in weir.list_messages("orders")] == [6]


def test_exhausted_message_is_discarded_when_told_to(start):
    weir = start(queue("orders", redelivery={"limit": 1, "whenExhausted": "Discard"}), queue("marker"))
    weir.connect().sender("orders").send(message(0))
    assert [fail_once(weir), fail_once(weir)] == [0, 1]
    wait_equal(lambda: weir.depth("orders"), 0)


@pytest.mark.parametrize("size", [1000, 700_000])
def test_exhausted_message_moves_to_the_error_destination_as_a_fresh_one(backlog, size):
    weir = backlog.start(queue("orders", redelivery={"limit": 1}, errorDestination="failed"), queue("failed"))
    body = b"b" * size
    sent = message(0, body, id="order-1", ttl=3600, expiry_time=time.time() + 3600, priority=7, correlation_id="c")
    weir.connect().sender("orders").send(sent)
    fail_once(weir)
    backlog.shelve(weir, "orders")
    fail_once(weir)
    wait_equal(lambda: weir.depth("failed"), 1)
    backlog.shelve(weir, "failed")
    assert weir.depth("orders") == 0
    moved = weir.connect().receiver("failed", selector="weir_original_destination = 'orders'").receive().message
    origin = {"weir_original_destination": "orders", "weir_redirect_reason": "RedeliveryLimit"}
    assert moved.properties == {"seq": 0, **origin}
    assert (moved.id, moved.correlation_id, moved.priority, moved.body == body) == ("order-1", "c", 7, True)
    assert (moved.delivery_count, moved.ttl, moved.expiry_time) == (0, 0, 0)


def test_move_to_the_error_destination_is_atomic_through_crashes(start):
    weir = start(queue("orders", redelivery={"limit": 0}, errorDestination="failed"), queue("failed"))
    weir.connect().sender("orders").send_all(messages(600, 1000))
    for _ in range(3):
        for received in weir.connect().receiver("orders").take(150, accept=False):
            received.fail()
        weir.crash_and_restart()
    client = weir.connect()
    left, moved = seqs(client.receiver("orders").take_all()), seqs(client.receiver("failed").take_all())
    assert moved
    assert sorted(left + moved + seqs(client.receiver("failed").take_all())) == list(range(600))


def test_rejected_message_goes_to_the_error_destination_at_once(start):
    client = start(queue("orders", errorDestination="failed"), queue("failed")).connect()
    client.sender("orders").send(message(0))
    client.receiver("orders").receive().reject()
    assert client.receiver("failed").receive().message.properties["weir_redirect_reason"] == "Rejected"


def test_failed_delivery_waits_the_delay_and_lets_others_pass(backlog):
    weir = backlog.start(queue("orders", redelivery={"delay": "2s"}))
    weir.connect().sender("orders").send_all(messages(2, 1000))
    began = time.monotonic()
    fail_once(weir)
    backlog.shelve(weir, "orders")
    receiver = weir.connect().receiver("orders")
    arrivals = {}
    for _ in range(2):
        received = receiver.receive()
        arrivals[received.seq] = time.monotonic() - began
    assert arrivals[0] >= 1.99


def test_each_failure_waits_longer_than_the_last(start):
    client = start(queue("orders", redelivery={"delay": "100ms", "multiplier": 3})).connect()
    client.sender("orders").send(message(0))
    receiver = client.receiver("orders")
    received = receiver.receive()
    for least_s in (0.1, 0.3, 0.9):
        failed_at = time.monotonic()
        received.fail()
        received = receiver.receive()
        assert time.monotonic() - failed_at >= least_s


def test_delayed_redelivery_shows_its_state_and_blocks_nothing(backlog):
    weir = backlog.start(queue("orders", redelivery={"delay": "1h"}))
    weir.connect().sender("orders").send_all(messages(2, 1000))
    fail_once(weir)
    backlog.shelve(weir, "orders")
    assert states(weir) == [["delayed"], ["visible"]]
    assert seqs(weir.connect().receiver("orders").drain()) == [1]


def test_released_message_keeps_its_place_and_its_count(start):
    client = start(queue("orders", redelivery={"limit": 0, "delay": "1h"})).connect()
    client.sender("orders").send_all(messages(3))
    receiver = client.receiver("orders")
    for _ in range(3):
        received = receiver.receive()
        assert (received.seq, received.message.delivery_count) == (0, 0)
        received.release()


@pytest.mark.parametrize("loss", ["connection", "rollback"])
def test_lost_consumer_or_rollback_is_a_failed_delivery(start, loss):
    weir = start(queue("orders"))
    client = weir.connect()
    client.sender("orders").send_all(messages(3))
    held = client.receiver("orders").take(2, accept=False)
    if loss == "connection":
        client.cut()
    else:
        transaction = client.transaction()
        for received in held:
            received.accept(transaction)
        transaction.rollback()
    wait_equal(lambda: states(weir), [["visible"]] * 3)
    again = weir.connect().receiver("orders").drain()
    assert [(item.seq, item.message.delivery_count) for item in again] == [(0, 1), (1, 1), (2, 0)]


def test_message_that_is_undeliverable_here_goes_to_another_consumer(start):
    client = start(queue("orders")).connect()
    client.sender("orders").send_all(messages(2))
    first = client.receiver("orders")
    first.receive().fail(undeliverable_here=True)
    assert seqs(first.drain()) == [1]
    assert client.receiver("orders").receive().seq == 0


def test_own_limit_of_a_message_holds_unless_the_destination_has_one(start):
    weir = start(queue("orders"), queue("strict", redelivery={"limit": 0}), queue("marker"))
    client = weir.connect()
    for address, deliveries in (("orders", 2), ("strict", 1)):
        client.sender(address).send(message(0, properties={"weir_redelivery_limit": 1}))
        assert [fail_once(weir, address) for _ in range(deliveries)] == list(range(deliveries))
        assert states(weir, address) == [["redelivery_count_exceeded"]]


def test_failure_in_one_subscription_leaves_the_others_alone(start):
    client = start(topic("prices", redelivery={"limit": 0}, errorDestination="failed"), queue("failed")).connect()
    failing, sound = (client.receiver("prices", subscription=name) for name in "ab")
    client.sender("prices").send(message(0))
    failing.receive().fail()
    assert client.receiver("failed").receive().seq == 0
    assert sound.receive().message.delivery_count == 0
    assert failing.drain() == []
