"""Starting, stopping, editing and deleting a bridge."""

import time

import pytest
from bridging import QUALITIES, at, bridge, command, events, status, take_all, wait_state

from harness import broker, messages, queue, seqs, stays, topic, wait_equal, wait_until


def subscriptions(weir):
    return weir.destination("in")["subscriptions"]


@pytest.mark.parametrize("quality", QUALITIES)
def test_stopping_in_mid_transfer_loses_repeats_and_holds_nothing(start, relay, quality):
    target = start(queue("out"))
    line = relay(target.port, budget=100_000)
    ends = "in", at(target, "out", url=line.url)
    source = start(queue("in"), bridge(*ends, qualityOfService=quality))
    source.connect().sender("in").send_all(messages(5000))
    wait_until(lambda: line.starved, "the transfer to be under way")
    source.apply(bridge(*ends, qualityOfService=quality, started=False))
    line.allow(None)
    wait_state(source, "Stopped")
    left = source.depth("in")
    assert left > 0
    assert left + target.depth("out") == 5000
    assert source.destination("in")["states"]["visible"] == left == status(source)["lag"]
    assert stays(lambda: source.depth("in") == left)

    source.apply(bridge(*ends, qualityOfService=quality))
    assert seqs(target.connect().receiver("out").take(5000)) == list(range(5000))
    wait_equal(lambda: status(source)["forwarded"], 5000)
    assert len(events(source, "Stopped")) == 1


@pytest.mark.parametrize(("durable", "expected"), [(True, [0, 1, 2, 3]), (False, [2, 3])])
def test_only_a_durable_subscription_keeps_what_a_stopped_bridge_missed(start, durable, expected):
    spec = {"durabilityEnabled": durable, "qualityOfService": "DuplicateOkay"}
    weir = start(topic("in"), queue("out"), bridge("in", "out", **spec))
    wait_state(weir, "Running")
    weir.apply(bridge("in", "out", started=False, **spec))
    wait_state(weir, "Stopped")
    weir.connect().sender("in").send_all(messages(2))
    weir.crash_and_restart()
    weir.apply(bridge("in", "out", **spec))
    wait_state(weir, "Running")
    weir.connect().sender("in").send_all(messages(2, first=2))
    assert seqs(weir.connect().receiver("out").take(len(expected))) == expected


def test_durability_is_ignored_for_a_queue(start):
    weir = start(queue("in"), queue("out"), bridge("in", "out", durabilityEnabled=False))
    wait_state(weir, "Running")
    assert status(weir)["effectiveQualityOfService"] == "ExactlyOnce"


def test_topic_keeps_messages_for_a_bridge_that_has_never_reached_its_target(start):
    target = start(queue("out"))
    target.stop()
    source = start(topic("in"), bridge("in", at(target, "out")))
    wait_equal(lambda: subscriptions(source), 1)
    source.connect().sender("in").send_all(messages(3))
    assert status(source)["lag"] == 3
    target.start()
    assert seqs(target.connect().receiver("out").take(3)) == [0, 1, 2]


def test_exactly_once_from_a_topic_needs_durability_or_leave_to_degrade(start):
    weir = start(topic("in"), queue("out"), bridge("in", "out", durabilityEnabled=False))
    wait_state(weir, "Refused", "QualityUnavailable")
    assert "durabilityEnabled" in status(weir)["message"]
    assert status(weir)["effectiveQualityOfService"] is None
    assert subscriptions(weir) == 0

    weir.apply(bridge("in", "out", durabilityEnabled=False, qosDegradationAllowed=True))
    wait_state(weir, "Running", "QualityDegraded")
    assert status(weir)["effectiveQualityOfService"] == "DuplicateOkay"
    assert weir.metric("weir_bridge_degraded", bridge="link") == 1
    wait_until(lambda: "running as DuplicateOkay" in weir.log(), "the log line")


