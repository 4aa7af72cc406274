"""A queue has a part on each member, and messages move to where the consumers are."""

import time

import pytest

from harness import AmqpError, idle, message, messages, seqs, stays, wait_equal, wait_until
from harness.configuration import bridge, end, factory, queue, quota
from harness.links import body_for

ORDERS = queue("orders", forwardDelayMs=0)


def test_messages_move_in_order_and_unchanged_to_the_member_with_a_consumer(form):
    broker = form(3, ORDERS)
    sent = list(messages(3000, 100, id="same", correlation_id="c", user_id=b"someone", priority=4))
    broker[1].connect().sender("orders").send_all(sent)
    assert broker.depths("orders") == [0, 3000, 0]
    received = broker[2].connect().receiver("orders").take(3000)
    assert [item.encoded for item in received] == [each.encode() for each in sent]
    wait_equal(lambda: broker.depths("orders"), [0, 0, 0])
    assert broker[1].metric("weir_member_forwarded_total") == broker[2].metric("weir_member_received_total") == 3000
    assert broker[1].metric("weir_destination_removed_total", destination="orders", reason="forwarded") == 3000
    assert broker[2].metric("weir_destination_accepted_total", destination="orders") == 0


def test_message_stays_while_its_own_member_has_a_consumer(form):
    broker = form(2, ORDERS)
    here = broker[1].connect().receiver("orders")
    there = broker[0].connect().receiver("orders", credit=10)
    broker[1].connect().sender("orders").send(message(1))
    assert stays(lambda: broker.depths("orders") == [0, 1])
    here.close()
    assert there.receive().seq == 1


def test_messages_leave_a_consumer_that_is_stuck_and_come_to_it_again_once_it_asks(form):
    broker = form(2, ORDERS)
    stuck = broker[1].connect().receiver("orders")
    broker[1].connect().sender("orders").send_all(messages(100))
    working = broker[0].connect().receiver("orders")
    assert seqs(working.take(100)) == list(range(100))
    working.close()
    broker[0].connect().sender("orders").send(message(100))
    assert stuck.receive().seq == 100


@pytest.mark.parametrize("full", ["queue", "broker"])
def test_members_that_are_each_full_of_the_others_messages_trade_them(form, full):
    limit = {"messages": {"maximum": 5}}
    if full == "queue":
        broker, addresses = form(2, queue("orders", forwardDelayMs=0, **limit)), ["orders", "orders"]
    else:
        broker, addresses = form(2, ORDERS, queue("bills", forwardDelayMs=0), **limit), ["orders", "bills"]
    for index in range(2):
        broker[index].connect().sender(addresses[index]).send_all(messages(5, first=5 * index))
    takers = [
        broker[0].connect().receiver(addresses[1], selector="seq >= 5", credit=5),
        broker[1].connect().receiver(addresses[0], selector="seq < 5", credit=5),
    ]
    taken = [[], []]
    for _ in range(5):
        for index, taker in enumerate(takers):
            taken[index] += seqs(taker.take(1))
    assert taken == [[5, 6, 7, 8, 9], [0, 1, 2, 3, 4]]


def test_message_waits_out_the_delay(form):
    broker = form(2, queue("orders", forwardDelayMs=1500))
    receiver, sender = broker[0].connect().receiver("orders", credit=10), broker[1].connect().sender("orders")
    for seq in range(2):
        began = time.monotonic()
        sender.send(message(seq))
        assert receiver.receive().seq == seq
        assert time.monotonic() - began >= 1.49


def test_never_keeps_messages_where_they_are_until_that_is_changed(form):
    broker = form(2, queue("orders", forwardDelayMs=None))
    receiver = broker[0].connect().receiver("orders", credit=10)
    broker[1].connect().sender("orders").send(message(1))
    assert stays(lambda: broker.depths("orders") == [0, 1], 1.5)
    why = broker[1].get("/v1/why", address="orders")
    assert [finding["cause"] for finding in why["findings"]] == ["NeverForwarded"]
    assert "the part on member 1 of 2" in why["summary"]
    broker.apply(ORDERS)
    assert receiver.receive().seq == 1


