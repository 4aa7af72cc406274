"""When bodies leave memory, and when the disk is read."""

import pytest

from harness import broker, message, messages, queue, seqs, stays, wait_equal, wait_until
from harness.links import body_for

SIZE = 10_000


def paged(weir, address="orders"):
    return weir.metric("weir_destination_paged_messages", destination=address)


def reads(weir):
    metrics = weir.metrics()
    causes = ("delivery", "selector", "browse", "recovery", "maintenance")
    return {cause: metrics.total("weir_store_reads_total", cause=cause) for cause in causes}


def causes_of(weir, action):
    """The causes of the reads that `action` brings about, apart from the store's own upkeep."""
    before = reads(weir)
    action()
    return {cause for cause, count in reads(weir).items() if count > before[cause]} - {"maintenance"}


def take_intact(weir, count, address="orders"):
    received = weir.connect().receiver(address).take(count)
    assert seqs(received) == list(range(count))
    assert all(item.message.body == body_for(item.seq, SIZE) for item in received)


def paging(measure, unit, enabled=True):
    return {measure: {"thresholdLow": 10 * unit, "thresholdHigh": 50 * unit, "pagingEnabled": enabled}}


@pytest.mark.parametrize(("measure", "unit"), [("messages", 1), ("bytes", SIZE + 100)])
def test_armed_destination_pages_until_it_is_disarmed(start, measure, unit):
    weir = start(queue("orders", **paging(measure, unit)))
    sender = weir.connect().sender("orders")
    sender.send_all(messages(50, SIZE))
    assert stays(lambda: paged(weir) == 0)
    sender.send_all(messages(50, SIZE, first=50))
    wait_equal(lambda: paged(weir), 100)
    assert weir.status()["store"]["bufferUsedBytes"] < 10 * SIZE
    assert causes_of(weir, lambda: take_intact(weir, 100)) == {"delivery"}
    wait_equal(lambda: weir.depth("orders"), 0)
    sender.send_all(messages(20, SIZE))
    assert stays(lambda: paged(weir) == 0)
    assert causes_of(weir, lambda: take_intact(weir, 20)) == set()


def test_paging_needs_both_its_switch_and_thresholds_and_changes_live(start):
    weir = start(queue("orders", **paging("messages", 1, False)), queue("other", messages={"pagingEnabled": True}))
    client = weir.connect()
    for address in ("orders", "other"):
        client.sender(address).send_all(messages(100, SIZE))
    assert stays(lambda: paged(weir) == paged(weir, "other") == 0, 1.5)
    weir.apply(queue("orders", **paging("messages", 1)))
    wait_equal(lambda: paged(weir), 100)
    assert paged(weir, "other") == 0


@pytest.mark.parametrize("durable", [True, False])
def test_full_buffer_swaps_bodies_of_any_destination(start, durable):
    weir = start(broker(messageBuffer="1Mi"), queue("orders"), queue("other"))
    client = weir.connect()
    for address in ("orders", "other"):
        client.sender(address).send_all(messages(500, SIZE, durable=durable))
    wait_until(lambda: paged(weir) + paged(weir, "other") >= 895, "bodies to leave memory")
    assert weir.status()["store"]["bufferUsedBytes"] <= 1 << 20
    for address in ("orders", "other"):
        take_intact(weir, 500, address)


def test_without_swapping_nothing_leaves_memory_and_a_full_buffer_refuses(start):
    weir = start(broker(messageBuffer="1Mi", swapping=False), queue("orders", **paging("messages", 1)))
    sender = weir.connect().sender("orders")
    refusals = [sender.start(item).outcome() for item in messages(120, SIZE)]
    count = refusals.count(None)
    assert 90 <= count <= 104
    assert refusals[:count] == [None] * count
    assert refusals[-1].condition == "amqp:resource-limit-exceeded"
    assert refusals[-1].info == {"limit": "messageBuffer", "retryable": True}
    assert stays(lambda: paged(weir) == 0)
    assert causes_of(weir, lambda: take_intact(weir, count)) == set()
    wait_equal(lambda: weir.depth("orders"), 0)
    sender.send(message(0, bytes(SIZE)))


def test_without_swapping_delivery_reads_no_disk_even_after_checkpoints_or_a_restart(start):
    weir = start(broker(messageBuffer="16Mi", swapping=False), queue("orders"), queue("other"))
    client = weir.connect()
    client.sender("orders").send_all(messages(100, SIZE))
    sender, receiver = client.sender("other"), client.receiver("other")
    checkpoints = weir.status()["store"]["checkpoints"]
    while weir.status()["store"]["checkpoints"] < checkpoints + 1:
        sender.send_all(messages(20, 250_000))
        receiver.take(20)
    assert causes_of(weir, lambda: client.receiver("orders").take(50)) == set()
    wait_equal(lambda: weir.depth("orders"), 50)
    weir.restart()
    wait_equal(lambda: paged(weir), 0)
    assert causes_of(weir, lambda: weir.connect().receiver("orders").take(50)) == set()


def test_backlog_larger_than_the_buffer_is_served_without_swapping_with_a_warning(start):
    weir = start(broker(messageBuffer="1Mi"), queue("orders"))
    weir.connect().sender("orders").send_all(messages(500, SIZE))
    weir.stop()
    weir.write(broker(messageBuffer="1Mi", swapping=False))
    weir.start()
    wait_until(lambda: [line for line in weir.log().splitlines() if "WARN" in line and "swapping" in line], "a warning")
    assert weir.connect().sender("orders").refusal(message(0, bytes(SIZE))).info["limit"] == "messageBuffer"
    take_intact(weir, 500)


def test_each_read_is_counted_by_its_cause(start):
    weir = start(broker(messageBuffer="1Mi"), queue("orders"))
    weir.connect().sender("orders").send_all(messages(1000, SIZE))
    uses = {
        "selector": lambda: weir.connect().receiver("orders", selector="seq * 2 = -1").drain(),
        "browse": lambda: weir.connect().receiver("orders", browse=True).drain(100),
        "delivery": lambda: weir.connect().receiver("orders").take(100),
    }
    for cause, use in uses.items():
        weir.restart()
        assert reads(weir)["recovery"] > 0
        assert causes_of(weir, use) == {cause}


def test_consumer_that_keeps_up_causes_no_reads(start):
    weir = start(broker(messageBuffer="8Mi"), queue("orders"))
    sender = weir.connect().sender("orders")

    def pass_through():
        for _ in range(5):
            sender.send_all(messages(50, SIZE))
            take_intact(weir, 50)

    assert causes_of(weir, pass_through) == set()


@pytest.mark.parametrize("credit", [1, 100])
def test_many_consumers_of_a_paged_queue_share_their_reads(start, credit):
    weir = start(queue("orders"))
    with weir.connect() as client:
        client.sender("orders").send_all(messages(1000, 1000))
    weir.restart()
    client = weir.connect()
    receivers = [client.receiver("orders") for _ in range(1000)]
    for receiver in receivers:
        receiver.link.flow(credit)
    client.wait(lambda: sum(receiver.link.queued for receiver in receivers) == 1000, "every message")
    assert reads(weir)["delivery"] < 50
