"""Lowering the number of members."""

import pytest

from harness import AmqpError, message, messages, seqs, stays, wait_equal, wait_until
from harness.configuration import queue, topic

ORDERS = queue("orders", forwardDelayMs=None)


def test_one_to_three_to_one_and_back_keeps_every_message(form):
    broker = form(1, ORDERS)
    broker[0].connect().sender("orders").send_all(messages(500))
    for first in (500, 2500):
        broker.resize(3)
        for n in (1, 2):
            broker[n].connect().sender("orders").send_all(messages(1000, first=first + 1000 * (n - 1)))
        broker.resize(1)
        broker.remove_drained()
    assert broker[0].status()["member"] is None
    assert [each["address"] for each in broker[0].status()["destinations"]] == ["orders"]
    received = seqs(broker[0].connect().receiver("orders").take_all())
    assert sorted(received) == list(range(4500))
    assert [seq for seq in received if 500 <= seq < 1500] == list(range(500, 1500))


def test_leaving_member_sends_its_clients_away_and_takes_no_more(form):
    broker = form(2, ORDERS, topic("prices"))
    client = broker[1].connect(container="app")
    client.sender("orders").send(message(1))
    client.receiver("orders").receive()
    subscriber = client.receiver("prices", subscription="all")
    broker[0].connect().sender("prices").send(message(2))
    subscriber.receive()
    broker.resize(1)
    assert client.wait_error().condition == "amqp:connection:forced"
    with pytest.raises(AmqpError, match=r"amqp:connection:forced.*leaving"):
        broker[1].connect()
    broker.remove_drained()
    client = broker[0].connect(container="app")
    again = [client.receiver("orders").receive(), client.receiver("prices", subscription="all").receive()]
    assert [(item.seq, item.message.delivery_count) for item in again] == [(1, 1), (2, 1)]


def test_nothing_is_lent_to_a_member_that_does_not_yet_know_that_it_leaves(form):
    broker = form(2, topic("prices"))
    subscriber = broker[1].connect().receiver("prices", subscription="all", credit=5)
    broker.staying = 1
    broker[0].update({"configuration": broker.configuration(0)})
    broker[0].connect().sender("prices").send(message(1))
    assert stays(lambda: not subscriber.poll() and broker.member(0)["inDoubt"] == 0)


def test_held_delayed_and_paused_messages_move_in_their_states(form):
    settings = {"forwardDelayMs": None, "redelivery": {"delayMs": 3_600_000}}
    broker = form(2, queue("orders", **settings))
    client = broker[1].connect()
    sender, receiver = client.sender("orders"), client.receiver("orders")
    sender.send_all(messages(2))
    receiver.receive().reject()
    receiver.receive().fail()
    sender.send(message(2, annotations={"x-opt-delivery-delay": 3_600_000}))
    sender.send(message(3))
    client.close()
    broker.apply(queue("orders", paused={"production": True, "consumption": True}, **settings))
    broker.resize(1)
    broker.remove_drained()
    broker[0].restart()
    states = broker[0].status_of("destinations", "orders")["states"]
    assert {name: count for name, count in states.items() if count} == {
        "redelivery_count_exceeded": 1,
        "delayed": 2,
        "paused": 1,
    }


def test_expired_message_that_waits_for_its_error_destination_moves_too(form):
    orders = queue("orders", forwardDelayMs=None, expirationPolicy="Redirect", errorDestination="failed")
    broker = form(2, orders)
    broker[1].connect().sender("orders").send(message(1, ttl=0.05))
    wait_equal(lambda: broker[1].status_of("destinations", "orders")["states"]["visible"], 0)
    broker.resize(1)
    broker.remove_drained()
    broker.apply(orders, queue("failed"))
    assert seqs(broker[0].connect().receiver("failed").take(1)) == [1]


def test_consumers_of_a_queue_that_was_deleted_while_home_was_alone_are_forgotten(form):
    orders = queue("orders", forwardDelayMs=0)
    broker = form(2, orders)
    receiver = broker[0].connect().receiver("orders", credit=5)
    broker.resize(1)
    broker.remove_drained()
    broker.apply()
    receiver.wait_error()
    wait_equal(lambda: broker[0].status()["destinations"], [])
    broker.apply(orders)
    broker.resize(2)
    broker.wait_linked()
    broker[1].connect().sender("orders").send(message(1))
    assert stays(lambda: broker.depths("orders") == [0, 1])


def test_drain_shows_what_remains_while_the_others_are_full(form):
    broker = form(3, queue("orders", forwardDelayMs=None, messages={"maximum": 10}))
    for n, count in enumerate([8, 7, 10]):
        broker[n].connect().sender("orders").send_all(messages(count, first=100 * n))
    broker.resize(2)
    wait_equal(lambda: broker.depths("orders"), [10, 10, 5])
    wait_until(lambda: "is full" in broker.member(2)["message"], "the reason")
    assert (broker.member(2)["state"], broker.member(2)["remaining"]) == ("Draining", 5)
    assert broker[2].metric("weir_member_state", state="Draining") == 1
    broker[1].connect().receiver("orders").take(5)
    broker.remove_drained()
    assert broker.depths("orders") == [10, 10]


def test_retained_messages_hold_the_drain_until_their_queue_is_back(form):
    broker = form(2, ORDERS)
    broker[1].connect().sender("orders").send(message(1))
    broker.apply()
    broker.resize(1)
    assert stays(lambda: '"orders" is retained' in broker.member(1)["message"])
    broker.apply(ORDERS)
    broker.remove_drained()
    assert broker[0].depth("orders") == 1


def test_empty_member_is_not_drained_until_the_others_know_what_it_took(form):
    broker = form(3, queue("orders", forwardDelayMs=0))
    broker[1].kill()
    broker.resize(2)
    assert stays(lambda: broker.member(2)["state"] == "Draining")
    wait_until(lambda: "member 1 cannot be reached" in broker.member(2)["message"], "the reason")
    broker[1].start()
    broker.push()
    broker.remove_drained()


def test_drain_can_be_called_off(form):
    broker = form(2, queue("orders", forwardDelayMs=0))
    broker[1].connect().sender("orders").send_all(messages(10))
    broker.resize(1)
    wait_equal(lambda: broker.member(1)["state"], "Drained")
    broker.resize(2)
    assert seqs(broker[1].connect().receiver("orders").take(10)) == list(range(10))
