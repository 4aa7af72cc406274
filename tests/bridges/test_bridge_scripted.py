"""Bridges to and from a scripted broker: what Service Bus and RabbitMQ 4.3 do, and what needs exact timing."""

import pytest
from bridging import at, bridge, events, identified, status, wait_state
from scripted import RELEASED

from broker.wire import ACCEPTED
from harness import Authority, idle, message, messages, queue, secret, seqs, stays, wait_equal, wait_until

SERVICE_BUS_HOST = "weir-test.servicebus.windows.net"
BY_MESSAGE_ID = {"targetDuplicateDetection": {"property": "JMSMessageID", "window": 1000}}
# A bridge gives a message back when its lock has 5 s left.
LOCK_MARGIN_S = 5


def outcomes(name, count):
    return [(seq, name) for seq in range(count)]


@pytest.fixture
def service_bus(scripted, tmp_path):
    """The broker, the end that names it, and the Secret for that end. Only its certificate has the host's name."""
    authority = Authority(tmp_path / "authority")
    peer = scripted(certificate=authority.issue(host=SERVICE_BUS_HOST))
    end = at(peer, "orders", tls={"secretName": "trust", "serverName": SERVICE_BUS_HOST})
    return peer, end, secret("trust", {"ca.crt": authority.file.read_text()})


def test_service_bus_gives_exactly_once_only_by_message_id(start, service_bus):
    _, end, trust = service_bus
    weir = start(queue("in"), trust, bridge("in", end, targetDuplicateDetection={"property": "mark", "window": 1000}))
    wait_state(weir, "Refused", "QualityUnavailable")
    assert "must be JMSMessageID" in status(weir)["message"]
    weir.apply(bridge("in", end, **BY_MESSAGE_ID))
    wait_state(weir, "Running")
    assert status(weir)["effectiveQualityOfService"] == "ExactlyOnce"
    assert "time window" in status(weir)["message"]


@pytest.mark.parametrize(
    "spec",
    [BY_MESSAGE_ID, {"qualityOfService": "DuplicateOkay", "preserveMessageProperties": False}],
    ids=["marked", "sent as new"],
)
def test_message_has_an_id_of_its_own_that_a_resend_keeps(start, service_bus, spec):
    peer, end, trust = service_bus
    peer.answer = None
    weir = start(queue("in"), trust, bridge("in", end, **spec))
    weir.connect().sender("in").send_all(messages(3, id="same"))
    wait_equal(peer.seqs, [0, 1, 2])
    peer.answer = ACCEPTED
    weir.crash_and_restart()
    wait_equal(peer.seqs, [0, 1, 2] * 2)
    ids = [item.id for item in peer.arrived]
    assert ids[:3] == ids[3:]
    assert len(set(ids)) == 3
    assert peer.arrived[0].properties == {"seq": 0}


def test_halt_for_a_refused_message_outlasts_a_restart_and_ends_with_an_edit(start, scripted):
    peer = scripted()
    peer.offer([message(0, bytes(500), id="large")])
    link = bridge(at(peer, "in"), "out", qualityOfService="DuplicateOkay")
    weir = start(queue("out", maximumMessageSize=100), link)
    wait_state(weir, "Refused", "MessageRefused")
    wait_equal(lambda: (peer.outcomes, peer.connections), ([(0, "released")], []))
    weir.crash_and_restart()
    wait_state(weir, "Refused", "MessageRefused")
    assert "large" in status(weir)["message"]
    assert stays(lambda: len(peer.outcomes) == 1 and not peer.connections)

    weir.apply(queue("roomy"), bridge(at(peer, "in"), "roomy", qualityOfService="DuplicateOkay"))
    assert weir.connect().receiver("roomy").receive().seq == 0


def test_bridge_drops_what_does_not_match_from_a_topic_that_applies_no_selector(start, scripted):
    peer = scripted()
    peer.offer(identified(4))
    link = bridge(at(peer, "in", kind="Topic"), "out", selector="seq = 1 OR seq = 3", qualityOfService="DuplicateOkay")
    weir = start(queue("out"), link)
    assert seqs(weir.connect().receiver("out").take(2)) == [1, 3]
    wait_equal(lambda: sorted(peer.outcomes), outcomes("accepted", 4))


def test_bridge_goes_on_after_the_source_has_timed_it_out(start, scripted):
    source, target = scripted("RabbitMQ"), scripted()
    source.offer(identified(3))
    target.room = 1
    weir = start(bridge(at(source, "in"), at(target, "out"), qualityOfService="DuplicateOkay"))
    wait_equal(source.held, [1, 2])
    source.time_out()
    wait_equal(lambda: source.outcomes, [(0, "accepted"), (1, "released"), (2, "released")])
    assert "not acknowledged in time" in events(weir, "SourceRefusing")[0]["message"]
    target.room = 10
    wait_equal(target.seqs, [0, 1, 2])
    wait_state(weir, "Running")


