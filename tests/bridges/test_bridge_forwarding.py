"""What crosses a bridge, and when."""

import time

import pytest
from bridging import QUALITIES, at, bridge, events, status, take_all, wait_state

from harness import broker, idle, message, messages, queue, seqs, stays, topic, wait_equal, wait_until
from harness.links import body_for


@pytest.mark.parametrize("asynchronous", [True, False], ids=["async", "sync"])
@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize("runs_on", ["one broker", "source", "target", "a third broker"])
def test_messages_cross_in_order(start, runs_on, quality, asynchronous):
    source = start(queue("in"), queue("out"))
    target = source if runs_on == "one broker" else start(queue("out"))
    host = start() if runs_on == "a third broker" else target if runs_on == "target" else source
    ends = ["in" if host is source else at(source, "in"), "out" if host is target else at(target, "out")]
    sender = source.connect().sender("in")
    sender.send_all(messages(150, size=50))
    host.apply(bridge(*ends, qualityOfService=quality, asyncEnabled=asynchronous))
    sender.send_all(messages(150, size=50, first=150))

    arrived = target.connect().receiver("out").take(300)
    assert [(item.seq, item.message.body) for item in arrived] == [(seq, body_for(seq, 50)) for seq in range(300)]
    wait_equal(lambda: source.depth("in"), 0)
    wait_equal(lambda: [status(host)[field] for field in ("state", "forwarded", "lag")], ["Running", 300, 0])
    assert status(host)["effectiveQualityOfService"] == quality
    pushed = asynchronous and quality != "AtMostOnce"
    assert status(host)["effectiveMode"] == ("Asynchronous" if pushed else "Synchronous")
    assert host.metric("weir_bridge_forwarded_total", bridge="link") == 300
    assert host.metric("weir_bridge_state", bridge="link", state="Running") == 1


@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize("remote", [False, True], ids=["one broker", "two brokers"])
def test_large_messages_cross_between_small_ones_without_being_held(start, remote, quality):
    sizes = [10, 3 << 20, 10, 6 << 20, 6 << 20, 10, 64 << 20, 10]
    buffer = broker(messageBuffer="8Mi")
    source = start(buffer, queue("in"), queue("out"))
    target = start(buffer, queue("out")) if remote else source
    source.connect().sender("in").send_all(message(seq, body_for(seq, size)) for seq, size in enumerate(sizes))
    source.restart()
    before = source.memory_bytes("VmHWM")
    source.apply(bridge("in", at(target, "out") if remote else "out", qualityOfService=quality))

    wait_equal(lambda: (source.depth("in"), target.depth("out")), (0, len(sizes)), timeout=120)
    assert source.memory_bytes("VmHWM") - before < 56 << 20
    for seq, item in enumerate(target.connect().receiver("out").take(len(sizes))):
        assert item.seq == seq
        assert item.message.body == body_for(seq, sizes[seq])


def test_messages_with_the_same_id_and_bytes_all_arrive(start):
    target = start(queue("out"))
    source = start(queue("in"), bridge("in", at(target, "out"), preserveMessageProperties=True))
    source.connect().sender("in").send_all([message(7, b"same", id="same")] * 3)
    assert [item.message.id for item in target.connect().receiver("out").take(3)] == ["same"] * 3


@pytest.mark.parametrize("quality", QUALITIES)
def test_unit_of_order_crosses_without_waiting_for_batches_to_fill(start, quality):
    link = bridge("in", "out", qualityOfService=quality, batch={"interval": "1h"}, preserveMessageProperties=True)
    weir = start(queue("in"), queue("out"), link)
    weir.connect().sender("in").send_all(messages(30, group_id="unit"))
    assert seqs(weir.connect().receiver("out").take(30)) == list(range(30))


