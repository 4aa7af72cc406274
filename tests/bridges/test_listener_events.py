"""What an endpoint gets: CloudEvents in binary mode."""

import json
import uuid
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import unquote

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from listening import listener, status, wait_state
from proton import byte, int32, symbol, timestamp, ulong

from harness import Authority, Weir, broker, message, messages, queue, secret, stays, user, wait_equal
from harness.cache import install
from harness.endpoint import Endpoint
from harness.links import body_for
from replicas.network import Network


def parse(request):
    return from_http_event(HTTPMessage(headers=request.headers, body=request.body))


def kind(number):
    return {symbol("x-opt-jms-msg-type"): byte(number)}


def data_section(content):
    return b"\x00\x53\x75\xb0" + len(content).to_bytes(4, "big") + content


def test_the_sdk_reads_every_header_and_property(start, endpoint):
    weir = start(queue("in"), user("carol", "carol-password"), listener(endpoint))
    properties = {"Region": "Zürich 100%", "total": 12.5, "rush_order": True, "count": int32(3)}
    fields = {"id": "ID:1", "subject": "com.example.order", "creation_time": 1_700_000_000.25, "priority": 7}
    fields |= {"correlation_id": "asked", "reply_to": "answers", "address": "in", "expiry_time": 4_000_000_000}
    fields |= {"group_id": "unit", "group_sequence": 2, "user_id": b"carol", "content_type": "application/json"}
    fields |= {"content_encoding": "identity", "annotations": {symbol("x-opt-delivery-time"): timestamp(1000)}}
    fields["annotations"] |= kind(5)
    weir.connect("carol", "carol-password").sender("in").send(message(None, '{"a": 1}', properties, **fields))

    (request,) = endpoint.wait_for(1)
    event = parse(request)
    attributes = dict(event.get_attributes())
    assert json.loads(attributes.pop("properties")) == properties
    assert attributes == {
        "specversion": "1.0",
        "id": "ID:1",
        "messageid": "ID:1",
        "source": "/brokers/default/main/queues/in",
        "type": "com.example.order",
        "time": datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC),
        "datacontenttype": "application/json",
        "bodytype": "text",
        "contentencoding": "identity",
        "correlationid": "asked",
        "deliverycount": "1",
        "deliverymode": "PERSISTENT",
        "deliverytime": "1970-01-01T00:00:01.000Z",
        "destination": "in",
        "expirytime": "2096-10-02T07:06:40.000Z",
        "groupid": "unit",
        "groupsequence": "2",
        "priority": "7",
        "replyto": "answers",
        "userid": "carol",
        "region": "Zürich 100%",
        "total": "12.5",
        "count": "3",
    }
    assert event.get_data() == {"a": 1}
    wait_equal(lambda: (weir.depth("in"), status(weir)["delivered"]), (0, 1))
    assert weir.metric("weir_listener_delivered_total", listener="in") == 1


def test_each_kind_of_body_has_its_form(start, endpoint):
    serialized = "application/x-java-serialized-object"
    entries = {"a": [1, None, 2.5], "b": b"hi", "c": {"d": True}}
    cases = [
        (message(0, "héllo", annotations=kind(5)), "text", "text/plain; charset=utf-8", "héllo".encode()),
        (message(1, b"\x00\xff", annotations=kind(3)), "bytes", "application/octet-stream", b"\x00\xff"),
        (
            message(2, entries, annotations=kind(2)),
            "map",
            "application/json",
            b'{"a":[1,null,2.5],"b":"aGk=","c":{"d":true}}',
        ),
        (message(3, [1, "x"], inferred=True, annotations=kind(4)), "stream", "application/json", b'[1,"x"]'),
        (message(4, b"\xac\xed", content_type=serialized, annotations=kind(1)), "object", serialized, b"\xac\xed"),
        (message(5, None, annotations=kind(0)), "none", None, b""),
        (message(6, b"raw", inferred=False), "bytes", "application/octet-stream", b"raw"),
        (message(7, 42), "object", "application/json", b"42"),
        (message(8, b"a").encode() + data_section(b"b"), "bytes", "application/octet-stream", b"ab"),
    ]
    weir = start(queue("in"), listener(endpoint))
    weir.connect().sender("in").send_all(case[0] for case in cases)
    for request, (_, *expected) in zip(endpoint.wait_for(len(cases)), cases, strict=True):
        assert [request.headers["ce-bodytype"], request.headers.get("content-type"), request.body] == expected
        assert request.headers["content-length"] == str(len(request.body))
        assert parse(request).get_type() == "dev.weir.message"


