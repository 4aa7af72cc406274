"""A listener's sources, and starting, stopping and deleting it."""

import os
import signal

from bridging import take_all
from listening import listener, status, wait_state

from harness import broker, message, messages, queue, secret, stays, topic, wait_equal, wait_until


def test_queue_keeps_what_the_selector_does_not_match(start, endpoint):
    weir = start(queue("in"), listener(endpoint, selector="seq >= 3"))
    weir.connect().sender("in").send_all(messages(5))
    wait_equal(lambda: weir.depth("in"), 3)
    assert (endpoint.seqs(), take_all(weir, "in")) == ([3, 4], [0, 1, 2])


def test_topic_keeps_messages_for_a_listener_until_it_is_destroyed(start, endpoint):
    spec = {"selector": "seq <> 1"}
    weir = start(topic("in"), listener(endpoint, **spec))
    wait_state(weir, "Running")
    weir.delete("Listener", "in")
    wait_equal(lambda: weir.destination("in")["consumers"], 0)
    weir.connect().sender("in").send_all(messages(3))
    weir.crash_and_restart()
    weir.apply(listener(endpoint, deletionPolicy="Delete", **spec))
    wait_equal(endpoint.seqs, [0, 2])
    assert endpoint.requests[0].headers["ce-source"] == "/brokers/default/main/topics/in"

    weir.apply(listener(endpoint, deletionPolicy="Delete", started=False, **spec))
    wait_state(weir, "Stopped")
    weir.connect().sender("in").send(message(3))
    weir.delete("Listener", "in")
    wait_equal(lambda: (weir.destination("in")["subscriptions"], weir.depth("in")), (0, 0))


def test_subscription_counts_as_retained_only_while_no_listener_reads_it(start, endpoint):
    def retained():
        return [(it["address"], it["clientId"], it["messages"]) for it in weir.status()["retainedSubscriptions"]]

    client_id = "weir-listener:default/in"
    weir = start(topic("in"), topic("other"), listener(endpoint))
    wait_state(weir, "Running")
    weir.apply(listener(endpoint, started=False))
    wait_state(weir, "Stopped")
    with weir.connect(container="application") as client:
        client.receiver("in", subscription="all")
        client.sender("in").send_all(messages(2))
    assert retained() == []

    weir.delete("Listener", "in")
    weir.crash_and_restart()
    assert retained() == [("in", client_id, 2)]
    assert weir.metric("weir_retained_subscription_messages", destination="in", client=client_id) == 2
    weir.apply(listener(endpoint))
    wait_equal(lambda: (status(weir)["delivered"], retained()), (2, []))
    weir.apply(listener(endpoint, source={"address": "other"}))
    wait_equal(retained, [("in", client_id, 0)])


def test_crash_while_a_deleted_listener_drains_still_destroys_its_subscription(start, endpoint):
    endpoint.let_pass(0)
    settings = {"headersSecretRef": {"name": "headers"}}
    destroying = listener(endpoint, settings=settings, deletionPolicy="Delete")
    weir = start(topic("in"), secret("headers", {"Authorization": "Bearer a"}), destroying)
    wait_state(weir, "Running")
    weir.connect().sender("in").send_all(messages(3))
    endpoint.wait_for(1)
    weir.delete("Listener", "in")
    assert weir.destination("in")["subscriptions"] == 1
    weir.crash_and_restart()
    wait_equal(lambda: (weir.destination("in")["subscriptions"], weir.depth("in")), (0, 0))
    assert (weir.status()["listeners"], len(endpoint.requests)) == ([], 1)

    # The destruction is over, so no later start repeats it on a namesake's subscription.
    weir.apply(listener(endpoint))
    wait_state(weir, "Running")
    weir.delete("Listener", "in")
    weir.crash_and_restart()
    assert stays(lambda: weir.destination("in")["subscriptions"] == 1)


def test_editing_the_selector_keeps_a_topics_backlog(start, endpoint):
    weir = start(topic("in"), listener(endpoint, selector="seq < 2"))
    wait_state(weir, "Running")
    endpoint.stop()
    sender = weir.connect().sender("in")
    sender.send_all(messages(3))
    wait_state(weir, "BackingOff")
    weir.apply(listener(endpoint, selector="seq > 3"))
    endpoint.start()
    endpoint.wait_for(2)
    wait_equal(lambda: weir.depth("in"), 0)
    sender.send_all(messages(2, first=3))
    wait_equal(endpoint.seqs, [0, 1, 4])


def test_stop_lets_deliveries_end_and_starts_no_more(start, endpoint):
    endpoint.let_pass(0)
    weir = start(queue("in"), listener(endpoint, maxSessions=3))
    weir.connect().sender("in").send_all(messages(10))
    endpoint.wait_for(3)
    weir.apply(listener(endpoint, maxSessions=3, started=False))
    wait_state(weir, "Draining")
    endpoint.let_pass(None)
    wait_state(weir, "Stopped")
    wait_equal(lambda: weir.depth("in"), 7)
    assert stays(lambda: len(endpoint.requests) == 3)

    weir.apply(listener(endpoint, maxSessions=3))
    wait_equal(lambda: weir.depth("in"), 0)
    assert sorted(endpoint.seqs()) == list(range(10))


def test_stopping_broker_lets_deliveries_end(start, endpoint):
    endpoint.let_pass(0)
    weir = start(queue("in"), listener(endpoint))
    weir.connect().sender("in").send(message(0))
    endpoint.wait_for(1)
    os.kill(weir.pid, signal.SIGTERM)
    assert stays(lambda: weir.running)
    endpoint.let_pass(None)
    wait_until(lambda: not weir.running, "the broker to stop")
    weir.start()
    assert (weir.depth("in"), len(endpoint.requests)) == (0, 1)


def test_listener_waits_for_its_source_and_follows_edits(start, serve):
    first, second = serve(), serve()
    weir = start(listener(first))
    wait_state(weir, "Waiting", "SourceNotFound")
    weir.apply(queue("in"))
    weir.connect().sender("in").send(message(0))
    wait_equal(lambda: status(weir)["delivered"], 1)
    weir.delete("Queue", "in")
    wait_state(weir, "Waiting", "SourceNotFound")
    weir.apply(queue("in"))
    wait_state(weir, "Running")
    weir.apply(listener(second))
    weir.connect().sender("in").send(message(1))
    wait_equal(lambda: (first.seqs(), second.seqs()), ([0], [1]))


def test_tenants_listener_does_not_reach_a_queue_that_another_namespace_declares_later(start, endpoint):
    weir = start(broker(allowedNamespaces=["team"]), listener(endpoint, "team/in", source={"address": "in"}))
    wait_state(weir, "Waiting", "SourceNotFound")
    weir.apply(queue("in"))
    weir.connect().sender("in").send(message(0))
    assert stays(lambda: not endpoint.requests, 1.5)