@pytest.fixture(params=["local", "remote"])
def subscriber(start, request):
    """The broker of a topic, the broker of a bridge from it, and that bridge's source."""
    source = start(topic("in"), queue("out"))
    if request.param == "local":
        return source, source, "in"
    return source, start(queue("out")), at(source, "in", kind="Topic")


def test_deleted_bridge_keeps_its_subscription_and_goes_on_when_applied_again(subscriber):
    source, host, end = subscriber
    host.apply(bridge(end, "out"))
    wait_state(host, "Running")
    sender = source.connect().sender("in")
    sender.send_all(messages(2))
    wait_equal(lambda: host.depth("out"), 2)
    host.delete("Bridge", "link")
    wait_equal(lambda: source.destination("in")["consumers"], 0)
    assert host.status()["bridges"] == []
    sender.send_all(messages(2, first=2))
    assert stays(lambda: source.depth("in") == 2)
    host.apply(bridge(end, "out"))
    assert seqs(host.connect().receiver("out").take(4)) == [0, 1, 2, 3]


@pytest.mark.parametrize("change", ["deleted", "given a source of that name elsewhere"])
def test_subscription_that_a_bridge_has_left_is_listed_as_retained(start, change):
    weir = start(topic("in"), queue("out"), bridge("in", "out"))
    wait_state(weir, "Running")
    assert "weir-bridge:" not in command(weir, "retained")
    if change == "deleted":
        weir.delete("Bridge", "link")
    else:
        weir.apply(bridge(at(start(topic("in")), "in", kind="Topic"), "out"))
    wait_equal(lambda: weir.destination("in")["consumers"], 0)
    weir.connect().sender("in").send_all(messages(3))
    weir.crash_and_restart()
    client = f"weir-bridge:default/link@{weir.get('/v1/revision')['storeId']}"
    assert weir.metric("weir_retained_subscription_messages", destination="in", client=client) == 3
    assert client in command(weir, "retained")

    weir.apply(bridge("in", "out"))
    assert seqs(weir.connect().receiver("out").take(3)) == [0, 1, 2]
    assert weir.metrics().values("weir_retained_subscription_messages") == []


def test_deletion_policy_delete_destroys_the_subscription_through_a_crash(start, relay):
    source = start(topic("in"))
    line = relay(source.port)
    host = start(queue("out"), bridge(at(source, "in", kind="Topic", url=line.url), "out", deletionPolicy="Delete"))
    wait_state(host, "Running")
    line.allow(0)
    host.delete("Bridge", "link")
    host.kill()
    line.cut()
    line.allow(None)
    assert subscriptions(source) == 1
    host.start()
    wait_equal(lambda: subscriptions(source), 0)
    assert host.status()["bridges"] == []


def test_deletion_policy_delete_destroys_the_subscription(subscriber):
    source, host, end = subscriber
    host.apply(bridge(end, "out", deletionPolicy="Delete"))
    wait_state(host, "Running")
    sender = source.connect().sender("in")
    sender.send_all(messages(2))
    wait_equal(lambda: host.depth("out"), 2)
    host.apply(bridge(end, "out", deletionPolicy="Delete", started=False))
    wait_state(host, "Stopped")
    sender.send_all(messages(2, first=2))
    host.delete("Bridge", "link")
    wait_equal(lambda: (subscriptions(source), source.depth("in")), (0, 0))

    host.apply(bridge(end, "out"))
    wait_state(host, "Running")
    sender.send_all(messages(2, first=4))
    assert seqs(host.connect().receiver("out").take(4)) == [0, 1, 4, 5]


def test_deletion_policy_delete_destroys_the_subscription_of_a_topic_that_was_deleted_first(start):
    weir = start(topic("in"), queue("out"), bridge("in", "out", deletionPolicy="Delete"))
    wait_state(weir, "Running")
    weir.delete("Topic", "in")
    wait_state(weir, "Retrying")
    assert subscriptions(weir) == 1
    weir.delete("Bridge", "link")
    weir.apply(topic("in"))
    wait_equal(lambda: subscriptions(weir), 0)


