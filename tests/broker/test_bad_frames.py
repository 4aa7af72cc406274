"""Whatever a peer sends, it gets an error and harms nobody else."""

import random
import socket
import struct
from contextlib import suppress

import pytest
import wire
from proton import uint
from wire import Wire, described, encode, frame, nested_lists, performative, transfer

from harness import message, messages, queue, seqs, wait_equal

BEGIN = performative(wire.BEGIN, None, uint(0), uint(10), uint(10))
FLOW_FIELDS = b"\x43" * 4 + b"\x40" * 6


def flow_with_properties(value):
    entries = b"\xa3\x01k" + value
    fields = FLOW_FIELDS + struct.pack(">BII", 0xD1, len(entries) + 4, 2) + entries
    return frame(b"\x00\x53\x13" + struct.pack(">BII", 0xD0, len(fields) + 4, 11) + fields)


BAD_FRAMES = {
    "size_below_the_header": struct.pack(">IBBH", 4, 2, 0, 0),
    "size_of_4_gib": struct.pack(">IBBH", 2**32 - 1, 2, 0, 0),
    "one_byte_over_the_frame_limit": struct.pack(">IBBH", (128 << 10) + 1, 2, 0, 0),
    "offset_inside_the_header": struct.pack(">IBBH", 8, 1, 0, 0),
    "offset_beyond_the_frame": struct.pack(">IBBH", 12, 200, 0, 0) + bytes(4),
    "unknown_frame_type": frame(BEGIN[8:], kind=9),
    "unknown_performative": frame(b"\x00\x53\x3f\x45"),
    "unknown_type_code": frame(b"\x00\x53\x13\xc0\x02\x01\x3f"),
    "body_that_is_not_described": frame(b"\xa1\x02hi"),
    "list_longer_than_the_frame": frame(b"\x00\x53\x13\xd0\x7f\xff\xff\xff\x00\x00\x00\x01\x40"),
    "list_of_4_billion_items": frame(b"\x00\x53\x13\xd0\x00\x00\x00\x05\xff\xff\xff\xff\x40"),
    "field_of_the_wrong_type": performative(wire.BEGIN, None, "zero", uint(1), uint(1), channel=1),
    "missing_mandatory_field": performative(wire.BEGIN, channel=1),
    "name_that_is_not_utf8": frame(b"\x00\x53\x12\xc0\x07\x03\xa1\x02\xff\xfe\x43\x41"),
    "descriptors_nested_100000_deep": frame(bytes(100_000)),
    "lists_nested_10000_deep": flow_with_properties(nested_lists(10_000)),
    "second_open": performative(wire.OPEN, "again"),
    "second_begin_on_a_channel": BEGIN,
    "channel_with_no_session": performative(wire.DETACH, uint(0), channel=7),
}

# Each with the frame that answers it, and its condition.
BAD_LINK_USE = {
    "transfer_on_an_unattached_handle": (
        transfer(0, b"\x00\x53\x77\x40", handle=5),
        (wire.END, "amqp:session:unattached-handle"),
    ),
    "handle_in_use": (
        performative(wire.ATTACH, "other", uint(0), True, None, None, described(wire.SOURCE, "orders")),
        (wire.CLOSE, "amqp:session:handle-in-use"),
    ),
    "delivery_tag_of_33_bytes": (
        frame(encode(described(wire.TRANSFER, uint(0), uint(0), bytes(33))) + b"\x00\x53\x77\x40"),
        (wire.CLOSE, "amqp:decode-error"),
    ),
    "transfer_with_no_delivery_id": (
        frame(encode(described(wire.TRANSFER, uint(0))) + b"\x00\x53\x77\x40"),
        (wire.END, "amqp:invalid-field"),
    ),
}

BAD_MESSAGES = {
    "no_section": b"\xa1\x05hello",
    "unknown_section": b"\x00\x53\x7f\x40",
    "truncated_body": b"\x00\x53\x75\xb0\x00\x00\x10\x00short",
    "properties_that_are_no_map": b"\x00\x53\x74\xa1\x01x\x00\x53\x77\x40",
    "map_with_a_key_and_no_value": b"\x00\x53\x74\xc1\x04\x01\xa1\x01k\x00\x53\x77\x40",
    "header_after_the_body": b"\x00\x53\x77\x40\x00\x53\x70\x45",
    "annotation_nested_1000_deep": (
        b"\x00\x53\x72" + struct.pack(">BII", 0xD1, 9008, 2) + b"\xa3\x01k" + nested_lists(1000) + b"\x00\x53\x77\x40"
    ),
}


