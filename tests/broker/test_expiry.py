"""Messages that expire, and messages that wait for their time."""

import time

import pytest
from proton import symbol

from harness import idle, message, messages, queue, seqs, topic, wait_equal

BODY = bytes(1000)


def due_at(seconds):
    return {"annotations": {symbol("x-opt-delivery-time"): int(seconds * 1000)}}


def test_expired_message_leaves_from_the_middle_of_a_backlog_with_no_consumer(backlog):
    weir = backlog.start(queue("orders"))
    expiry = time.time() + 2
    lifetimes = [{}, {"ttl": 2}, {"expiry_time": expiry}, {"ttl": 3600}]
    weir.connect().sender("orders").send_all(message(seq, BODY, **lifetimes[seq % 4]) for seq in range(200))
    backlog.shelve(weir, "orders")
    wait_equal(lambda: weir.depth("orders"), 100)
    assert time.time() >= expiry
    assert seqs(weir.connect().receiver("orders").take_all()) == [seq for seq in range(200) if seq % 4 in (0, 3)]


def test_expired_message_leaves_within_a_few_seconds(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send(message(0, ttl=0.5))
    wait_equal(lambda: weir.depth("orders"), 0, timeout=5)


def test_expired_message_is_never_delivered(start):
    weir = start(queue("orders"))
    client = weir.connect()
    sender, receiver = client.sender("orders"), client.receiver("orders", credit=1)
    sender.send(message(0, expiry_time=time.time() - 1))
    assert receiver.drain() == []
    for seq in range(5):
        sender.send(message(seq, ttl=0.03))
        idle(0.04)
        assert receiver.drain() == []


def test_message_that_expires_while_the_broker_is_down_is_never_delivered(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send_all([message(0, ttl=0.5), message(1)])
    weir.kill()
    idle(0.5)
    assert seqs(weir.start().connect().receiver("orders").drain()) == [1]


def test_delayed_held_paused_and_subscribed_messages_expire_too(start):
    weir = start(
        queue("delayed"),
        queue("held", redelivery={"limit": 0}),
        queue("paused", paused={"consumption": True}),
        topic("t"),
    )
    client = weir.connect()
    client.receiver("t", subscription="idle")
    client.sender("held").send(message(0, ttl=3))
    client.receiver("held").receive().fail()
    client.sender("delayed").send(message(0, ttl=1, **due_at(time.time() + 3600)))
    client.sender("paused").send(message(0, ttl=1))
    client.sender("t").send(message(0, ttl=1))
    wait_equal(lambda: weir.status()["stored"], {"messages": 0, "bytes": 0})


def test_message_that_expires_with_a_consumer_is_not_delivered_again(start):
    weir = start(queue("orders"))
    client = weir.connect()
    receiver = client.receiver("orders", credit=1)
    client.sender("orders").send(message(0, ttl=2))
    received = receiver.receive()
    idle(2)
    received.release()
    assert receiver.drain() == []
    wait_equal(lambda: weir.depth("orders"), 0)


@pytest.mark.parametrize(("policy", "logged"), [("Log", True), ("Discard", False)])
def test_only_the_log_policy_logs_an_expired_message(start, policy, logged):
    weir = start(queue("orders", expirationPolicy=policy, errorDestination="failed"), queue("failed"))
    weir.connect().sender("orders").send(message(0, b"private", id="order-1234", ttl=0.1))
    wait_equal(lambda: weir.status()["stored"]["messages"], 0)
    weir.stop()
    assert ("order-1234" in weir.log()) == logged
    assert "private" not in weir.log()


def test_redirected_message_loses_its_expiry_and_names_its_origin(backlog):
    weir = backlog.start(queue("orders", expirationPolicy="Redirect", errorDestination="failed"), queue("failed"))
    weir.connect().sender("orders").send_all(messages(50, 1000, ttl=1.5, expiry_time=time.time() + 1.5))
    backlog.shelve(weir, "orders")
    moved = weir.connect().receiver("failed").take(50)
    assert sorted(seqs(moved)) == list(range(50))
    for item in moved:
        origin = {"weir_original_destination": "orders", "weir_redirect_reason": "Expired"}
        assert item.message.properties == {"seq": item.seq, **origin}
        assert (item.message.ttl, item.message.expiry_time, len(item.message.body)) == (0, 0, 1000)
    assert weir.depth("orders") == 0


def test_expired_messages_wait_in_sight_for_an_error_destination_that_is_gone(start):
    weir = start(queue("orders", expirationPolicy="Redirect", errorDestination="failed"), queue("failed"))
    weir.delete("Queue", "failed")
    weir.connect().sender("orders").send_all(messages(3, ttl=0.05))
    idle(1.5)
    assert [item["properties"]["seq"] for item in weir.list_messages("orders")] == [0, 1, 2]
    assert weir.connect().receiver("orders").drain() == []
    weir.apply(queue("failed"))
    assert seqs(weir.connect().receiver("failed").take(3)) == [0, 1, 2]


def test_delayed_message_comes_at_its_time_and_no_sooner(backlog):
    weir = backlog.start(queue("orders"))
    now = time.time()
    due = [now + 3600, now + 2.5, now + 1.5, now - 1]
    weir.connect().sender("orders").send_all(message(seq, BODY, **due_at(at)) for seq, at in enumerate(due))
    backlog.shelve(weir, "orders")
    receiver = weir.connect().receiver("orders")
    for _ in range(3):
        (received,) = receiver.take(1)
        assert time.time() >= due[received.seq] - 0.002
    wait_equal(lambda: [item["states"] for item in weir.list_messages("orders")], [["delayed"]])


def test_overrides_replace_the_senders_values(start):
    weir = start(
        queue("stamped", overrides={"priority": 8, "deliveryMode": "Persistent", "timeToLive": "0s"}),
        queue("brief", overrides={"timeToLive": "100ms"}),
        queue("later", overrides={"timeToDeliver": "1h"}),
    )
    client = weir.connect()
    client.sender("stamped").send(message(0, priority=1, durable=False, ttl=0.05))
    client.sender("brief").send(message(0, ttl=3600))
    client.sender("later").send(message(0))
    wait_equal(lambda: weir.depth("brief"), 0)
    weir.crash_and_restart()
    client = weir.connect()
    stamped = client.receiver("stamped").receive().message
    assert (stamped.priority, stamped.durable, stamped.ttl) == (8, True, 0)
    assert (client.receiver("later").drain(), weir.depth("later")) == ([], 1)
