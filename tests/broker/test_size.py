"""What a message's size is, and the limits on one message."""

import pytest
import wire
from proton import symbol

from harness import broker, factory, message, messages, queue, seqs, topic, wait_equal

EXCEEDED = "amqp:resource-limit-exceeded"
PROPERTIES = b"\xc1\x0b\x02\xa1\x03key\xa1\x03one"
LIST = b"\xc0\x05\x02\x54\x01\x54\x02"

SIZES = {
    "data": (message(body=bytes(100)), 100),
    "two data sections": (b"\x00\x53\x75\xa0\x02ab" + b"\x00\x53\x75\xa0\x03cde", 5),
    "streamed data": (message(body=bytes(2_000_000)), 2_000_000),
    "string": (message(body="żółć"), 8),
    "binary value": (message(body=bytes(300), inferred=False), 300),
    "list": (b"\x00\x53\x77" + LIST, len(LIST)),
    "application properties": (b"\x00\x53\x74" + PROPERTIES + b"\x00\x53\x75\xa0\x01x", len(PROPERTIES) + 1),
    "correlation id and subject": (message(body=b"x", correlation_id="12345", subject="abc"), 9),
    "other fields": (message(body=b"x", id="i" * 99, reply_to="r" * 99, annotations={symbol("x-a"): "a" * 99}), 1),
}


def test_size_is_payload_properties_correlation_id_and_subject(start):
    weir = start(queue("orders"))
    sender = weir.connect().sender("orders")
    measured = {}
    for name, (sent, _) in SIZES.items():
        sender.send(sent)
        measured[name] = weir.destination("orders")["stored"]["bytes"] - sum(measured.values())
    assert measured == {name: size for name, (_, size) in SIZES.items()}
    weir.crash_and_restart()
    assert weir.metric("weir_destination_bytes", destination="orders") == sum(measured.values())


def test_topic_counts_a_message_once_until_its_last_subscriber_is_done(start):
    weir = start(topic("prices", bytes={"maximum": 100}))
    client = weir.connect()
    receivers = [client.receiver("prices", subscription=name) for name in "abc"]
    sender = client.sender("prices")
    sender.send(message(body=bytes(100)))
    for receiver in receivers:
        assert weir.destination("prices")["stored"] == {"messages": 1, "bytes": 100}
        assert sender.refusal(message(body=b"x")).info["limit"] == "bytes.maximum"
        receiver.take(1)
    wait_equal(lambda: weir.destination("prices")["stored"], {"messages": 0, "bytes": 0})


@pytest.mark.parametrize("limit", [0, 1000, 1_000_000])
def test_message_over_the_maximum_size_is_rejected_at_once_and_counts_toward_nothing(start, limit):
    weir = start(
        broker(defaultConnectionFactoryRef={"name": "patient"}),
        factory("patient", sendTimeout="10m"),
        queue("orders", maximumMessageSize=limit, messages={"maximum": 1, "thresholdHigh": 1, "thresholdLow": 0}),
    )
    sender = weir.connect().sender("orders")
    for size in (limit + 1, limit + 3_000_000):
        refusal = sender.refusal(message(body=bytes(size)))
        assert (refusal.condition, refusal.info) == (EXCEEDED, {"limit": "maximumMessageSize", "retryable": False})
        assert "maximumMessageSize" in refusal.description
    sender.send(message(body=bytes(limit)))
    assert sender.refusal(message(body=bytes(limit + 1))).info["limit"] == "maximumMessageSize"
    assert weir.destination("orders")["stored"] == {"messages": 1, "bytes": limit}
    assert weir.status()["events"] == []


@pytest.mark.parametrize(
    "fields",
    [{"annotations": {symbol("x-a"): "a" * 70_000}}, {"reply_to": "r" * 70_000}, {"properties": {"a": "a" * 270_000}}],
    ids=["annotations", "properties", "application_properties"],
)
@pytest.mark.parametrize("size", [1, 1_000_000])
def test_other_sections_have_a_cap_of_their_own(start, fields, size):
    client = start(queue("orders")).connect()
    sender = client.sender("orders")
    refusal = sender.refusal(message(0, bytes(size), **fields))
    assert (refusal.condition, refusal.info) == (EXCEEDED, {"limit": "sections", "retryable": False})
    sender.send(message(1, bytes(size), {"a": "a" * 250_000}, annotations={symbol("x-a"): "a" * 60_000}))
    assert seqs(client.receiver("orders").drain()) == [1]


def test_footer_counts_toward_the_cap_on_sections(start):
    sender = start(queue("orders")).connect().sender("orders")
    footer = b"\x00\x53\x78" + wire.encode({symbol("x-a"): "a" * 70_000})
    assert sender.refusal(message(0, b"x").encode() + footer).info["limit"] == "sections"


def test_lowering_the_maximum_size_leaves_stored_messages(start):
    weir = start(queue("orders"))
    client = weir.connect()
    sender = client.sender("orders")
    sender.send_all(messages(2, 5000))
    weir.apply(queue("orders", maximumMessageSize="1Ki"))
    assert sender.refusal(message(2, bytes(5000))).info["limit"] == "maximumMessageSize"
    assert seqs(client.receiver("orders").drain()) == [0, 1]