@pytest.fixture
def weir(start):
    """A broker with a bystander, whose connection and messages must outlast the test."""
    weir = start(queue("orders"), queue("bystander"))
    client = weir.connect()
    sender = client.sender("bystander")
    sender.send_all(messages(3))
    yield weir
    sender.send(message(3))
    assert seqs(client.receiver("bystander").drain()) == [0, 1, 2, 3]


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_bad_frame_closes_the_connection_with_an_error(weir, name):
    peer = Wire(weir.port)
    peer.begin()
    peer.send(BAD_FRAMES[name])
    assert peer.expect(wire.CLOSE).condition.startswith("amqp:")
    peer.wait_hangup()


@pytest.mark.parametrize("name", BAD_LINK_USE)
def test_misused_link_ends_its_session_or_connection_with_an_error(weir, name):
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_sender("orders")
    misuse, expected = BAD_LINK_USE[name]
    peer.send(misuse)
    answer = peer.expect(wire.END, wire.CLOSE)
    assert (answer.code, answer.condition) == expected
    assert weir.depth("orders") == 0


@pytest.mark.parametrize("name", BAD_MESSAGES)
def test_bad_message_gets_an_error_and_is_not_stored(weir, name):
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_sender("orders")
    peer.send(transfer(0, BAD_MESSAGES[name]))
    assert (peer.expect(wire.DISPOSITION, wire.DETACH, wire.CLOSE).condition or "").startswith("amqp:")
    assert weir.depth("orders") == 0


@pytest.mark.parametrize("greeting", [b"GET / HTTP/1.1\r\n\r\n", b"AMQP\x00\x00\x09\x01", b"\x16\x03\x01" + bytes(200)])
def test_other_protocol_is_told_which_one_to_speak(weir, greeting):
    peer = Wire(weir.port)
    peer.send(greeting)
    assert peer.read(8) in (wire.SASL_HEADER, wire.AMQP_HEADER)
    peer.wait_hangup()


def test_disposition_for_4_billion_deliveries_takes_no_time(weir):
    weir.connect().sender("orders").send_all(messages(2))
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_receiver("orders")
    peer.flow(2)
    peer.expect(wire.TRANSFER)
    peer.expect(wire.TRANSFER)
    peer.send(performative(wire.DISPOSITION, True, uint(0), uint(2**31 - 1), True, described(wire.ACCEPTED)) * 100)
    wait_equal(lambda: weir.depth("orders"), 0)


def test_array_of_4_billion_nothings_takes_no_time(weir):
    peer = Wire(weir.port)
    peer.begin()
    peer.send(flow_with_properties(struct.pack(">BIIB", 0xF0, 5, 2**32 - 1, 0x40)) * 100 + performative(wire.CLOSE))
    peer.expect(wire.CLOSE)


def test_randomly_damaged_conversations_harm_nobody(weir):
    ends = described(wire.SOURCE, "orders"), described(wire.TARGET, "orders")
    conversation = b"".join(
        [
            performative(wire.OPEN, "damaged"),
            BEGIN,
            performative(wire.ATTACH, "in", uint(0), False, None, None, *ends, None, None, uint(0)),
            performative(wire.ATTACH, "out", uint(1), True, None, None, *ends),
            performative(wire.FLOW, uint(0), uint(10), uint(0), uint(10), uint(1), uint(0), uint(5)),
            transfer(0, message(0, "text", {"a": 1.5}, ttl=60, group_id="g", subject="s").encode()),
            performative(wire.DISPOSITION, True, uint(0), None, True, described(wire.ACCEPTED)),
            performative(wire.CLOSE),
        ]
    )
    chance = random.Random(1)
    for _ in range(400):
        damaged = bytearray(conversation)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 0x40, 0xFF, chance.randrange(256)])
        peer = Wire(weir.port)
        peer.log_in()
        peer.send(damaged)
        with suppress(OSError):
            peer.socket.shutdown(socket.SHUT_WR)
        peer.wait_hangup()
    wait_equal(lambda: weir.status()["connections"], 1)
