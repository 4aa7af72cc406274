"""Exclusive and whole queues, copies, repeats and patterns, for clients on any member."""

import json

from harness import message, messages, seqs, stays, wait_equal
from harness.configuration import queue, topic
from members.test_administration import every_member, weir

ON_DEMAND = {"maximum": 5, "idleTimeMs": 60_000}


def with_id(seq, text=None):
    return message(seq, properties={"weir_deduplication_id": text or str(seq)})


def test_whole_queue_has_one_order_whichever_members_it_is_sent_to_and_read_from(form):
    broker = form(3, queue("orders", distributed=False))
    senders = [broker[index].connect().sender("orders") for index in range(3)]
    for seq in range(90):
        senders[seq % 3].send(message(seq))
    assert broker.depths("orders") == [90, 0, 0]
    for index in (2, 0, 1):
        with broker[index].connect() as client:
            first = 30 * (2, 0, 1).index(index)
            assert seqs(client.receiver("orders").take(30)) == list(range(first, first + 30))


def test_exclusive_consumer_is_followed_by_one_on_another_member_even_after_a_kill(form):
    broker = form(3, queue("orders", exclusive=True))
    broker[0].connect().sender("orders").send_all(messages(10))
    first = broker[1].connect().receiver("orders")
    assert seqs(first.take(3, accept=False)) == [0, 1, 2]
    standby = broker[2].connect().receiver("orders", credit=10)
    assert stays(lambda: not standby.poll())
    # Nobody can tell a member that is down from one that is cut off and still at work.
    broker[1].kill()
    assert stays(lambda: not standby.poll())
    broker[1].start()
    assert seqs(standby.take(10)) == list(range(10))


def test_exclusive_consumer_goes_on_with_what_it_holds_when_home_comes_back(form):
    broker = form(2, queue("orders", exclusive=True))
    broker[0].connect().sender("orders").send_all(messages(2))
    consumer = broker[1].connect().receiver("orders")
    held = consumer.take(2, accept=False)
    broker[0].kill()
    broker[0].start()
    client = broker[0].connect()
    standby = client.receiver("orders", credit=10)
    client.sender("orders").send(message(2))
    assert (seqs(held), consumer.receive().seq, standby.poll()) == ([0, 1], 2, None)


def test_repeat_on_another_member_is_neither_stored_nor_copied(form):
    audit = queue("audit", copyFrom=[{"address": "orders"}], maximumMessageSize=1000)
    broker = form(3, queue("orders", deduplicationWindowMs=600_000), audit)
    senders = [broker[index].connect().sender("orders") for index in range(3)]
    for seq in range(6):
        senders[seq % 3].send(with_id(seq, str(seq // 2)))
    too_large = message(6, bytes(2000), {"weir_deduplication_id": "large"})
    assert "audit" in str(senders[1].refusal(too_large))
    for address in ("orders", "audit"):
        assert seqs(broker[1].connect().receiver(address).take(3)) == [0, 2, 4]
        wait_equal(lambda address=address: broker.depths(address), [0, 0, 0])


def test_send_on_any_member_is_copied_once_and_reaches_a_pattern_on_any_other(form):
    prices = topic("prices.>", addressPattern="prices.>")
    broker = form(3, prices, topic("news.eu"), queue("europe", copyFrom=[{"address": "*.eu"}]))
    subscribers = [broker[index].connect().receiver(name) for index, name in ((1, "prices.*"), (2, "*.eu"))]
    for seq, address in enumerate(["prices.eu", "prices.us", "news.eu"]):
        broker[seq].connect().sender(address).send(message(seq))
    got = [{(item.seq, item.message.address) for item in subscriber.take(2)} for subscriber in subscribers]
    assert got == [{(0, "prices.eu"), (1, "prices.us")}, {(0, "prices.eu"), (2, "news.eu")}]
    assert sorted(seqs(broker[1].connect().receiver("europe").take(2))) == [0, 2]
    wait_equal(lambda: broker.depths("europe"), [0, 0, 0])


def test_queue_made_on_demand_is_one_queue_for_clients_and_for_commands(form):
    broker = form(3, queue("reply.*", addressPattern="reply.*", onDemand=ON_DEMAND))
    broker[1].connect().sender("reply.a").send_all(messages(3))
    with every_member(broker) as server:
        assert len(json.loads(weir(server, "messages", "reply.a", "-o", "json").stdout)) == 3
        assert weir(server, "consumers", "reply.a").returncode == 0
        assert "reply.a holds 3 messages" in weir(server, "why", "reply.a").stdout
        assert "Member 1: reply.* has 1 queue" in weir(server, "why", "reply.*").stdout
    assert seqs(broker[2].connect().receiver("reply.a").take(3)) == [0, 1, 2]