def test_queue_keeps_what_the_selector_does_not_match(start):
    weir = start(queue("in"), queue("out"), bridge("in", "out", selector="seq >= 5"))
    weir.connect().sender("in").send_all(messages(10))
    assert seqs(weir.connect().receiver("out").take(5)) == [5, 6, 7, 8, 9]
    wait_equal(lambda: status(weir)["lag"], 0)
    assert take_all(weir, "in") == [0, 1, 2, 3, 4]


def test_topic_drops_what_the_selector_does_not_match(start):
    weir = start(topic("in"), queue("out"), bridge("in", "out", selector="seq >= 5"))
    wait_state(weir, "Running")
    weir.connect().sender("in").send_all(messages(10))
    assert seqs(weir.connect().receiver("out").take(5)) == [5, 6, 7, 8, 9]
    wait_equal(lambda: weir.depth("in"), 0)


def test_target_topic_gives_each_subscriber_the_messages(start):
    target = start(topic("out"))
    subscribers = [target.connect().receiver("out") for _ in range(2)]
    source = start(queue("in"), bridge("in", at(target, "out", kind="Topic")))
    source.connect().sender("in").send_all(messages(5))
    assert [seqs(subscriber.take(5)) for subscriber in subscribers] == [list(range(5))] * 2


def test_asynchronous_bridge_does_not_wait_for_a_batch(start):
    weir = start(queue("in"), queue("out"), bridge("in", "out", batch={"size": 10, "interval": "1h"}))
    weir.connect().sender("in").send(message(0))
    assert weir.connect().receiver("out").receive().seq == 0


@pytest.mark.parametrize("quality", QUALITIES)
def test_synchronous_bridge_forwards_when_the_batch_is_full(start, quality):
    settings = {"qualityOfService": quality, "asyncEnabled": False, "idleTimeMaximum": "100ms"}
    weir = start(queue("in"), queue("out"), bridge("in", "out", batch={"size": 5, "interval": "1h"}, **settings))
    wait_state(weir, "Running")
    idle(0.5)  # Several pulls find nothing.
    sender = weir.connect().sender("in")
    sender.send_all(messages(4))
    assert stays(lambda: weir.depth("out") == 0)
    sender.send(message(4))
    assert seqs(weir.connect().receiver("out").take(5)) == list(range(5))


def test_synchronous_bridge_forwards_a_short_batch_after_the_interval(start):
    weir = start(queue("in"), queue("out"), bridge("in", "out", asyncEnabled=False, batch={"interval": "1s"}))
    began = time.monotonic()
    weir.connect().sender("in").send(message(0))
    assert weir.connect().receiver("out").receive().seq == 0
    assert time.monotonic() - began >= 1


@pytest.mark.parametrize("asynchronous", [True, False], ids=["async", "sync"])
def test_idle_bridge_finds_out_that_its_connection_is_dead(start, relay, asynchronous):
    source = start(queue("in"))
    line = relay(source.port)
    link = bridge(at(source, "in", url=line.url), "out", idleTimeMaximum="200ms", asyncEnabled=asynchronous)
    target = start(queue("out"), link)
    wait_state(target, "Running")
    line.fall_silent()
    source.connect().sender("in").send_all(messages(3))
    assert seqs(target.connect().receiver("out").take(3)) == [0, 1, 2]
    assert "check of the idle connection" in events(target, "SourceUnreachable")[0]["message"]


def test_idle_time_of_zero_makes_no_check(start, relay):
    source = start(queue("in"))
    lines = {idle_time: relay(source.port) for idle_time in ("0s", "100ms")}
    links = [
        bridge(at(source, "in", url=line.url), "out", f"n{key}", idleTimeMaximum=key) for key, line in lines.items()
    ]
    target = start(queue("out"), links)
    for key in lines:
        wait_state(target, "Running", name=f"n{key}")
    idle(0.5)
    before = {key: line.bytes_to_server for key, line in lines.items()}
    wait_until(lambda: lines["100ms"].bytes_to_server > before["100ms"] + 500, "ten checks")
    assert lines["0s"].bytes_to_server == before["0s"]