def test_id_lasts_through_a_redelivery_and_the_producers_id_comes_beside_it(start, endpoint):
    failures = [500]
    endpoint.reply = lambda request: failures.pop() if failures and request.seq == 4 else 204
    weir = start(queue("in"), listener(endpoint))
    ids = [uuid.UUID(int=1), ulong(7), b"\x01\xfe", None, None]
    weir.connect().sender("in").send_all(message(seq, id=each) for seq, each in enumerate(ids))
    found = [parse(request) for request in endpoint.wait_for(6)]
    assert [event.get_extension("messageid") for event in found] == [str(ids[0]), "7", "01fe", None, None, None]
    assert len({event.get_id() for event in found}) == 5
    assert found[4].get_id() == found[5].get_id()


def test_messages_whose_producers_repeat_an_id_are_different_events_through_a_crash_too(start, endpoint):
    repeated = [{"id": "1"}, {"id": "ID:1"}, {"id": "1", "annotations": kind(5)}, {"id": "1", "durable": False}]
    weir = start(queue("in"), listener(endpoint))
    for first in (0, 8):
        sent = [message(first + at, "", **fields) for at, fields in enumerate(repeated * 2)]
        weir.connect().sender("in").send_all(sent)
        wait_equal(lambda: len(set(endpoint.seqs())), first + 8)
        if first == 0:
            weir.crash_and_restart()
    # The crash may repeat a delivery, which must then have the id that it had before.
    pairs = {(request.seq, request.headers["ce-id"]) for request in endpoint.requests}
    assert len(pairs) == len({id_ for _, id_ in pairs}) == 16


def test_nothing_in_a_message_can_add_or_replace_a_header(start, endpoint):
    weir = start(queue("in"), listener(endpoint))
    hostile = "x\r\nX-Added: 1"
    properties = {"note": hostile, hostile: "1", "Authorization": "no", "id": "no", "UserId": "no", "ce-type": "no"}
    properties |= {f"p{index}": index for index in range(200)}
    fields = {"id": hostile, "subject": hostile, "correlation_id": hostile, "group_id": hostile}
    sender = weir.connect().sender("in")
    sender.send(message(0, b"a", properties, content_type=hostile, **fields))
    sender.send(message(1, b"{}", content_type="application/cloudevents+json"))

    first, second = endpoint.wait_for(2)
    others = {name for name in first.headers if not name.startswith("ce-")}
    assert others == {"host", "user-agent", "content-type", "content-length"}
    assert "ce-userid" not in first.headers
    event = parse(first)
    assert (event.get_extension("messageid"), event.get_type(), event.get_extension("note")) == (hostile,) * 3
    assert json.loads(unquote(first.headers["ce-properties"])) == {"seq": 0, **properties}
    assert first.headers["content-type"] == second.headers["content-type"] == "application/octet-stream"


def test_large_bodies_stream_through(start, endpoint):
    large, part, entries = body_for(1, 64 << 20), body_for(2, 3 << 20), {"key": "v" * (2 << 20)}
    weir = start(broker(messageBuffer="8Mi"), queue("in"))
    sent = [
        message(0, large),
        message(1, part).encode() + data_section(b"more"),
        message(2, entries),
        message(3, "end"),
    ]
    weir.connect().sender("in").send_all(sent)
    weir.restart()
    before = weir.memory_bytes("VmHWM")
    weir.apply(listener(endpoint, settings={"timeout": "2m"}))

    whole, sections, encoded, last = endpoint.wait_for(4)
    assert weir.memory_bytes("VmHWM") - before < 48 << 20
    assert (whole.headers["content-length"], whole.body == large) == (str(len(large)), True)
    assert (sections.headers["transfer-encoding"], sections.body == part + b"more") == ("chunked", True)
    assert encoded.headers["content-type"] == "application/x-amqp-body"
    assert len(encoded.body) > 2 << 20
    assert sent[2].encode().endswith(encoded.body)
    assert last.body == b"end"
    wait_equal(lambda: (weir.depth("in"), status(weir)["failed"]), (0, 0))