def test_browser_sees_every_part_and_moves_nothing(form):
    broker, sizes = form(3, ORDERS, messageBufferBytes=4 << 20), [100, 3 << 20, *[10_000] * 298]
    for index in range(3):
        sent = (message(3 * n + index, body_for(3 * n + index, size)) for n, size in enumerate(sizes))
        broker[index].connect().sender("orders").send_all(sent)
    for index in range(3):
        browser, seen = broker[index].connect().receiver("orders", browse=True), []
        while batch := browser.drain(70):
            seen += batch
        assert sorted(seqs(seen)) == list(range(900))
        assert all(item.message.body == body_for(item.seq, sizes[item.seq // 3]) for item in seen)
    choosy = broker[1].connect().receiver("orders", browse=True, selector="seq > 895")
    assert sorted(seqs(choosy.drain())) == [896, 897, 898, 899]
    assert broker.depths("orders") == [300, 300, 300]


def test_browser_passes_over_a_member_that_is_lost(form):
    broker = form(3, ORDERS)
    for index in range(3):
        broker[index].connect().sender("orders").send_all(messages(3, first=3 * index))
    browser = broker[2].connect().receiver("orders", browse=True)
    assert seqs(browser.drain(1)) == [0]
    broker[0].kill()
    assert seqs(browser.drain()) == list(range(3, 9))


def test_each_message_goes_only_to_a_member_whose_selector_matches(form):
    broker = form(3, ORDERS)
    colours = ["red", "green", "blue", "grey"]
    receivers = [broker[n].connect().receiver("orders", selector=f"colour = '{colours[n]}'") for n in range(3)]
    broker[1].connect().sender("orders").send_all(message(n, properties={"colour": colours[n % 4]}) for n in range(200))
    for n in (0, 2, 1):
        assert seqs(receivers[n].take(50)) == list(range(n, 200, 4))
    wait_equal(lambda: broker.depths("orders"), [0, 50, 0])


def test_stalled_selector_holds_back_nothing_that_it_does_not_match(form):
    broker = form(2, ORDERS)
    broker[0].connect().receiver("orders", selector="seq < 6000")
    broker[0].connect().sender("orders").send_all(messages(6010))
    assert seqs(broker[1].connect().receiver("orders").take(10)) == list(range(6000, 6010))


def test_backlog_moves_only_as_fast_as_it_is_consumed_and_is_shared(form):
    broker = form(3, ORDERS)
    broker[0].connect().sender("orders").send_all(messages(2000))
    idle_one = broker[1].connect().receiver("orders")
    wait_until(lambda: broker[1].depth("orders"))
    assert stays(lambda: broker[1].depth("orders") <= 64)
    busy = broker[2].connect().receiver("orders")
    taken = busy.take(1900)
    idle_one.close()
    assert sorted(seqs(taken + busy.take(100))) == list(range(2000))


def test_limit_applies_to_each_part_and_a_full_one_loses_and_reorders_nothing(form):
    broker = form(2, queue("orders", forwardDelayMs=0, messages={"maximum": 5}))
    senders = [broker[n].connect().sender("orders") for n in range(2)]
    for n, sender in enumerate(senders):
        sender.send_all(messages(5, first=5 * n))
        assert sender.refusal(message(99)).condition == "amqp:resource-limit-exceeded"
    receiver = broker[0].connect().receiver("orders")
    wait_until(lambda: "is full" in (broker.member(1)["others"][0]["fault"] or ""), "the refusal to show")
    assert broker[1].metric("weir_member_refusing", other="0") == 1
    assert "MemberRefusing" in [finding["cause"] for finding in broker[1].get("/v1/why", address="orders")["findings"]]
    assert broker.depths("orders") == [5, 5]
    assert seqs(receiver.take(10)) == list(range(10))


def test_quota_and_pool_apply_to_each_member_in_full(form):
    parts = queue("orders", quota="quotas-small"), quota("small", messagesMaximum=3)
    pool = factory("apps", maxConnections=1, connectionTimeoutMs=0)
    broker = form(2, *parts, pool, defaultFactory="factories-apps")
    for index in range(2):
        sender = broker[index].connect().sender("orders")
        sender.send_all(messages(3))
        assert sender.refusal(message(99)).condition == "amqp:resource-limit-exceeded"
        with pytest.raises(AmqpError, match="amqp:resource-limit-exceeded"):
            broker[index].connect().sender("orders")
    assert broker.depths("orders") == [3, 3]


def test_forwarded_message_is_exempt_from_the_size_limit(form):
    broker = form(2, ORDERS)
    broker[1].connect().sender("orders").send(message(1, bytes(1000)))
    broker.apply(queue("orders", forwardDelayMs=0, maximumMessageSize=100))
    assert broker[0].connect().receiver("orders").receive().seq == 1


def test_large_and_paged_messages_move_whole(form):
    broker = form(2, ORDERS, messageBufferBytes=4 << 20)
    sizes = [100, 12 << 20, 100, 600 << 10, *[20_000] * 300]
    broker[1].connect().sender("orders").send_all(message(n, body_for(n, size)) for n, size in enumerate(sizes))
    broker[1].restart()
    received = broker[0].connect().receiver("orders").take(len(sizes))
    assert seqs(received) == list(range(len(sizes)))
    assert all(item.message.body == body_for(item.seq, sizes[item.seq]) for item in received)


def test_failures_and_expiry_move_with_the_message(form):
    errors = {"redelivery": {"limit": 2}, "errorDestination": "failed"}
    broker = form(2, queue("orders", forwardDelayMs=0, **errors), queue("failed", forwardDelayMs=0))
    broker[0].connect().sender("orders").send(message(1))
    for count in range(3):
        receiver = broker[count % 2].connect().receiver("orders")
        received = receiver.receive()
        assert received.message.delivery_count == count
        received.fail()
        receiver.close()
    assert broker[1].connect().receiver("failed").receive().seq == 1

    broker[1].connect().receiver("orders")
    broker[0].connect().sender("orders").send(message(2, ttl=5))
    wait_equal(lambda: broker[1].status_of("destinations", "orders")["removed"].get("expired"), 1)


def test_transaction_commits_on_one_member_and_only_then_is_forwarded(form):
    broker = form(2, ORDERS)
    receiver, client = broker[0].connect().receiver("orders", credit=10), broker[1].connect()
    sender = client.sender("orders")
    undone, done = client.transaction(), client.transaction()
    sender.send(message(1), undone)
    sender.send(message(2), done)
    idle(0.3)
    assert broker.depths("orders") == [0, 2]
    undone.rollback()
    done.commit()
    assert seqs(receiver.take(1)) == [2]
    wait_equal(lambda: broker.depths("orders"), [0, 0])


def test_bridge_runs_on_the_home_member_alone_and_gets_every_part(form):
    broker = form(2, ORDERS, queue("copies"), bridge("move", end("orders"), end("copies")))
    broker[1].connect().sender("orders").send_all(messages(20))
    wait_equal(lambda: broker.depths("copies"), [20, 0])
    assert broker[1].status()["bridges"] == []


def test_bridge_of_another_broker_is_refused_by_all_but_the_home_member(form):
    broker = form(2, ORDERS)
    site = form(1, ORDERS, bridge("out", end("orders"), end("orders", broker[1].url)))
    wait_until(lambda: "only the home member" in site[0].status_of("bridges", "out")["message"], "the refusal")
    site[0].connect().sender("orders").send(message(1))
    site.apply(ORDERS, bridge("out", end("orders"), end("orders", broker[0].url)))
    assert broker[1].connect().receiver("orders").receive().seq == 1


def test_member_without_a_configuration_asks_clients_to_connect_again(form):
    broker = form(1, ORDERS)
    broker.add()
    with pytest.raises(AmqpError, match=r"amqp:connection:forced.*no configuration"):
        broker[1].connect()


def test_link_needs_the_upgrade_and_a_wrong_address_is_reported(form):
    broker = form(3, ORDERS)
    assert broker[0].control("GET", "/v1/member")[0] == 426
    assert broker[0].admin("GET", "/v1/member")[0] == 404
    broker.detours[0] = broker[1].control_port
    broker.push()
    broker[0].kill()
    wait_until(lambda: "it is member 1" in (broker.member(2)["others"][0]["fault"] or ""), "the fault to show")
    assert broker[2].metric("weir_member_reachable", other="0") == 0
