"""Connections, sessions and threads."""

import pytest
from bridging import events
from listening import listener, status, wait_state

from harness import AmqpError, broker, factory, message, messages, queue, stays, topic, user, wait_equal


def using(name):
    return {"connectionFactoryRef": {"name": name}}


def use(weir, name):
    return status(weir, name)["activeSessions"], status(weir, name)["limitedBy"]


def pool(weir, name):
    found = weir.status_of("factories", name)
    return found["connections"], found["waiting"], found["sessions"]


def settles_at(probe, expected):
    wait_equal(probe, expected)
    assert stays(lambda: probe() == expected)


def test_two_factories_and_four_threads(start, endpoint):
    factories = [factory(name, maxConnections=2, maxSessions=4) for name in ("qcf1", "qcf2")]
    listeners = [listener(endpoint, "a", maxSessions=2, **using("qcf1")), listener(endpoint, "b", **using("qcf2"))]
    weir = start(broker(listenerThreads=4), factories, queue("a"), queue("b"), listeners)
    endpoint.let_pass(0)
    senders = {name: weir.connect().sender(name) for name in "ab"}
    for sender in senders.values():
        sender.send_all(messages(10))
    settles_at(lambda: (endpoint.holding("/a"), endpoint.holding("/b")), (2, 1))
    assert (use(weir, "a"), use(weir, "b")) == ((2, "maxSessions"), (1, "maxSessions"))

    weir.apply(listener(endpoint, "a", maxSessions=4, **using("qcf1")))
    settles_at(lambda: (endpoint.holding("/a"), endpoint.holding("/b")), (3, 1))
    assert (use(weir, "a"), use(weir, "b")) == ((3, "threads"), (1, "maxSessions"))
    assert (pool(weir, "qcf1"), pool(weir, "qcf2")) == ((1, 0, 3), (1, 0, 1))
    assert weir.metric("weir_listener_threads_used") == 4
    assert weir.metric("weir_listener_limited", listener="a", limit="Threads") == 1

    endpoint.let_pass(None)
    wait_equal(lambda: weir.depth("a") + weir.depth("b"), 0)
    assert endpoint.most_open == 4
    for seq in range(3):  # A slow trickle.
        endpoint.let_pass(0)
        senders["a"].send(message(seq))
        wait_equal(lambda: (use(weir, "a"), weir.status()["listenerThreadsUsed"]), ((1, None), 1))
        endpoint.let_pass(None)
        wait_equal(lambda: weir.status()["listenerThreadsUsed"], 0)


def test_third_listener_of_two_connections_waits_until_another_stops(start, endpoint):
    first = [listener(endpoint, name, **using("pool")) for name in "ab"]
    weir = start(factory("pool", maxConnections=2, connectionTimeout="1h"), queue("a"), queue("b"), topic("c"), first)
    wait_equal(lambda: pool(weir, "pool"), (2, 0, 0))
    weir.apply(listener(endpoint, "c", **using("pool")))
    wait_equal(lambda: (pool(weir, "pool"), use(weir, "c")), ((2, 1, 0), (0, "connections")))
    weir.connect().sender("c").send(message(0))
    wait_state(weir, "Waiting", "WaitingForConnection", "c")
    assert not endpoint.requests

    weir.apply(listener(endpoint, "a", started=False, **using("pool")))
    assert endpoint.wait_for(1)[0].path == "/c"
    wait_equal(lambda: pool(weir, "pool"), (2, 0, 0))


