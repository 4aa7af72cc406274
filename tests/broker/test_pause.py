"""Paused production, insertion and consumption."""

import pytest

from harness import message, messages, queue, seqs, stays, wait_equal


def states(weir, address="orders"):
    return [sorted(item["states"]) for item in weir.list_messages(address)]


@pytest.mark.parametrize("pause", ["production", "insertion"])
def test_pause_refuses_sends_until_it_ends_and_lets_consumers_go_on(start, pause):
    weir = start(queue("orders"))
    client = weir.connect()
    sender = client.sender("orders")
    sender.send(message(0))
    weir.apply(queue("orders", paused={pause: True}))
    assert sender.refusal(message(1)).condition == "amqp:precondition-failed"
    assert seqs(client.receiver("orders").take_all()) == [0]
    weir.apply(queue("orders"))
    sender.send(message(2))


def test_paused_production_lets_work_in_flight_finish(start):
    weir = start(queue("orders"))
    client = weir.connect()
    transaction = client.transaction()
    client.sender("orders").send(message(0), transaction)
    assert states(weir) == [["send", "transaction"]]
    weir.apply(queue("orders", paused={"production": True}))
    transaction.commit()
    assert client.receiver("orders").receive().seq == 0


def test_paused_insertion_hides_what_work_in_flight_adds(backlog):
    weir = backlog.start(queue("orders"))
    client = weir.connect()
    sender, transaction = client.sender("orders"), client.transaction()
    sender.send(message(0, bytes(1000)))
    sender.send(message(1, bytes(1000)), transaction)
    weir.apply(queue("orders", paused={"insertion": True}))
    transaction.commit()
    backlog.shelve(weir, "orders")
    assert states(weir) == [["visible"], ["paused"]]
    receiver = weir.connect().receiver("orders")
    assert seqs(receiver.take_all()) == [0]
    receiver.flow(1)
    weir.apply(queue("orders"))
    assert receiver.receive().seq == 1


def test_paused_consumption_stops_delivery_but_not_sending_or_browsing(backlog):
    weir = backlog.start(queue("orders", paused={"consumption": True}))
    weir.connect().sender("orders").send_all(messages(3, 1000))
    backlog.shelve(weir, "orders")
    client = weir.connect()
    assert client.receiver("orders").drain() == []
    receiver = client.receiver("orders", credit=3)
    assert seqs(client.receiver("orders", browse=True).drain()) == [0, 1, 2]
    assert states(weir) == [["paused"]] * 3
    assert stays(lambda: receiver.link.queued == 0, 0.2)
    weir.apply(queue("orders"))
    assert seqs(receiver.take(3)) == [0, 1, 2]


def test_message_held_when_consumption_pauses_can_still_be_acknowledged(start):
    weir = start(queue("orders"))
    client = weir.connect()
    client.sender("orders").send(message(0))
    received = client.receiver("orders").receive()
    weir.apply(queue("orders", paused={"consumption": True}))
    received.accept()
    wait_equal(lambda: weir.depth("orders"), 0)
