"""Bridges to and from ActiveMQ Classic, which tells a topic from a queue by the address alone."""

import uuid

import pytest
from bridging import (
    QUALITIES,
    at,
    bridge,
    check_nothing_is_held_while_the_target_is_away,
    identified,
    status,
    wait_state,
)

from harness import Classic, message, messages, queue, seqs, wait_equal

pytestmark = [pytest.mark.xdist_group("classic"), pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    with Classic(tmp_path_factory.mktemp("classic")) as server:
        yield server


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.mark.parametrize("quality", ["DuplicateOkay", "AtMostOnce"])
@pytest.mark.parametrize("prefix", ["", "topic://"])
def test_target_topic_gives_each_subscriber_the_messages(start, classic, name, prefix, quality):
    subscribers = [classic.connect().receiver(f"topic://{name}", credit=5) for _ in range(2)]
    weir = start(queue("in"), bridge("in", at(classic, prefix + name, kind="Topic"), qualityOfService=quality))
    weir.connect().sender("in").send_all(messages(5))
    assert [seqs(subscriber.take(5)) for subscriber in subscribers] == [list(range(5))] * 2


def test_topic_keeps_messages_for_a_bridge_until_it_is_destroyed(start, classic, name):
    def link(**spec):
        end = at(classic, name, kind="Topic")
        return bridge(end, "out", deletionPolicy="Delete", sourceMessageIdsUnique=True, **spec)

    weir = start(queue("out"), link())
    sender, receiver = classic.connect().sender(f"topic://{name}"), weir.connect().receiver("out")
    for seq in (0, 1):
        wait_state(weir, "Running")
        wait_equal(lambda: weir.depth("out"), seq)
        weir.apply(link(started=False))
        wait_state(weir, "Stopped")
        sender.send(message(seq, id=f"id-{seq}"))
        if seq == 1:
            weir.delete("Bridge", "link")
        weir.apply(link())
    wait_state(weir, "Running")
    sender.send(message(2, id="id-2"))
    assert seqs(receiver.take(2)) == [0, 2]


@pytest.mark.parametrize("quality", QUALITIES)
def test_queue_gives_what_the_selector_matches_through_refusals_and_keeps_the_rest(start, classic, name, quality):
    classic.connect().sender(name).send_all(identified(30))
    link = bridge(at(classic, name), "out", selector="seq >= 5", qualityOfService=quality, sourceMessageIdsUnique=True)
    weir = start(queue("out", messages={"maximum": 10}), link)
    wait_state(weir, "Retrying", "TargetFull")
    assert seqs(weir.connect().receiver("out").take(25)) == list(range(5, 30))
    wait_equal(lambda: status(weir)["forwarded"], 25)
    weir.stop()
    classic.connect().sender(name).send(message(30))
    assert seqs(classic.connect().receiver(name).take(6)) == [0, 1, 2, 3, 4, 30]


def test_exactly_once_is_not_claimed_toward_it(start, classic, name):
    detection = {"property": "JMSMessageID", "window": 1000}
    weir = start(queue("in"), bridge("in", at(classic, name), targetDuplicateDetection=detection))
    wait_state(weir, "Refused", "QualityUnavailable")
    assert "ActiveMQ Classic" in status(weir)["message"]


def test_message_that_can_never_be_taken_stays_in_its_queue(start, classic, name):
    classic.connect().sender(name).send_all([message(0, bytes(500)), message(1)])
    link = bridge(at(classic, name), "out", qualityOfService="DuplicateOkay")
    weir = start(queue("out", maximumMessageSize=100), link)
    wait_state(weir, "Refused", "MessageRefused")
    assert seqs(classic.connect().receiver(name).take(2)) == [0, 1]


def test_queue_gets_its_messages_back_while_the_target_is_away(start, relay, classic, name):
    check_nothing_is_held_while_the_target_is_away(start, relay, classic, name)