def test_listener_gives_up_past_the_connection_timeout_until_it_or_its_factory_is_edited(start, endpoint):
    def limit(count):
        return factory("pool", maxConnections=count, connectionTimeout="200ms")

    weir = start(limit(1), queue("a"), queue("b"), topic("c"), listener(endpoint, "a", **using("pool")))
    wait_state(weir, "Running", name="a")
    weir.apply([listener(endpoint, name, **using("pool")) for name in "bc"])
    for name in "bc":
        wait_state(weir, "Halted", "ConnectionTimeout", name)
        weir.connect().sender(name).send(message(0))
    assert all(words in status(weir, "b")["message"] for words in ("default/pool", "connectionTimeout"))
    assert [event["warning"] for event in events(weir, "ConnectionTimeout")] == [True, True]

    weir.delete("Listener", "a")
    settles_at(lambda: (pool(weir, "pool"), endpoint.requests), ((0, 0, 0), []))
    weir.apply(listener(endpoint, "b", maxSessions=2, **using("pool")))
    assert endpoint.wait_for(1)[0].path == "/b"
    weir.apply(limit(2))
    assert endpoint.wait_for(2)[1].path == "/c"


def test_listeners_and_clients_share_a_factorys_connections(start, endpoint):
    app = user("app", "app-password", **using("pool"))
    weir = start(factory("pool", maxConnections=1, connectionTimeout="1h"), app, queue("in"))
    client = weir.connect("app", "app-password")
    weir.apply(listener(endpoint, **using("pool")))
    wait_equal(lambda: pool(weir, "pool")[:2], (1, 1))
    client.close()
    wait_state(weir, "Running")
    weir.apply(factory("pool", maxConnections=1, connectionTimeout="200ms"))
    with pytest.raises(AmqpError, match="maxConnections"):
        weir.connect("app", "app-password")
    weir.delete("Listener", "in")
    wait_equal(lambda: pool(weir, "pool"), (0, 0, 0))


def test_every_limit_changes_live_and_the_least_binds(start, endpoint):
    endpoint.let_pass(0)
    default = {"defaultConnectionFactoryRef": {"name": "pool"}}
    weir = start(broker(**default), factory("pool", maxSessions=3), queue("in"), listener(endpoint))
    weir.connect().sender("in").send_all(messages(30))

    def expect(count, limit):
        settles_at(lambda: (len(endpoint.open), use(weir, "in")), (count, (count, limit)))

    expect(1, "maxSessions")
    weir.apply(listener(endpoint, maxSessions=5))
    expect(3, "sessions")
    weir.apply(factory("pool"))
    expect(5, "maxSessions")
    weir.apply(broker(listenerThreads=2, **default))
    endpoint.let_pass(5)
    wait_equal(lambda: status(weir)["delivered"], 5)
    expect(2, "threads")
    weir.apply(listener(endpoint))
    endpoint.let_pass(2)
    wait_equal(lambda: status(weir)["delivered"], 7)
    expect(1, "maxSessions")


def test_waiting_listeners_get_freed_threads_in_turn(start, endpoint):
    endpoint.let_pass(0)
    resources = [each for name in "abc" for each in (queue(name), listener(endpoint, name, maxSessions=10))]
    weir = start(broker(listenerThreads=1), resources)
    for name in "abc":
        weir.connect().sender(name).send_all(messages(10))

    def in_line():
        """Those that hold a message which is not at the endpoint. One that saw a free thread may hold two."""
        return [name for name in "abc" if weir.destination(name)["states"]["receive"] > endpoint.holding(f"/{name}")]

    for count in range(1, 11):
        endpoint.wait_for(count)
        wait_equal(in_line, ["a", "b", "c"])
        endpoint.let_pass(1)
    paths = [request.path for request in endpoint.requests[1:10]]
    assert sorted(paths[:3]) == ["/a", "/b", "/c"]
    assert paths == paths[:3] * 3


def test_two_hundred_sessions_deliver_at_once(start, endpoint):
    endpoint.let_pass(0)
    weir = start(broker(listenerThreads=500), queue("in"), listener(endpoint, maxSessions=200))
    weir.connect().sender("in").send_all(messages(400))
    settles_at(lambda: len(endpoint.open), 200)
    endpoint.let_pass(None)
    wait_equal(lambda: weir.depth("in"), 0)
    assert sorted(endpoint.seqs()) == list(range(400))
