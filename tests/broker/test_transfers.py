"""Messages over links: credit, drain, frames and settlement."""

import random
import uuid

import pytest
import wire
from proton import Message, int32, symbol, timestamp, uint, ulong
from wire import Wire

from harness import AmqpError, idle, message, messages, queue, seqs, stays, topic, wait_equal, wait_until

KIB = 1 << 10


def test_messages_arrive_in_order_and_leave_when_accepted(start):
    weir = start(queue("orders", address="jms/Orders"))
    client = weir.connect()
    client.sender("jms/Orders").send_all(messages(3000, 100))
    assert seqs(client.receiver("jms/Orders").take(3000)) == list(range(3000))
    wait_equal(lambda: weir.destination("jms/Orders")["stored"], {"messages": 0, "bytes": 0})


def test_consumer_gets_no_more_than_its_credit(start):
    client = start(queue("orders")).connect()
    client.sender("orders").send_all(messages(10))
    receiver = client.receiver("orders")
    assert stays(lambda: receiver.link.queued == 0)
    receiver.flow(3)
    wait_equal(lambda: receiver.link.queued, 3)
    assert stays(lambda: receiver.link.queued == 3)
    assert seqs(client.receiver("orders").drain()) == list(range(3, 10))


def test_drain_delivers_what_there_is_and_uses_up_the_rest_of_the_credit(backlog):
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(messages(7, KIB))
    backlog.shelve(weir, "orders")
    client = weir.connect()
    receiver = client.receiver("orders")
    assert seqs(receiver.drain(5)) == [0, 1, 2, 3, 4]
    assert seqs(receiver.drain(5)) == [5, 6]
    assert receiver.drain(5) == []
    client.sender("orders").send(message(7))
    assert stays(lambda: receiver.link.credit == 0 and receiver.link.queued == 0, 0.2)
    assert receiver.receive().seq == 7