def test_connection_is_kept_alive_and_headers_come_from_a_secret_that_reloads(start, endpoint):
    settings = {"headersSecretRef": {"name": "headers"}, "url": f"{endpoint.url}?a=1"}
    weir = start(
        queue("in"), secret("headers", {"Authorization": "Bearer old-token"}), listener(endpoint, settings=settings)
    )
    sender = weir.connect().sender("in")
    sender.send_all(messages(20))
    seen = {(request.port, request.path, request.headers["authorization"]) for request in endpoint.wait_for(20)}
    assert [each[1:] for each in seen] == [("/?a=1", "Bearer old-token")]

    weir.apply(secret("headers", {"Authorization": "Bearer new-token"}))
    sender.send(message(20))
    assert endpoint.wait_for(21)[-1].headers["authorization"] == "Bearer new-token"
    assert "-token" not in weir.log() + str(weir.status())


@pytest.mark.parametrize(
    ("settings", "is_refused"),
    [
        ({"url": "http://billing.example/"}, True),
        ({"url": "http://localhost.example/"}, True),
        ({"url": "http://billing.example/", "allowCleartextHeaders": True}, False),
        ({"url": "http://billing.example/", "headersSecretRef": None}, False),
        ({"url": "https://billing.example/"}, False),
        ({"url": "http://localhost:8000/"}, False),
        ({"url": "http://[::1]:8000/"}, False),
    ],
)
def test_check_refuses_headers_that_would_cross_a_network_unencrypted(tmp_path, endpoint, settings, is_refused):
    settings = {key: value for key, value in {"headersSecretRef": {"name": "headers"}, **settings}.items() if value}
    resources = [queue("in"), secret("headers", {"Authorization": "Bearer a"}), listener(endpoint, settings=settings)]
    with closing(Weir(tmp_path, resources)) as weir:
        checked = weir.command("check", "-f", weir.manifests)
    assert (checked.returncode != 0, "allowCleartextHeaders" in checked.stdout) == (is_refused, is_refused), checked


def test_headers_cross_a_network_unencrypted_only_while_the_listener_allows_it(start):
    install("iproute2")
    with Network(), closing(Endpoint(host=Network.client_host)) as endpoint:
        settings = {"headersSecretRef": {"name": "headers"}}
        allowed = listener(endpoint, settings={**settings, "allowCleartextHeaders": True})
        weir = start(queue("in"), secret("headers", {"Authorization": "Bearer a"}), allowed)
        sender = weir.connect().sender("in")
        sender.send(message(0))
        assert endpoint.wait_for(1)[0].headers["authorization"] == "Bearer a"

        weir.apply(listener(endpoint, settings=settings))
        wait_state(weir, "Stopped")
        sender.send(message(1))
        assert stays(lambda: endpoint.seqs() == [0])
        assert "allowCleartextHeaders" in weir.log()


@pytest.mark.parametrize("fault", ["unknown authority", "no client certificate"])
def test_https_delivers_once_both_sides_trust_each_other(start, serve, tmp_path, fault):
    authority = Authority(tmp_path / "authority")
    endpoint = serve(authority.issue(), wants_certificate=True)
    trusted = authority if fault == "no client certificate" else Authority(tmp_path / "stranger")
    tls = secret("tls", {"ca.crt": trusted.file.read_text()})
    weir = start(queue("in"), tls, listener(endpoint, settings={"tls": {"secretName": "tls"}}))
    weir.connect().sender("in").send(message(0))
    wait_state(weir, "BackingOff", "EndpointUnreachable")
    weir.apply(secret("tls", authority.issue("weir").secret_data()))
    assert endpoint.wait_for(1)[0].headers["ce-deliverycount"] == "1"
