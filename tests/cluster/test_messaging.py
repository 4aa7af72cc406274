"""The main path: apply resources, connect through the Service, and see edits take effect."""

import pytest
from rig import ROOT, CommandError

from harness import AmqpError, message, messages, seqs, stays, wait_until


def test_examples_become_ready_and_messages_cross_their_bridge(site):
    site.kubectl("apply", "-f", ROOT / "examples")
    site.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "--all", "wb,wq,wt,wmq,wu,wbr")
    client = site.connect()
    client.sender("orders").send_all(message(seq, properties={"urgent": seq % 2 == 0}) for seq in range(10))
    assert seqs(client.receiver("orders-urgent").take(5)) == [0, 2, 4, 6, 8]

    site.wait_status("Queue", "orders", depth=5, pending=0, consumers=1)
    site.wait_status("MessageQuota", "shop", messages=5)
    site.wait_status("Bridge", "urgent", state="Running", forwarded=5)

    def row(name):
        return site.kubectl("get", name, "--no-headers").split()[1:-1]

    assert row("wq/orders") == ["True", "Confirmed", "5", "0", "1", "main"]
    assert row("wmq/shop")[:4] == ["True", "Confirmed", "5", "1000000"]
    assert row("wbr/urgent")[:5] == ["True", "Confirmed", "Running", "ExactlyOnce", "5"]
    assert "Rising above this" in site.kubectl("explain", "wq.spec.bytes.thresholdHigh")


def test_raising_a_full_quota_takes_effect_on_the_open_connection(shared):
    quota = shared.manifest("MessageQuota", "small", messagesMaximum=2)
    shared.deploy(quota, shared.manifest("Queue", "limited", quotaRef={"name": "small"}))
    process = shared.process()
    sender = shared.connect().sender("limited")
    sender.send_all(messages(2))
    assert sender.refusal(message(2)).condition == "amqp:resource-limit-exceeded"
    shared.patch("MessageQuota", "small", messagesMaximum=3)
    shared.wait_ready("MessageQuota", "small")
    sender.send(message(2))
    assert shared.process() == process


def test_wrong_password_missing_permission_and_unknown_address_each_get_their_error(shared):
    shared.deploy(shared.user("sender", allow=("Send",)))
    client = shared.connect("sender")
    for attempt, condition in [
        (lambda: shared.connect("sender", password="wrong"), "amqp:unauthorized-access"),
        (lambda: client.receiver("orders"), "amqp:unauthorized-access"),
        (lambda: client.sender("nowhere"), "amqp:not-found"),
    ]:
        with pytest.raises(AmqpError) as refusal:
            attempt()
        assert refusal.value.condition == condition


def test_template_shows_in_status_and_thresholds_make_events(shared):
    template = shared.manifest("DestinationTemplate", "alarmed", messages={"thresholdHigh": 3, "thresholdLow": 1})
    shared.deploy(
        template, shared.manifest("Queue", "watched", templateRef={"name": "alarmed"}, messages={"maximum": 9})
    )
    limits = {"maximum": 9, "thresholdHigh": 3, "thresholdLow": 1, "pagingEnabled": False}
    assert shared.status("Queue", "watched")["effective"]["messages"] == limits

    client = shared.connect()
    client.sender("watched").send_all(messages(4))
    shared.wait_status("Queue", "watched", armed=True)
    client.receiver("watched").take(4)
    shared.wait_status("Queue", "watched", armed=False)
    wait_until(lambda: len(shared.events("Queue", "watched")) == 2, "two Events")
    assert sorted(shared.events("Queue", "watched")) == ["ThresholdArmed", "ThresholdDisarmed"]

    # A breach that appears only with the template's values is the operator's to find.
    shared.patch("DestinationTemplate", "alarmed", messages={"thresholdHigh": 10})
    assert "thresholdHigh: 10 must not be above maximum" in shared.wait_reason("Queue", "watched", "InvalidThresholds")
    assert shared.status("Queue", "watched")["effective"]["messages"] == limits


def test_patching_started_stops_and_resumes_a_bridge(shared):
    bridge = shared.manifest("Bridge", "gate", source={"address": "before"}, target={"address": "after"})
    shared.deploy(shared.manifest("Queue", "before"), shared.manifest("Queue", "after"), bridge)
    client = shared.connect()
    sender, receiver = client.sender("before"), client.receiver("after", credit=10)
    sender.send(message(0))
    assert seqs(receiver.take(1)) == [0]

    shared.patch("Bridge", "gate", started=False)
    shared.wait_status("Bridge", "gate", state="Stopped")
    sender.send_all(messages(3, first=1))
    shared.wait_status("Queue", "before", depth=3)
    assert stays(lambda: not receiver.poll())

    shared.patch("Bridge", "gate", started=True)
    assert seqs(receiver.take(3)) == [1, 2, 3]
    shared.wait_status("Bridge", "gate", state="Running")