def test_consumer_gets_no_more_frames_than_its_session_window(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send_all(messages(5))
    peer = Wire(weir.port)
    peer.begin(incoming_window=2)
    peer.attach_receiver("orders")
    peer.flow(5, window=2)
    assert [peer.expect(wire.TRANSFER).field(1) for _ in range(2)] == [0, 1]
    idle(0.3)
    peer.flow(5, seen=2, window=0, echo=True)
    assert peer.next_frame().code == wire.FLOW
    peer.flow(5, seen=2, window=10)
    assert [peer.expect(wire.TRANSFER).field(1) for _ in range(3)] == [2, 3, 4]


def test_bodies_around_every_boundary_arrive_intact(backlog):
    sizes = [1, 511, 128 * KIB - 40, 128 * KIB, 128 * KIB + 1, 512 * KIB - 1, 512 * KIB, 512 * KIB + 1, 5000 * KIB]
    bodies = [random.Random(size).randbytes(size) for size in sizes]
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(message(seq, body) for seq, body in enumerate(bodies))
    backlog.shelve(weir, "orders")
    received = weir.connect().receiver("orders").take(len(bodies))
    assert [item.message.body == body for item, body in zip(received, bodies, strict=True)] == [True] * len(bodies)


def test_broker_keeps_to_the_smallest_frame_size(start):
    client = start(queue("orders")).connect(max_frame_bytes=512)
    body = random.Random(1).randbytes(600 * KIB)
    client.sender("orders").send(message(0, body, {"note": "n" * 2000}))
    received = client.receiver("orders").receive()
    assert received.message.body == body
    assert client.transport.frames_input > len(body) / 512


@pytest.mark.parametrize("size", [300, 700 * KIB])
def test_message_may_be_split_anywhere(start, size):
    weir = start(queue("orders"))
    sent = message(0, random.Random(2).randbytes(size), {"colour": "red"}, subject="order")
    encoded = sent.encode()
    pieces = [encoded[at : at + 1] for at in range(200)] + [b""]
    pieces += [encoded[at : at + 50_000] for at in range(200, len(encoded), 50_000)]
    peer = Wire(weir.port)
    peer.begin()
    peer.attach_sender("orders")
    peer.send(b"".join(wire.transfer(0, piece, more=True) for piece in pieces) + wire.transfer(0, b""))
    assert peer.expect(wire.DISPOSITION).field(4).descriptor == wire.ACCEPTED
    received = weir.connect().receiver("orders").receive().message
    assert (received.body, received.properties, received.subject) == (sent.body, sent.properties, "order")


def test_bare_message_and_annotations_cross_unchanged(backlog):
    properties = {"text": "żółć", "int": int32(-5), "ulong": ulong(7), "yes": True, "no": None, "at": timestamp(12)}
    fields = {"id": uuid.uuid4(), "correlation_id": b"\0\1", "reply_to": "answers", "content_type": "text/x-order"}
    bodies = ["text", {"a": [1, {"b": 2.5}]}, [1, "two"], b"\0\xff", None]
    bare = [Message(body=body, properties=properties, **fields).encode() for body in bodies]
    bare = [encoded[encoded.index(b"\x00\x53\x73") :] for encoded in bare]
    bare.append(b"\x00\x53\x75\xa0\x02ab" + b"\x00\x53\x75\xa0\x02cd")
    lead = wire.encode(wire.described(0x70, True)) + b"\x00\x53\x72" + wire.encode({symbol("x-opt-mine"): "kept"})
    weir = backlog.start(queue("orders"))
    weir.connect().sender("orders").send_all(lead + sections for sections in bare)
    backlog.shelve(weir, "orders")
    for received, sections in zip(weir.connect().receiver("orders").take(len(bare)), bare, strict=True):
        assert received.encoded.endswith(sections)
        assert received.message.durable
        assert received.message.annotations["x-opt-mine"] == "kept"


@pytest.mark.parametrize("size", [10 * KIB, 2000 * KIB])
@pytest.mark.parametrize("ending", ["aborted", "cut"])
def test_unfinished_message_is_never_delivered_and_holds_no_quota(start, size, ending):
    weir = start(queue("orders", messages={"maximum": 1}))
    client = weir.connect()
    link = client.sender("orders").link
    delivery = link.delivery("unfinished")
    link.stream(message(0, bytes(size)).encode()[:-10])
    client.wait(lambda: not client.has_output(), "the frames to leave")
    if ending == "aborted":
        delivery.abort()
        client.flush()
    else:
        client.cut()
    other = weir.connect()
    sender = other.sender("orders")
    wait_until(lambda: not sender.start(message(1)).outcome(), "room for one message")
    assert seqs(other.receiver("orders").drain()) == [1]


def test_presettled_messages_need_no_outcome_in_either_direction(start):
    weir = start(queue("orders"))
    client = weir.connect()
    sender = client.sender("orders", presettled=True)
    for item in messages(2500):
        sender.start(item)
    assert seqs(client.receiver("orders", presettled=True).take(2500, accept=False)) == list(range(2500))
    wait_equal(lambda: weir.depth("orders"), 0)


def test_competing_consumers_share_a_queue_and_get_each_message_once(start):
    weir = start(queue("orders"))
    receivers = [weir.connect().receiver("orders", credit=300) for _ in range(3)]
    for receiver in receivers:
        receiver.client.session()  # A round trip, after which the broker has the credit.
    weir.connect().sender("orders").send_all(messages(300))
    shares = [seqs(receiver.drain(1)) for receiver in receivers]
    assert sorted(seq for share in shares for seq in share) == list(range(300))
    assert all(share and share == sorted(share) for share in shares)


def test_anonymous_sender_routes_by_the_address_in_each_message(start):
    client = start(queue("orders"), queue("invoices")).connect()
    sender = client.sender(None)
    sender.send(message(0, address="orders"))
    assert sender.refusal(message(1, address="nowhere")).condition == "amqp:not-found"
    sender.send(message(2, address="invoices"))
    assert seqs(client.receiver("orders").drain()) == [0]
    assert seqs(client.receiver("invoices").drain()) == [2]


def test_unknown_address_refuses_the_link_and_leaves_the_connection(start):
    client = start(queue("orders"), topic("prices")).connect()
    for attach in (client.sender, client.receiver):
        with pytest.raises(AmqpError, match=r"link: amqp:not-found: .*nowhere"):
            attach("nowhere")
    client.sender("orders").send(message(0))


def test_publish_that_follows_a_subscribers_attach_without_waiting_is_delivered(start):
    peer = Wire(start(topic("prices")).port)
    peer.begin()
    peer.attach_sender("prices")
    ends = wire.described(wire.SOURCE, "prices"), wire.described(wire.TARGET)
    attach = wire.performative(wire.ATTACH, "subscriber", uint(1), True, None, None, *ends)
    credit = wire.performative(wire.FLOW, uint(0), wire.LARGE, uint(0), wire.LARGE, uint(1), uint(0), uint(1))
    peer.send(attach + credit + wire.transfer(0, message(0, b"first").encode()))
    assert peer.expect(wire.TRANSFER).payload.endswith(b"first")


@pytest.mark.parametrize("address", ["orders", "prices"])
def test_name_of_a_closed_link_can_be_attached_again_without_waiting(start, address):
    weir = start(queue("orders"), topic("prices"))
    peer = Wire(weir.port)
    peer.begin()
    ends = wire.described(wire.SOURCE, address, uint(2), symbol("never")), wire.described(wire.TARGET)
    attach = wire.performative(wire.ATTACH, "same", uint(0), True, None, None, *ends)
    peer.send(attach + wire.performative(wire.DETACH, uint(0), True) + attach)
    answers = [peer.expect(wire.ATTACH, wire.DETACH, wire.CLOSE) for _ in range(3)]
    assert [answer.code for answer in answers] == [wire.ATTACH, wire.DETACH, wire.ATTACH]
    assert answers[2].field(5), "the second attach has no source, so it was refused"
    peer.flow(1)
    weir.connect().sender(address).send(message(0, b"again"))
    assert peer.expect(wire.TRANSFER).payload.endswith(b"again")


def test_message_larger_than_a_receiver_takes_is_passed_over_and_stays(backlog):
    weir = backlog.start(queue("orders"))
    sizes = [100, 5000, 700 * KIB, 100]
    weir.connect().sender("orders").send_all(message(seq, bytes(size)) for seq, size in enumerate(sizes))
    backlog.shelve(weir, "orders")
    client = weir.connect()
    assert seqs(client.receiver("orders", max_message_bytes=1000).take_all()) == [0, 3]
    rest = client.receiver("orders").take_all()
    assert [(item.seq, item.message.delivery_count) for item in rest] == [(1, 0), (2, 0)]
