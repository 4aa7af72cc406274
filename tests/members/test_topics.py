"""Subscriptions and temporary destinations are broker-wide."""

import pytest

from harness import AmqpError, message, messages, seqs, wait_equal, wait_until
from harness.configuration import queue, quota, topic, user
from harness.links import body_for
from members.replies import temporary

PRICES = topic("prices")


def test_every_subscriber_gets_every_message_in_order_from_any_member(form):
    broker = form(3, PRICES)
    subscribers = [broker[n].connect().receiver("prices") for n in (0, 1, 1, 2)]
    choosy = broker[2].connect().receiver("prices", selector="seq < 5")
    for n in range(3):
        sent = list(messages(500, first=500 * n))
        broker[n].connect().sender("prices").send_all(sent)
        for subscriber in subscribers:
            assert [item.encoded for item in subscriber.take(500)] == [each.encode() for each in sent]
    assert seqs(choosy.take(5)) == list(range(5))
    wait_equal(lambda: broker.depths("prices"), [0, 0, 0])
    statuses = [broker[n].status_of("destinations", "prices") for n in range(3)]
    assert [(status["subscriptions"], status["consumers"]) for status in statuses] == [(5, 1), (0, 2), (0, 2)]


def test_durable_subscription_follows_its_client_in_order_and_is_exclusive(form):
    broker = form(3, PRICES)
    holder = broker[1].connect(container="app").receiver("prices", subscription="all")
    for n in (0, 2, 1):
        successor = broker[n].connect(container="app").receiver("prices", subscription="all")
        assert holder.wait_error().condition == "amqp:link:stolen"
        holder = successor
    holder.client.close()
    broker[2].connect().sender("prices").send_all(messages(600))
    received = []
    for n in (1, 2, 0, 1, 1, 2):
        with broker[n].connect(container="app") as client:
            received += client.receiver("prices", subscription="all").take(100)
    assert seqs(received) == list(range(600))
    assert {item.message.delivery_count for item in received} == {0}
    wait_equal(lambda: broker.depths("prices"), [0, 0, 0])


def test_subscription_ends_at_home_when_its_subscriber_ends_it_elsewhere(form):
    broker = form(2, PRICES)
    client = broker[1].connect()
    subscribers = [client.receiver("prices", subscription="all"), client.receiver("prices")]
    client.sender("prices").send_all(messages(100))
    wait_until(lambda: broker[1].status_of("destinations", "prices")["borrowed"]["messages"], "copies")
    for subscriber in subscribers:
        subscriber.close()
    assert broker[0].status_of("destinations", "prices")["subscriptions"] == 0
    wait_equal(lambda: broker.depths("prices"), [0, 0])


def test_nobody_replaces_a_subscription_to_a_topic_that_they_cannot_read(form):
    users = [user("all", "a"), user("some", "s", {"news": ["Receive"]})]
    broker = form(2, PRICES, topic("news"), *users)
    with broker[0].connect("all", "a", container="app") as client:
        client.receiver("prices", subscription="one")
    with pytest.raises(AmqpError, match="amqp:unauthorized-access"):
        broker[1].connect("some", "s", container="app").receiver("news", subscription="one")


def test_failures_count_across_members_and_a_held_message_goes_home(form):
    broker = form(3, topic("prices", redelivery={"limit": 1}))
    for count, n in enumerate((1, 2)):
        with broker[n].connect(container="app") as client:
            subscriber = client.receiver("prices", subscription="all")
            if count == 0:
                client.sender("prices").send(message(1))
            received = subscriber.receive()
            assert received.message.delivery_count == count
            subscriber.link.detach()
            received.fail()
    wait_equal(lambda: broker[0].status_of("destinations", "prices")["states"]["redelivery_count_exceeded"], 1)
    wait_equal(lambda: broker.depths("prices"), [1, 0, 0])


def test_publishing_goes_on_while_home_is_down_and_subscribers_are_told(form):
    broker = form(2, PRICES)
    client = broker[1].connect(container="app")
    client.receiver("prices", subscription="all")
    sender = broker[1].connect().sender("prices")
    broker[0].kill()
    assert client.wait_error().condition == "amqp:connection:forced"
    sender.send_all(messages(10))
    causes = [finding["cause"] for finding in broker[1].get("/v1/why", address="prices")["findings"]]
    assert causes == ["MemberUnreachable", "BoundForHome"]
    (outbox,) = [each for each in broker[1].get("/v1/subscriptions", address="prices")["items"] if each["messages"]]
    assert (
        broker[1].control("POST", "/v1/subscriptions/drop", {"address": "prices", "subscription": outbox["name"]})[0]
        == 409
    )
    with pytest.raises(AmqpError, match=r"home member.*cannot be reached"):
        broker[1].connect().receiver("prices")
    broker[1].crash_and_restart()
    broker[0].start()
    assert seqs(broker[1].connect(container="app").receiver("prices", subscription="all").take(10)) == list(range(10))


def test_full_topic_at_home_holds_messages_back_without_stopping_subscribers(form):
    broker = form(2, topic("prices", messages={"maximum": 5}))
    subscriber = broker[1].connect().receiver("prices")
    sender = broker[1].connect().sender("prices")
    sender.send_all(messages(5))
    wait_equal(lambda: broker[0].depth("prices"), 5)
    held = subscriber.take(5, accept=False)
    sender.send_all(messages(5, first=5))
    assert sender.refusal(message(10)).condition == "amqp:resource-limit-exceeded"
    for item in held:
        item.accept()
    assert seqs(subscriber.take(5)) == list(range(5, 10))


