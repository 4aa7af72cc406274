"""Priority, units of order and selectors, wherever the backlog is."""

import random
import time

import pytest
from proton import symbol

from harness import AmqpError, message, messages, queue, seqs, wait_equal

BODY = bytes(1000)


def in_units(*units, **fields):
    return [message(seq, BODY, group_id=unit, **fields) for seq, unit in enumerate(units)]


@pytest.mark.parametrize("order", ["Priority", "Arrival"])
def test_queue_delivers_by_its_order(backlog, order):
    weir = backlog.start(queue("orders", order=order))
    priorities = random.Random(1).choices(range(10), k=900)
    for part in (range(400), range(400, 800), range(800, 900)):
        backlog.shelve(weir, "orders")
        weir.connect().sender("orders").send_all(message(seq, BODY, priority=priorities[seq]) for seq in part)
    expected = sorted(range(900), key=lambda seq: -priorities[seq] if order == "Priority" else 0)
    assert seqs(weir.connect().receiver("orders").take(900)) == expected


def test_order_changes_live(start):
    weir = start(queue("orders"))
    client = weir.connect()
    client.sender("orders").send_all(message(seq, priority=seq) for seq in range(6))
    receiver = client.receiver("orders")
    assert seqs(receiver.take(2)) == [5, 4]
    weir.apply(queue("orders", order="Arrival"))
    assert seqs(receiver.take(4)) == [0, 1, 2, 3]


def test_unacknowledged_message_holds_back_only_the_rest_of_its_unit(backlog):
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(in_units("a", "a", "b", None, "a", "b"))
    backlog.shelve(weir, "orders")
    first, second = weir.connect().receiver("orders"), weir.connect().receiver("orders")
    head = first.receive()
    assert (head.seq, seqs(second.drain())) == (0, [2, 3])
    states = {item["properties"]["seq"]: sorted(item["states"]) for item in weir.list_messages("orders")}
    assert (states[0], states[1], states[3]) == (["ordered", "receive"], ["ordered"], ["receive"])
    head.accept()
    assert second.receive().seq == 1
    assert first.drain() == []


def test_unit_keeps_send_order_whatever_the_priorities(backlog):
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(message(seq, BODY, group_id="a", priority=seq) for seq in range(10))
    backlog.shelve(weir, "orders")
    assert seqs(weir.connect().receiver("orders").take(10)) == list(range(10))


@pytest.mark.parametrize("cause", ["delivery_time", "redelivery_delay"])
def test_delayed_message_holds_back_only_the_rest_of_its_unit(backlog, cause):
    weir = backlog.start(queue("orders", redelivery={"delay": "1h"}))
    sent = in_units("a", "a", "b", "a")
    if cause == "delivery_time":
        sent[0].annotations = {symbol("x-opt-delivery-time"): int(time.time() + 3600) * 1000}
    with weir.connect() as client:
        client.sender("orders").send_all(sent)
        if cause == "redelivery_delay":
            client.receiver("orders").receive().fail()
            client.sender("marker").send(message())
    backlog.shelve(weir, "orders")
    assert seqs(weir.connect().receiver("orders").take_all()) == [2]


def test_unit_goes_on_once_its_head_has_expired_or_moved_away(start):
    client = start(queue("orders", redelivery={"limit": 0}, errorDestination="failed"), queue("failed")).connect()
    sent = in_units("a", "a", "a")
    sent[0].expiry_time = time.time() - 1
    client.sender("orders").send_all(sent)
    receiver = client.receiver("orders")
    head = receiver.receive()
    head.fail()
    assert (head.seq, receiver.receive().seq) == (1, 2)


def test_units_stay_in_order_among_consumers_that_sometimes_fail(backlog):
    weir = backlog.start(queue("orders"))
    chance = random.Random(3)
    units = [f"unit-{chance.randrange(12)}" for _ in range(400)]
    weir.connect().sender("orders").send_all(in_units(*units))
    backlog.shelve(weir, "orders")
    receivers = [weir.connect().receiver("orders") for _ in range(3)]
    done = []
    while len(done) < len(units):
        held = [item for receiver in receivers for item in receiver.drain(4)]
        assert len({units[item.seq] for item in held}) == len(held)
        for item in held:
            if chance.random() < 0.2:
                item.fail()
            else:
                item.accept()
                done.append(item.seq)
    assert sorted(done, key=units.__getitem__) == sorted(range(len(units)), key=units.__getitem__)


def test_selector_takes_its_matches_in_order_and_leaves_the_rest(backlog):
    weir = backlog.start(queue("orders"))
    colours = ["red", "green", "blue"]
    weir.connect().sender("orders").send_all(
        message(seq, BODY, {"colour": colours[seq % 3], "code": f"x{seq}y"}, subject=f"type-{seq % 100}")
        for seq in range(1500)
    )
    backlog.shelve(weir, "orders")
    client, left = weir.connect(), list(range(1500))
    for selector, matches in [
        ("code = 'x1499y'", lambda seq: seq == 1499),
        ("seq = 700.0", lambda seq: seq == 700),
        ("code LIKE 'x12_y'", lambda seq: 120 <= seq < 130),
        ("JMSType = 'type-7' AND JMSPriority = 4", lambda seq: seq % 100 == 7),
        ("missing = 1 OR NOT (missing = 1)", lambda seq: False),
        ("colour IN ('red', 'blue') AND seq BETWEEN 600 AND 900", lambda seq: seq % 3 != 1 and 600 <= seq <= 900),
    ]:
        assert seqs(client.receiver("orders", selector=selector).take_all()) == list(filter(matches, left)), selector
        left = [seq for seq in left if not matches(seq)]
    assert seqs(client.receiver("orders").take_all()) == left


def test_selector_follows_priority_and_sees_later_and_returned_messages(backlog):
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(message(seq, BODY, priority=seq % 10) for seq in range(300))
    backlog.shelve(weir, "orders")
    client = weir.connect()
    taken = client.receiver("orders").receive()
    receiver = client.receiver("orders", selector="seq BETWEEN 7 AND 11 OR seq > 999")
    assert (taken.seq, seqs(receiver.take_all())) == (9, [8, 7, 11, 10])
    taken.release()
    assert receiver.receive().seq == 9
    client.sender("orders").send(message(1000))
    assert receiver.receive().seq == 1000


def test_browser_sees_the_backlog_and_takes_nothing(backlog):
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(messages(600, 1000))
    backlog.shelve(weir, "orders")
    client = weir.connect()
    assert seqs(client.receiver("orders", browse=True).drain()) == list(range(600))
    assert seqs(client.receiver("orders", browse=True, selector="seq > 597").drain()) == [598, 599]
    assert [item["properties"]["seq"] for item in weir.list_messages("orders", limit=250)] == list(range(600))
    assert [item.message.delivery_count for item in client.receiver("orders").take(600)] == [0] * 600
    wait_equal(lambda: weir.depth("orders"), 0)


@pytest.mark.parametrize("selector", ["colour = = 'red'", "(" * 5000 + "a" + ")" * 5000], ids=["syntax", "depth"])
def test_bad_selector_refuses_the_link(start, selector):
    with pytest.raises(AmqpError, match=r"link: amqp:invalid-field: .*\d"):
        start(queue("orders")).connect().receiver("orders", selector=selector)
