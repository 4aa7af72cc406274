"""A listener runs on the home member alone, and delivers what was sent to any."""

from harness import message, messages, wait_equal, wait_until
from harness.configuration import listener, queue, topic

ORDERS = queue("orders", forwardDelayMs=0)


def test_listener_gets_every_part_once_and_its_sessions_are_counted_once(form, endpoint):
    endpoint.let_pass(0)
    broker = form(3, ORDERS, listener("hook", "orders", endpoint.url, maxSessions=2))
    for index in range(3):
        broker[index].connect().sender("orders").send_all(message(index * 40 + at) for at in range(40))
    endpoint.wait_for(2)
    endpoint.let_pass(None)
    wait_equal(lambda: broker.depths("orders"), [0, 0, 0])
    assert sorted(endpoint.seqs()) == list(range(120))
    assert endpoint.most_open == 2
    assert [len(broker[index].status()["listeners"]) for index in range(3)] == [1, 0, 0]


def test_listener_gets_a_unit_in_order_whichever_members_it_was_sent_through(form, endpoint):
    broker = form(3, ORDERS, listener("hook", "orders", endpoint.url, maxSessions=8))
    senders = [broker[index].connect().sender("orders") for index in range(3)]
    for seq in range(30):
        senders[seq % 3].send(message(seq, group_id="unit"))
    wait_equal(endpoint.seqs, list(range(30)))
    assert endpoint.most_open == 1


def test_listener_gets_what_another_member_took_while_home_was_down(form, endpoint):
    broker = form(2, ORDERS, listener("hook", "orders", endpoint.url, maxSessions=1))
    broker[0].kill()
    wait_until(lambda: not broker.reaches(1, 0), "home to be missed")
    broker[1].connect().sender("orders").send_all(messages(50))
    assert (broker[1].depth("orders"), endpoint.seqs()) == (50, [])
    broker[0].start()
    wait_equal(lambda: broker.depths("orders"), [0, 0])
    assert endpoint.seqs() == list(range(50))


def test_only_home_lists_the_subscription_of_a_deleted_listener(form, endpoint):
    def retained():
        return [[it["messages"] for it in broker[index].status()["retainedSubscriptions"]] for index in range(2)]

    broker = form(2, topic("prices"), listener("hook", "prices", endpoint.url))
    wait_equal(lambda: broker[0].destination("prices")["consumers"], 1)
    assert retained() == [[], []]
    broker.apply(topic("prices"))
    wait_equal(lambda: broker[0].destination("prices")["consumers"], 0)
    broker[1].connect().sender("prices").send_all(messages(3))
    wait_equal(retained, [[3], []])


def test_halt_lasts_through_a_change_of_leader(form, endpoint):
    def reasons():
        return [it["reason"] for it in broker[0].status()["listeners"]]

    endpoint.reply = lambda _: 500
    broker = form(1, ORDERS, listener("hook", "orders", endpoint.url, maxRetries=1), replicas=3)
    broker[0].connect().sender("orders").send(message(0))
    wait_equal(reasons, ["MaxRetriesReached"])
    broker[0].kill()
    wait_equal(reasons, ["MaxRetriesReached"])
    assert endpoint.seqs() == [0]