def test_copies_count_toward_no_limit_even_after_a_restart(form):
    limits = {"maximum": 4, "thresholds": {"low": 1, "high": 3}}
    parts = [topic("prices", messages=limits, quota="quotas-pool"), queue("orders", quota="quotas-pool")]
    broker = form(2, *parts, quota("pool", messagesMaximum=4), messages=limits)
    subscribers = [broker[1].connect().receiver("prices", subscription=f"s{n}") for n in range(3)]
    broker[0].connect().sender("prices").send_all(messages(3))
    for subscriber in subscribers:
        subscriber.take(3, accept=False)
    status = broker[1].status()
    assert (status["stored"]["messages"], status["quotas"][0]["used"]["messages"]) == (9, 0)
    assert not any(each["armed"]["messages"] for each in [status, *status["destinations"]])
    sender = broker[1].connect().sender("orders")
    sender.send_all(messages(2))
    # The copies go back now, and must take nothing off the count.
    broker[1].crash_and_restart()
    wait_equal(lambda: broker[1].depth("prices"), 0)
    sender = broker[1].connect().sender("orders")
    sender.send_all(messages(2))
    assert sender.refusal(message(9)).condition == "amqp:resource-limit-exceeded"


def test_large_messages_cross_in_both_directions_at_once(form):
    broker, size = form(2, PRICES), 6 << 20
    client = broker[1].connect()
    subscriber = client.receiver("prices", credit=10)
    client.sender("prices").send_all(messages(5, size))
    received = subscriber.take(5)
    assert [(item.seq, item.message.body == body_for(item.seq, size)) for item in received] == [
        (n, True) for n in range(5)
    ]


def test_subscriber_empties_a_topic_that_has_filled_the_buffers_of_both_members(form):
    broker = form(2, PRICES, swapping=False, messageBufferBytes=1 << 20)
    with broker[1].connect(container="app") as client:
        client.receiver("prices", subscription="all")
    sender, count = broker[1].connect().sender("prices"), 0
    while (sent := not sender.start(message(count, bytes(50_000))).outcome()) or not broker.member(1)["others"][0][
        "fault"
    ]:
        count += sent
    subscriber = broker[1].connect(container="app").receiver("prices", subscription="all")
    assert seqs(subscriber.take(count)) == list(range(count))


def test_copies_that_a_subscriber_cannot_take_do_not_hold_back_the_rest(form):
    broker = form(2, PRICES)
    subscriber = broker[1].connect().receiver("prices", max_message_bytes=500)
    broker[0].connect().sender("prices").send_all([*messages(100, 1000), message(100)])
    assert subscriber.receive().seq == 100


def test_copy_that_failed_is_retried_to_its_own_subscription_alone(form):
    broker = form(2, topic("prices", errorDestination="failed"), queue("failed"))
    failing, other = (broker[1].connect().receiver("prices") for _ in range(2))
    broker[0].connect().sender("prices").send(message(1))
    other.take(1)
    failing.receive().reject()
    wait_equal(lambda: broker.depths("failed"), [0, 1])
    assert broker[1].control("POST", "/v1/messages/retry", {"address": "failed"})[0] == 200
    assert seqs(failing.take(1)) == [1]
    broker[1].connect().sender("prices").send(message(2))
    assert seqs(other.take(1)) == [2]


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_replies_reach_a_temporary_destination_on_any_member(form, kind):
    broker = form(3, queue("requests", forwardDelayMs=0))
    for asks, answers in [(0, 1), (1, 0), (1, 2)]:
        with broker[asks].connect() as asker, broker[answers].connect() as worker:
            replies = temporary(asker, f"temporary-{kind}")
            asker.sender("requests").send(message(1, reply_to=replies.link.remote_source.address))
            (request,) = worker.receiver("requests").take(1)
            sent = [message(2), message(3, address=request.message.reply_to)]
            worker.sender(request.message.reply_to, kind=f"temporary-{kind}").send(sent[0])
            worker.sender(None).send(sent[1])
            assert [item.encoded for item in replies.take(2)] == [each.encode() for each in sent]
            with pytest.raises(AmqpError, match="amqp:unauthorized-access"):
                worker.receiver(request.message.reply_to)


def test_reply_outlives_its_senders_member_and_is_counted_if_its_asker_is_gone(form):
    broker = form(2, relay={})
    replies = temporary(broker[0].connect(), "temporary-queue")
    address = replies.link.remote_source.address
    broker.relay.allow(0)
    broker[1].connect().sender(address).send(message(1))
    broker[1].crash_and_restart()
    broker.relay.cut()
    broker.relay.allow(None)
    assert seqs(replies.take(1)) == [1]
    replies.close()
    broker[1].connect().sender(address).send(message(2))
    wait_equal(lambda: broker[0].metric("weir_destroyed_messages_total"), 1)
    for nowhere in ("$temporary/replies/0", "$temporary/7/x", "$temporary/1/x"):
        with pytest.raises(AmqpError, match="amqp:not-found"):
            broker[1].connect().sender(nowhere)
