"""Thresholds, and how a template's values reach a destination."""

import pytest

from harness import broker, message, messages, queue, quota, template, wait_equal

STANDARD = {"templateRef": {"name": "standard"}}


def limits(low, high, maximum=-1):
    return {"thresholdLow": low, "thresholdHigh": high, "maximum": maximum}


def threshold_events(weir):
    return [event["reason"] for event in weir.status()["events"] if event["reason"].startswith("Threshold")]


@pytest.mark.parametrize("measure", ["bytes", "messages"])
@pytest.mark.parametrize(
    "values", [limits(5, 5), limits(6, 5), limits(1, 11, 10), limits(-1, 5), limits(5, -1)], ids=str
)
def test_thresholds_out_of_order_or_alone_are_refused(fault, measure, values):
    assert "threshold" in fault(queue("orders", **{measure: values}))
    assert "threshold" in fault(broker(**{measure: values}))


def test_breach_that_appears_only_with_the_template_is_refused(fault):
    said = fault(template("standard", messages=limits(10, 100)), queue("orders", messages={"maximum": 50}, **STANDARD))
    assert "orders" in said
    assert "thresholdHigh" in said


def test_template_merges_leaf_by_leaf(start):
    weir = start(
        template("standard", messages=limits(2, 8, 10), bytes={"maximum": 500}, quotaRef={"name": "team"}),
        quota("team"),
        queue("inherits", **STANDARD),
        queue("one-leaf", messages={"thresholdHigh": 5}, **STANDARD),
        queue("minus-one", messages=limits(-1, -1, -1), **STANDARD),
        queue("no-template", messages=limits(-1, -1, -1)),
    )

    def effective(address):
        status = weir.destination(address)
        return status["messages"]["maximum"], status["messages"]["thresholds"], status["bytes"]["maximum"]

    assert effective("inherits") == (10, {"low": 2, "high": 8}, 500)
    assert effective("one-leaf") == (10, {"low": 2, "high": 5}, 500)
    assert effective("minus-one") == (None, {"low": 2, "high": 8}, 500)
    assert effective("no-template") == (None, None, None)
    assert weir.status_of("quotas", "team")["destinations"] == 3
    client = weir.connect()
    for address, room in (("inherits", 10), ("minus-one", 12)):
        sender = client.sender(address)
        assert sum(not sender.start(message()).outcome() for _ in range(12)) == room


def test_edit_of_a_template_reaches_open_links(start):
    weir = start(template("standard", messages={"maximum": 1}), queue("orders", **STANDARD))
    sender = weir.connect().sender("orders")
    sender.send(message(0))
    assert sender.refusal(message(1)).info["limit"] == "messages.maximum"
    weir.apply(template("standard", messages={"maximum": 2}))
    sender.send(message(1))


@pytest.mark.parametrize(("measure", "unit"), [("messages", 1), ("bytes", 100)])
@pytest.mark.parametrize("owner", ["queue", "broker"])
def test_rising_above_high_arms_and_falling_below_low_disarms(start, measure, unit, owner):
    thresholds = {measure: limits(3 * unit, 6 * unit)}
    weir = start(queue("orders", **thresholds)) if owner == "queue" else start(broker(**thresholds), queue("orders"))
    client = weir.connect()
    sender, receiver = client.sender("orders"), client.receiver("orders")

    def armed_at(depth):
        change = depth - weir.depth("orders")
        sender.send_all([message(body=bytes(100))] * change)
        receiver.take(max(0, -change))
        wait_equal(lambda: weir.depth("orders"), depth)
        if owner == "queue":
            return weir.metric("weir_destination_threshold_armed", destination="orders", measure=measure)
        return weir.metric("weir_broker_threshold_armed", measure=measure)

    assert [armed_at(depth) for depth in (6, 7, 9, 3, 7, 2, 6, 7)] == [0, 1, 1, 1, 1, 0, 0, 1]
    assert threshold_events(weir) == ["ThresholdArmed", "ThresholdDisarmed", "ThresholdArmed"]
    assert (
        len([line for line in weir.log().splitlines() if "threshold" in line.lower().replace(str(weir.folder), "")])
        == 3
    )


def test_emptying_disarms_a_low_threshold_of_zero(start):
    weir = start(queue("orders", messages=limits(0, 2)))
    client = weir.connect()
    client.sender("orders").send_all(messages(3))
    client.receiver("orders").take(3)
    wait_equal(lambda: threshold_events(weir), ["ThresholdArmed", "ThresholdDisarmed"])


@pytest.mark.parametrize("ending", ["restart", "crash_and_restart"])
def test_threshold_stays_armed_through_a_restart_until_the_depth_is_below_low(start, ending):
    weir = start(broker(messages=limits(2, 5)), queue("orders", messages=limits(2, 5)))
    with weir.connect() as client:
        client.sender("orders").send_all(messages(6))
        client.receiver("orders").take(3)
    getattr(weir, ending)()
    assert (weir.depth("orders"), threshold_events(weir)) == (3, [])
    assert (weir.status()["armed"]["messages"], weir.destination("orders")["armed"]["messages"]) == (True, True)
    weir.connect().receiver("orders").take(2)
    wait_equal(lambda: threshold_events(weir), ["ThresholdDisarmed"] * 2)


def test_edit_or_restart_arms_a_queue_that_is_already_above_high(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send_all(messages(10))
    weir.apply(queue("orders", messages=limits(2, 5)))
    wait_equal(lambda: weir.destination("orders")["armed"], {"messages": True, "bytes": False})
    weir.crash_and_restart()
    wait_equal(lambda: weir.destination("orders")["armed"]["messages"], True)
    weir.apply(queue("orders"))
    wait_equal(lambda: weir.destination("orders")["armed"]["messages"], False)