def test_time_out_of_the_source_makes_at_most_once_repeat_nothing(start, scripted):
    source, target = scripted("RabbitMQ"), scripted()
    source.offer(identified(2))
    target.answer = None
    weir = start(bridge(at(source, "in"), at(target, "out"), qualityOfService="AtMostOnce"))
    wait_equal(lambda: (target.seqs(), source.held()), ([0], [1]))
    target.answer = ACCEPTED
    source.time_out()
    wait_equal(lambda: target.seqs()[-1], 1)
    assert target.seqs() == [0, 1]
    assert len(events(weir, "MessagesLost")) == 1


@pytest.mark.parametrize(
    "reconnect", [{"minimum": "50ms"}, {"minimum": "1h", "maximum": "1h"}], ids=["soon", "much later"]
)
def test_source_gets_its_messages_back_once_however_the_target_is_tried_again(start, scripted, reconnect):
    source, target = scripted(), scripted()
    source.offer(identified(3))
    target.answer = None
    start(bridge(at(source, "in"), at(target, "out"), qualityOfService="DuplicateOkay", reconnect=reconnect))
    wait_equal(target.seqs, [0, 1, 2])
    target.close()
    wait_equal(lambda: source.outcomes, outcomes("released", 3))
    assert stays(lambda: len(source.outcomes) == 3 and not source.held())


@pytest.mark.parametrize("trouble", ["refuses", "gives no credit"])
def test_messages_go_back_before_their_locks_end_while_the_target(start, scripted, trouble):
    source, target = scripted(), scripted()
    source.lock_s = LOCK_MARGIN_S + 2
    target.room = 1
    start(bridge(at(source, "in"), at(target, "out"), qualityOfService="DuplicateOkay"))
    if trouble == "refuses":
        target.answer = RELEASED
    source.offer(identified(3))
    wait_until(lambda: (2, "released") in source.outcomes, "the last message to be given back")
    target.answer, target.room = ACCEPTED, 10
    wait_until(lambda: (2, "accepted") in source.outcomes, "the last message to cross")
    assert target.seqs() == [0, 1, 2]


def test_message_whose_lock_ended_while_the_target_was_being_reached_is_not_sent_twice(start, scripted, relay):
    source, target = scripted(), scripted()
    source.lock_s = LOCK_MARGIN_S + 2
    line = relay(target.port)
    weir = start(bridge(at(source, "in"), at(target, "out", url=line.url), qualityOfService="DuplicateOkay"))
    wait_state(weir, "Running")
    line.allow(0)
    source.offer(identified(1))
    wait_until(lambda: line.starved, "the message to be on its way")
    line.cut()
    idle(source.lock_s)
    line.allow(None)
    wait_until(lambda: (0, "accepted") in source.outcomes, "the message to cross")
    assert target.seqs() == [0]


@pytest.fixture
def stranded(start, scripted):
    """An AtMostOnce bridge has taken the first of three messages, and its target refuses that."""
    target = scripted()
    target.answer = RELEASED

    def link(**spec):
        return bridge("in", at(target, "out"), qualityOfService="AtMostOnce", **spec)

    weir = start(queue("in"), queue("near"), link())
    weir.connect().sender("in").send_all(messages(3))
    wait_state(weir, "Retrying", "TargetRefusing")
    assert weir.depth("in") == 2
    return weir, target, link


@pytest.mark.parametrize("stop", ["stopped, then a crash", "restarted", "deleted"])
def test_at_most_once_keeps_what_it_has_taken_through_a_planned_stop(stranded, stop):
    weir, target, link = stranded
    if stop == "restarted":
        weir.stop()
        target.answer = ACCEPTED
        weir.start()
    else:
        if stop == "deleted":
            weir.delete("Bridge", "link")
        else:
            weir.apply(link(started=False))
        wait_until(lambda: events(weir, "MessagesParked"), "the message to be stored")
        weir.crash_and_restart()
        target.answer = ACCEPTED
        weir.apply(link())
    wait_equal(target.seqs, [0, 1, 2])
    wait_equal(lambda: status(weir)["forwarded"], 3)

    weir.crash_and_restart()
    weir.connect().sender("in").send(message(3))
    wait_equal(target.seqs, [0, 1, 2, 3])
    assert "may have been lost" not in weir.log()


@pytest.mark.parametrize("quality", ["ExactlyOnce", "DuplicateOkay", "AtMostOnce"])
def test_edited_bridge_first_sends_what_at_most_once_had_taken(stranded, quality):
    weir, _, _ = stranded
    weir.apply(bridge("in", "near", qualityOfService=quality))
    assert seqs(weir.connect().receiver("near").take(3)) == [0, 1, 2]
    wait_equal(lambda: status(weir)["effectiveQualityOfService"], quality)
    assert events(weir, "MessagesLost") == []


def test_deletion_policy_delete_destroys_what_at_most_once_had_taken(stranded):
    weir, _, link = stranded
    weir.apply(link(deletionPolicy="Delete"), queue("unrelated"))
    weir.delete("Bridge", "link")
    weir.apply(bridge("in", "near"))
    assert seqs(weir.connect().receiver("near").take(2)) == [1, 2]
