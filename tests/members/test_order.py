"""A unit of order stays in order, wherever it is sent and received."""

import pytest

from harness import idle, message, seqs, stays, wait_equal, wait_until
from harness.configuration import queue, topic

ORDERS = queue("orders", forwardDelayMs=None)


def test_unit_sent_through_each_member_in_turn_is_received_in_order(form):
    broker = form(3, ORDERS)
    receiver = broker[2].connect().receiver("orders")
    senders = [broker[n].connect().sender("orders") for n in range(3)]
    for seq in range(60):
        senders[seq % 3].send(message(seq, group_id="unit", priority=seq % 10))
    assert seqs(receiver.take(60)) == list(range(60))
    wait_equal(lambda: broker.depths("orders"), [0, 0, 0])


def test_unit_is_with_one_consumer_at_a_time_and_holds_back_no_other(form):
    broker = form(3, ORDERS)
    broker[1].connect().sender("orders").send_all(message(seq, group_id="ab"[seq // 2]) for seq in range(4))
    first = broker[1].connect().receiver("orders")
    held, other = first.take(2, accept=False)
    assert (held.seq, other.seq) == (0, 2)
    elsewhere = [broker[n].connect().receiver("orders", credit=5) for n in (0, 2)]
    other.accept()
    assert seqs(elsewhere[0].take(1)) == [3]
    assert stays(lambda: not any(receiver.poll() for receiver in elsewhere))
    elsewhere[0].close()
    first.client.cut()
    assert [(item.seq, item.message.delivery_count) for item in elsewhere[1].take(2)] == [(0, 1), (1, 0)]


def test_ordered_send_and_its_commit_are_answered_only_once_home_has_the_message(form):
    broker = form(2, ORDERS)
    broker[0].kill()
    client = broker[1].connect()
    sender, receiver = client.sender("orders"), client.receiver("orders", credit=5)
    waiting = sender.start(message(1, group_id="unit"))
    sender.send(message(2))
    assert seqs(receiver.take(1)) == [2]
    transaction = client.transaction()
    sender.send(message(3, group_id="unit"), transaction)
    commit = transaction.start_commit()
    idle(0.5)
    assert [waiting.done(), commit.done(), receiver.poll()] == [False, False, None]
    broker[0].start()
    waiting.wait()
    commit.wait()
    assert seqs(receiver.take(2)) == [1, 3]


def test_commit_still_waits_for_home_when_its_last_ordered_message_has_expired(form):
    broker = form(2, ORDERS)
    broker[0].kill()
    client = broker[1].connect()
    sender, transaction = client.sender("orders"), client.transaction()
    sender.send(message(1, group_id="unit"), transaction)
    sender.send(message(2, group_id="unit", ttl=0.05), transaction)
    commit = transaction.start_commit()
    wait_equal(lambda: broker[1].depth("orders"), 1)
    assert stays(lambda: not commit.done())
    broker[0].start()
    commit.wait()
    assert broker.depths("orders") == [1, 0]


def test_commit_stops_waiting_for_home_when_its_queue_is_deleted(form):
    broker = form(2, ORDERS)
    broker[0].kill()
    client = broker[1].connect()
    transaction = client.transaction()
    client.sender("orders").send(message(1, group_id="unit"), transaction)
    commit = transaction.start_commit()
    assert stays(lambda: not commit.done())
    broker.apply()
    commit.wait()


def test_unit_waits_while_the_member_that_has_its_first_message_is_down(form):
    broker = form(2, ORDERS)
    broker[0].connect().sender("orders").send_all(message(seq, group_id="unit") for seq in range(2))
    broker[1].connect().receiver("orders").receive()
    broker[1].kill()
    broker[0].crash_and_restart()
    receiver = broker[0].connect().receiver("orders", credit=5)
    assert broker[0].control("POST", "/v1/messages/retry", {"address": "orders"})[0] == 200
    assert stays(lambda: not receiver.poll())
    assert broker[0].metric("weir_member_in_doubt_messages") == 1
    broker[1].start()
    assert [(item.seq, item.message.delivery_count) for item in receiver.take(2)] == [(0, 1), (1, 0)]


def test_what_a_member_had_when_it_lost_its_volume_is_held_until_it_is_retried(form):
    broker = form(2, ORDERS)
    broker[0].connect().sender("orders").send(message(1, group_id="unit"))
    broker[1].connect().receiver("orders").receive()
    broker[1].wipe()
    broker[1].start()
    broker.push()
    wait_until(lambda: broker.reaches(0, 1))
    receiver = broker[1].connect().receiver("orders", credit=1)
    assert stays(lambda: not receiver.poll())
    assert "MemberLostVolume" in [
        finding["cause"] for finding in broker[0].get("/v1/why", address="orders")["findings"]
    ]
    assert broker[0].control("POST", "/v1/messages/retry", {"address": "orders", "state": "receive"})[0] == 200
    assert receiver.receive().seq == 1


@pytest.mark.parametrize("kind", [queue, topic])
def test_transaction_elsewhere_can_take_several_of_one_unit(form, kind):
    broker = form(2, kind("orders"))
    client = broker[1].connect()
    receiver = client.receiver("orders")
    broker[0].connect().sender("orders").send_all(message(seq, group_id="unit") for seq in range(6))
    for first, ends in [(0, "rollback"), (0, "commit"), (3, "commit")]:
        transaction = client.transaction()
        for seq in range(first, first + 3):
            received = receiver.receive()
            assert received.seq == seq
            received.accept(transaction)
        getattr(transaction, ends)()
    wait_equal(lambda: broker.depths("orders"), [0, 0])


def test_unit_lent_to_a_transaction_elsewhere_goes_to_nobody_else_and_comes_back_in_order(form):
    broker = form(2, ORDERS)
    broker[0].connect().sender("orders").send_all(message(seq, group_id="unit") for seq in range(6))
    client = broker[1].connect()
    receiver, transaction = client.receiver("orders"), client.transaction()
    receiver.receive().accept(transaction)
    others = [broker[n].connect().receiver("orders", credit=5) for n in range(2)]
    for seq in (1, 2):
        received = receiver.receive()
        assert received.seq == seq
        received.accept(transaction)
    wait_equal(lambda: broker[1].depth("orders"), 4)
    assert stays(lambda: not any(other.poll() for other in others))
    others[1].close()
    client.cut()
    received = others[0].take(6)
    assert [(item.seq, item.message.delivery_count) for item in received] == [(n, int(n < 3)) for n in range(6)]


def test_copy_that_is_held_takes_the_rest_of_its_unit_back_with_it(form):
    broker = form(2, queue("orders", redelivery={"limit": 0}))
    broker[0].connect().sender("orders").send_all(message(seq, group_id="unit") for seq in range(3))
    client = broker[1].connect()
    receiver, transaction = client.receiver("orders"), client.transaction()
    receiver.receive().accept(transaction)
    wait_equal(lambda: broker[1].depth("orders"), 2)
    transaction.rollback()
    wait_equal(lambda: broker.depths("orders"), [3, 0])
    receiver.flow(5)
    assert stays(lambda: not receiver.poll())
    broker[0].control("POST", "/v1/messages/retry", {"address": "orders"})
    assert seqs(receiver.take(3)) == [0, 1, 2]
