"""Each quality between Weir brokers, through kill -9 of either end and cuts of the link."""

import random

import pytest
from bridging import QUALITIES, at, bridge, check_quality, take_all

from bench.load import load
from harness import idle, messages, queue, topic, wait_equal, wait_until

BATCH = 100
BODY_BYTES = 100
# A message takes more than this on the wire, so faults spread over this many bytes for each all fall in mid-transfer.
WIRE_BYTES_MIN = 180


def run_faults(line, source, target, count, faults, seed):
    """Each fault comes while messages wait in the link. In half of them the last replies are lost as well."""
    chance = random.Random(seed)
    kinds = [(source, target, None)[index % 3] for index in range(faults)]
    chance.shuffle(kinds)
    for victim in kinds:
        line.allow(int(chance.uniform(0.5, 1.3) * count * WIRE_BYTES_MIN / faults))
        wait_until(lambda: line.starved, "messages to be in flight", timeout=60)
        if chance.random() < 0.5:
            line.lose_replies()
        line.allow(chance.randrange(30_000))
        idle(chance.uniform(0, 0.01))
        if victim:
            victim.kill()
        line.cut()
        if victim:
            victim.start()
    line.allow(None)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("quality", QUALITIES)
def test_quality_holds_for_100_000_messages_through_50_faults(start, relay, quality):
    source, target = start(queue("in")), start(queue("out"))
    load(source, send="in", count=100_000, size=BODY_BYTES)
    line = relay(target.port, budget=0)
    source.apply(bridge("in", at(target, "out", url=line.url), qualityOfService=quality, batch={"size": BATCH}))
    run_faults(line, source, target, 100_000, 50, seed=quality)
    wait_equal(lambda: source.depth("in"), 0, timeout=120)
    source.stop()
    if quality == "ExactlyOnce":
        assert target.depth("out") == 100_000
        load(target, receive="out", count=100_000, size=BODY_BYTES)  # It wants each once, in order and intact.
    else:
        check_quality(quality, take_all(target, "out"), 100_000, loss_max=50 * BATCH)


def test_exactly_once_holds_for_a_bridge_that_pulls_from_a_topic(start, relay):
    source = start(topic("in"))
    line = relay(source.port, pull=True)
    target = start(queue("out"), bridge(at(source, "in", url=line.url, kind="Topic"), "out"))
    wait_equal(lambda: source.destination("in")["consumers"], 1)
    line.allow(0)
    load(source, send="in", topic=1, count=15_000, size=2 * BODY_BYTES)
    run_faults(line, source, target, 15_000, 15, seed="pull")
    wait_equal(lambda: source.depth("in"), 0, timeout=120)
    check_quality("ExactlyOnce", take_all(target, "out"), 15_000, loss_max=0)


def test_message_is_in_exactly_one_queue_after_any_crash_of_a_move(start):
    chance, count = random.Random("move"), 6000
    weir = start(queue("in"), queue("out"))
    weir.connect().sender("in").send_all(messages(count), window=1000)
    slow = {"asyncEnabled": False, "batch": {"size": 3}}
    for _ in range(8):
        goal = weir.depth("out") + chance.randrange(1, 100)
        weir.apply(bridge("in", "out", **slow))
        wait_until(lambda goal=goal: weir.depth("out") >= goal, "messages to move")
        weir.kill()
        weir.write(bridge("in", "out", started=False, **slow))
        weir.start()
        wait_equal(lambda: weir.status_of("bridges", "link")["state"], "Stopped")
        assert weir.depth("in") + weir.depth("out") == count
    weir.apply(bridge("in", "out"))
    wait_equal(lambda: weir.depth("in"), 0)
    check_quality("ExactlyOnce", take_all(weir, "out"), count, loss_max=0)