def test_editing_the_selector_keeps_the_backlog_even_while_the_target_is_away(start, subscriber):
    source, host, end = subscriber
    target = start(queue("out"))
    host.apply(bridge(end, at(target, "out"), selector="seq < 2"))
    wait_state(host, "Running")
    target.stop()
    wait_state(host, "Retrying")
    sender = source.connect().sender("in")
    sender.send_all(messages(3))
    warnings = len(events(host, "TargetUnreachable"))
    host.apply(bridge(end, at(target, "out"), selector="seq > 3"))
    wait_until(lambda: len(events(host, "TargetUnreachable")) > warnings, "the edited bridge to try")
    target.start()
    wait_state(host, "Running")
    sender.send_all(messages(2, first=3))
    assert seqs(target.connect().receiver("out").take(3)) == [0, 1, 4]


def test_editing_the_source_keeps_the_old_subscription_and_says_so(start):
    weir = start(topic("in"), queue("other"), queue("out"), bridge("in", "out"))
    wait_state(weir, "Running")
    weir.apply(bridge("other", "out"))
    weir.connect().sender("other").send_all(messages(2))
    assert seqs(weir.connect().receiver("out").take(2)) == [0, 1]
    assert subscriptions(weir) == 1
    assert len(events(weir, "SubscriptionLeft")) == 1


@pytest.fixture(params=["source", "a third broker"])
def doubt(start, relay, request):
    """Five messages have reached a target that is now down, and its bridge has not heard so."""
    source, target = start(queue("in")), start(queue("out"), queue("other"))
    host = source if request.param == "source" else start()
    line = relay(target.port)
    ends = "in" if host is source else at(source, "in"), at(target, "out", url=line.url)
    host.apply(bridge(*ends, reconnect={"minimum": "1h", "maximum": "1h"}))
    wait_state(host, "Running")
    line.lose_replies()
    source.connect().sender("in").send_all(messages(5))
    wait_equal(lambda: target.depth("out"), 5)
    target.stop()
    line.cut()
    wait_state(host, "Retrying", "TargetUnreachable")
    return source, target, host, ends


def test_messages_in_doubt_stay_reserved_for_a_deleted_bridges_return(doubt):
    source, target, host, ends = doubt
    source.crash_and_restart()
    host.delete("Bridge", "link")
    wait_until(lambda: events(host, "MessagesInDoubt"), "a warning")
    assert (take_all(source, "in"), source.depth("in")) == ([], 5)
    target.start()
    host.apply(bridge(*ends))
    wait_equal(lambda: source.depth("in"), 0)
    assert take_all(target, "out") == list(range(5))


def test_destroying_a_bridge_frees_its_messages_in_doubt(doubt):
    source, _, host, ends = doubt
    host.apply(bridge(*ends, deletionPolicy="Delete"), queue("unrelated"))
    host.delete("Bridge", "link")
    assert seqs(source.connect().receiver("in").take(5)) == list(range(5))
    assert "freed" in events(host, "MessagesInDoubt")[0]["message"]


def test_doubt_is_resolved_with_the_old_target_before_an_edit(doubt):
    source, target, host, ends = doubt
    target.start()
    host.apply(bridge(ends[0], at(target, "other")))
    wait_equal(lambda: source.depth("in"), 0)
    assert (target.depth("out"), target.depth("other")) == (5, 0)


@pytest.mark.parametrize("edit", ["target", "quality"])
def test_messages_in_doubt_stay_reserved_through_an_edit_until_it_is_undone(start, doubt, edit):
    source, target, host, ends = doubt
    if edit == "target":
        taker = start(queue("out"))
        host.apply(bridge(ends[0], at(taker, "out")))
    else:
        host.apply(bridge(*ends, qualityOfService="DuplicateOkay"))
    wait_until(lambda: events(host, "MessagesInDoubt"), "a warning")
    target.start()
    source.connect().sender("in").send_all(messages(1, first=5))
    wait_equal(lambda: status(host)["forwarded"] > 0 and source.depth("in"), 5)
    assert take_all(source, "in") == []
    if edit == "target":
        assert take_all(taker, "out") == [5]

    host.apply(bridge(*ends))
    wait_equal(lambda: source.depth("in"), 0)
    assert take_all(target, "out") == list(range(5 if edit == "target" else 6))