def test_api_server_refuses_what_is_wrong_inside_one_resource(shared):
    limits = {"maximum": "1Ki", "thresholdHigh": 1025, "thresholdLow": 1}
    for manifest, cause in [
        (shared.manifest("Queue", "bad", bytes=limits), "thresholdHigh must not be above maximum"),
        (
            shared.manifest("Topic", "bad", messages={"thresholdHigh": 1, "thresholdLow": 1}),
            "thresholdLow must be below",
        ),
        (shared.manifest("Queue", "bad", bytes={"maximum": "100m"}), "whole number of bytes"),
        (shared.manifest("Queue", "bad", redelivery={"delay": "5"}), "must be a duration"),
        (shared.manifest("Queue", "bad", maximumMesageSize=1), "unknown field"),
        (shared.manifest("Queue", "bad", addressPattern="a.>.b"), "addressPattern"),
        (shared.manifest("Topic", "bad", addressPattern="a.*", aliases=["b"]), "aliases cannot be set together"),
        (shared.manifest("Queue", "bad", onDemand={"maximum": 5}), "onDemand needs addressPattern"),
        (shared.manifest("Topic", "bad", exclusive=True), "unknown field"),
        (shared.manifest("Queue", "orders", addressPattern="a.*"), "addressPattern is immutable"),
        (shared.manifest("Queue", "orders", address="other"), "address is immutable"),
        (shared.manifest("Queue", "orders", brokerRef={"name": "other"}), "brokerRef is immutable"),
        (shared.manifest("Broker", "main", storage={"className": "other"}), "className is immutable"),
        (shared.manifest("Broker", "bad", replicas=2), "must be 1, 3 or 5"),
        (shared.manifest("Broker", "a.b"), "must start with a letter"),
    ]:
        with pytest.raises(CommandError, match=cause):
            shared.apply(manifest)
    edges = {"maximum": 2**63 - 1, "thresholdHigh": "7Ei", "thresholdLow": "1.5Gi"}
    shared.deploy(shared.manifest("Queue", "vast", bytes=edges))
    assert shared.status("Queue", "vast")["effective"]["bytes"]["maximum"] == 2**63 - 1


def test_patterns_copies_and_aliases_take_effect_and_a_clash_or_a_cycle_says_why(shared):
    replies = shared.manifest("Queue", "replies", addressPattern="reply.*", onDemand={"maximum": 3})
    audit = shared.manifest("Queue", "audit", aliases=["jms/Audit"], copyFrom=[{"address": "reply.*"}])
    shared.deploy(replies, audit)
    client = shared.connect()
    client.sender("reply.a").send(message(1))
    assert client.receiver("jms/Audit").receive().seq == 1
    shared.wait_status("Queue", "replies", depth=1, onDemand=1)

    shared.apply(shared.manifest("Queue", "rival", aliases=["jms/Audit"]))
    assert "audit" in shared.wait_reason("Queue", "rival", "AliasConflict")
    shared.apply(shared.manifest("Queue", "mirror", copyFrom=[{"address": "mirror"}]))
    assert "copies from itself" in shared.wait_reason("Queue", "mirror", "CopyCycle")
    assert "one consumer" in " ".join(shared.kubectl("explain", "wq.spec.exclusive").split())


def test_faulty_resource_says_what_to_fix_keeps_its_last_good_values_and_blocks_no_other(shared):
    shared.deploy(shared.manifest("Queue", "kept", messages={"maximum": 1}))
    shared.apply(
        shared.manifest("Queue", "kept", messages={"maximum": 5}, quotaRef={"name": "later"}),
        shared.manifest("Queue", "a-rival", address="kept"),
        shared.manifest("Queue", "stray", brokerRef={"name": "none"}),
    )
    assert 'spec.quotaRef: there is no MessageQuota "later"' in shared.wait_reason("Queue", "kept", "QuotaNotFound")
    assert f"{shared.name}/kept" in shared.wait_reason("Queue", "a-rival", "AddressClaimed")
    shared.wait_reason("Queue", "stray", "BrokerNotFound")
    shared.deploy(shared.manifest("Queue", "bystander"))
    sender = shared.connect().sender("kept")
    sender.send(message(0))
    assert sender.refusal(message(1)).info["limit"] == "messages.maximum"
    wait_until(lambda: shared.events("Queue", "kept") == ["QuotaNotFound"], "one Event")

    shared.deploy(shared.manifest("MessageQuota", "later"))
    shared.wait_ready("Queue", "kept")
    sender.send(message(1))
