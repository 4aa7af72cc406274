"""A target that is full, missing or refusing."""

import pytest
from bridging import QUALITIES, at, bridge, events, status, take_all, wait_state

from harness import message, messages, queue, seqs, topic, wait_equal, wait_until

# One redelivery, were the bridge to use it up, would move the message away.
STRICT = {"redelivery": {"limit": 0}, "errorDestination": "failed"}


@pytest.fixture(params=[f"{quality}-{where}" for quality in QUALITIES for where in ("local", "remote")])
def pair(start, request):
    """`pair(**spec)` gives the source and the target of a bridge whose target queue has that spec."""
    quality, where = request.param.split("-")

    def make(**spec):
        source = start(queue("in", **STRICT), queue("failed"), queue("out", **spec))
        target = source if where == "local" else start(queue("out", **spec))
        source.apply(bridge("in", "out" if where == "local" else at(target, "out"), qualityOfService=quality))
        return source, target

    return make


def test_full_target_leaves_messages_at_the_source_until_it_has_room(pair):
    source, target = pair(messages={"maximum": 10})
    source.connect().sender("in").send_all(messages(200))
    wait_equal(lambda: (source.depth("in"), target.depth("out")), (190, 10))
    wait_state(source, "Retrying", "TargetFull")
    assert "messages.maximum" in status(source)["message"]
    assert status(source)["lag"] == 190
    assert {item["deliveryCount"] for item in source.list_messages("in")} == {0}

    assert seqs(target.connect().receiver("out").take(200)) == list(range(200))
    wait_state(source, "Running")
    assert source.depth("failed") == 0
    assert len(events(source, "TargetFull")) == 1


def test_small_message_does_not_pass_a_large_one_that_waits_for_room(pair):
    source, target = pair(bytes={"maximum": 1000})
    sizes = [600, 600, 1, 1, 600, 1]
    source.connect().sender("in").send_all(message(seq, bytes(size)) for seq, size in enumerate(sizes))
    wait_state(source, "Retrying", "TargetFull")
    wait_equal(lambda: target.depth("out"), 1)
    assert seqs(target.connect().receiver("out").take(6)) == list(range(6))


def test_message_that_can_never_be_taken_follows_the_sources_error_rules(pair):
    source, target = pair(maximumMessageSize=100)
    sizes = [1, 500, 1, 1, 5 << 20, 500, 1]
    source.connect().sender("in").send_all(message(seq, bytes(size)) for seq, size in enumerate(sizes))
    assert seqs(target.connect().receiver("out").take(4)) == [0, 2, 3, 6]
    failed = source.connect().receiver("failed").take(3)
    assert seqs(failed) == [1, 4, 5]
    assert failed[0].message.properties["weir_redirect_reason"] == "Rejected"
    assert "maximumMessageSize" in events(source, "MessageRejected")[0]["message"]


def test_target_that_is_deleted_paused_or_closed_to_all_costs_nothing(pair):
    source, target = pair()
    wait_state(source, "Running")
    target.delete("Queue", "out")
    source.connect().sender("in").send_all(messages(20))
    wait_state(source, "Retrying", "TargetNotFound")
    target.apply(queue("out", paused={"production": True}))
    wait_state(source, "Retrying", "TargetRefusing")
    target.apply(queue("out", bytes={"maximum": 0}))
    wait_state(source, "Retrying", "TargetFull")
    assert source.depth("in") == 20

    target.apply(queue("out"))
    assert seqs(target.connect().receiver("out").take(20)) == list(range(20))
    assert source.depth("failed") == 0


def test_bridge_obeys_the_targets_flow_control(pair):
    source, target = pair(messages={"thresholdHigh": 10, "thresholdLow": 5})
    source.connect().sender("in").send_all(messages(600))
    wait_until(lambda: target.destination("out")["armed"]["messages"], "the threshold to arm")
    assert seqs(target.connect().receiver("out").take(600)) == list(range(600))


@pytest.mark.parametrize("quality", ["DuplicateOkay", "AtMostOnce"])
def test_subscription_that_is_not_durable_outlasts_a_full_or_absent_target(start, quality):
    target = start(queue("out", messages={"maximum": 5}))
    source = start(topic("in"), bridge("in", at(target, "out"), durabilityEnabled=False, qualityOfService=quality))
    wait_state(source, "Running")
    source.connect().sender("in").send_all(messages(30))
    wait_equal(lambda: source.depth("in"), 25)
    wait_state(source, "Retrying", "TargetFull")
    target.stop()
    wait_state(source, "Retrying", "TargetUnreachable")
    target.start()
    assert seqs(target.connect().receiver("out").take(30)) == list(range(30))


def test_messages_behind_a_full_target_are_free_for_other_consumers(start):
    target = start(queue("out", messages={"maximum": 0}))
    source = start(queue("in"), bridge("in", at(target, "out")))
    source.connect().sender("in").send_all(messages(50))
    wait_state(source, "Retrying", "TargetFull")
    assert sorted(seqs(source.connect().receiver("in").take(50))) == list(range(50))
    wait_state(source, "Running")
    assert take_all(target, "out") == []