def test_destroying_a_bridge_frees_what_it_has_in_doubt_toward_an_earlier_target(doubt):
    source, _, host, ends = doubt
    host.apply(queue("near"), bridge(ends[0], "near", deletionPolicy="Delete", qualityOfService="DuplicateOkay"))
    wait_state(host, "Running")
    assert take_all(source, "in") == []
    host.delete("Bridge", "link")
    assert seqs(source.connect().receiver("in").take(5)) == list(range(5))


def test_messages_in_doubt_toward_a_lost_store_are_reported_and_wait_for_a_retry(doubt):
    source, target, host, _ = doubt
    target.data = target.folder / "empty"
    target.start()
    host.crash_and_restart()
    (event,) = wait_until(lambda: events(host, "MessagesInDoubt"), "a warning")
    assert event["message"].startswith("5 messages")
    assert (source.depth("in"), target.depth("out")) == (5, 0)
    command(source, "retry", "in")
    assert seqs(target.connect().receiver("out").take(5)) == list(range(5))


def test_target_with_a_new_store_gets_all_that_follows(start):
    target = start(queue("out"))
    source = start(queue("in"), bridge("in", at(target, "out")))
    sender = source.connect().sender("in")
    sender.send_all(messages(3))
    wait_equal(lambda: source.depth("in"), 0)
    target.kill()
    target.data = target.folder / "empty"
    target.start()
    sender.send_all(messages(3, first=3))
    assert seqs(target.connect().receiver("out").take(3)) == [3, 4, 5]


def test_bridges_of_one_name_at_two_sites_do_not_meet(start):
    hub = start(topic("in"))
    sites = [start(queue("out"), bridge(at(hub, "in", kind="Topic"), "out")) for _ in range(2)]
    wait_equal(lambda: hub.destination("in")["consumers"], 2)
    hub.connect().sender("in").send_all(messages(3))
    assert [seqs(site.connect().receiver("out").take(3)) for site in sites] == [[0, 1, 2]] * 2


def test_bridge_to_its_own_source_by_another_name_is_refused(start):
    weir = start(queue("in"))
    weir.connect().sender("in").send_all(messages(1))
    weir.apply(bridge("in", at(weir, "in")))
    wait_state(weir, "Refused", "SelfBridge")
    assert weir.destination("in")["delivered"] == 0


def test_waits_between_attempts_grow_to_their_maximum(start, relay):
    target = start(queue("other"))
    line = relay(target.port)
    reconnect = {"minimum": "200ms", "increase": "400ms", "maximum": "1s"}
    source = start(queue("in"))
    began = time.monotonic()
    source.apply(bridge("in", at(target, "out", url=line.url), reconnect=reconnect))
    wait_until(lambda: line.connections >= 5, "five attempts")
    assert time.monotonic() - began >= 0.2 + 0.6 + 1 + 1


def test_bridge_starts_as_soon_as_its_queue_is_declared(start):
    weir = start(queue("out"), bridge("in", "out", reconnect={"minimum": "1h", "maximum": "1h"}))
    wait_state(weir, "Retrying", "SourceNotFound")
    weir.apply(queue("in"))
    wait_state(weir, "Running")


def test_tenants_bridge_does_not_reach_a_queue_that_another_namespace_declares_later(start):
    weir = start(broker(allowedNamespaces=["team"]), queue("team/out"), bridge("in", "out", "team/link"))
    wait_state(weir, "Retrying", "SourceNotFound")
    weir.apply(queue("in"))
    weir.connect().sender("in").send_all(messages(1))
    assert stays(lambda: weir.depth("out") == 0, 1)
    assert status(weir)["lag"] == 0
