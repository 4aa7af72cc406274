"""What Prometheus and the kubelet see."""

import subprocess

from proton import symbol

from harness import factory, message, messages, queue, quota, topic, wait_equal

ODD_ADDRESS = 'jms/"Orders"\\ż'


def test_promtool_finds_no_fault_in_a_busy_brokers_metrics(start):
    limits = {"maximum": 3, "thresholdHigh": 2, "thresholdLow": 1}
    orders = queue("orders", address=ODD_ADDRESS, messages=limits, quotaRef={"name": "team"})
    weir = start(orders, topic("prices"), quota("team", bytesMaximum="1Mi"), factory("apps"))
    client = weir.connect()
    sender = client.sender(ODD_ADDRESS)
    sender.send_all(messages(3))
    sender.refusal(message(3))
    client.receiver(ODD_ADDRESS).take(1)
    wait_equal(lambda: weir.metric("weir_destination_messages", destination=ODD_ADDRESS), 2)
    result = subprocess.run(["promtool", "check", "metrics"], input=weir.metrics().text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_fixed_series_are_there_from_the_start(start):
    weir = start(queue("orders"))
    metrics = weir.metrics()
    for name in ("messages", "bytes", "messages_by_state", "threshold_armed", "paged_messages"):
        assert metrics.total(f"weir_destination_{name}", destination="orders") == 0
    assert metrics.total("weir_replica_is_leader") == 1
    assert [weir.probe(path)[0] for path in ("/livez", "/readyz", "/other")] == [200, 200, 404]


def test_messages_are_counted_by_state(backlog):
    weir = backlog.start(queue("orders", redelivery={"limit": 0}))
    with weir.connect() as client:
        sender = client.sender("orders")
        sender.send_all(messages(6, 1000))
        client.receiver("orders").receive().fail()
        sender.send_all(messages(2, 1000, annotations={symbol("x-opt-delivery-delay"): 3_600_000}))
        sender.send_all(messages(3, 1000, group_id="unit"))
    backlog.shelve(weir, "orders")
    client = weir.connect()
    transaction = client.transaction()
    client.receiver("orders").take(2, accept=False)[0].accept(transaction)
    client.sender("orders").send(message(0), transaction)
    expected = {"visible": 4, "ordered": 3, "delayed": 2, "receive": 2, "send": 1, "transaction": 2, "paused": 0}
    expected["redelivery_count_exceeded"] = 1

    def by_state():
        metrics = weir.metrics()
        return {s: metrics.total("weir_destination_messages_by_state", destination="orders", state=s) for s in expected}

    wait_equal(by_state, expected)
    assert {state: len(weir.list_messages("orders", state=state)) for state in expected} == expected
    assert weir.metric("weir_destination_messages", destination="orders") == 12


def test_clients_cannot_add_series(start):
    weir = start(queue("orders"))
    sender = weir.connect().sender(None)
    sender.refusal(message(0, address="nowhere"))
    series = len(weir.metrics().samples)
    for number in range(20):
        sender.refusal(message(0, address=f"nowhere-{number}"))
        weir.probe(f"/path-{number}")
    assert len(weir.metrics().samples) == series
