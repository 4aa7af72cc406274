"""SASL, permissions, and what a change to either does to open connections."""

import json
import re
import stat
import struct
from pathlib import Path

import pytest
import wire
from proton import symbol
from scramp import ScramClient
from wire import Wire

from harness import AmqpError, broker, message, queue, resource, seqs, user

UNAUTHORIZED = "amqp:unauthorized-access"
PASSWORD = "correct horse"


@pytest.fixture
def weir(start):
    return start(
        broker(allowAnonymous=False),
        queue("orders"),
        queue("orders-eu"),
        queue("payroll"),
        user("billing", PASSWORD, {"orders*": ["Send", "Receive"]}),
        user("writer", PASSWORD, {"orders": ["Send"]}),
        user("auditor", PASSWORD, {"orders": ["Browse"]}),
        user("gateway", PASSWORD, {"orders": ["Send", "Impersonate"]}),
    )


WRONG_LOGINS = [("billing", "wrong"), ("billing", PASSWORD + " "), ("nobody", PASSWORD)]


def test_only_the_right_password_logs_in(weir):
    weir.connect("billing", PASSWORD).sender("orders").send(message(0))
    for name, password in WRONG_LOGINS:
        with pytest.raises(AmqpError, match=UNAUTHORIZED):
            weir.connect(name, password)


def test_scram_proves_the_password_in_both_directions(weir):
    """Debian's Proton has no SCRAM, so another library computes the exchange."""

    def exchange(name, password):
        peer, scram = Wire(weir.port), ScramClient(["SCRAM-SHA-256"], name, password)
        assert "SCRAM-SHA-256" in list(peer.greet().field(0))
        peer.send(wire.performative(wire.SASL_INIT, symbol("SCRAM-SHA-256"), scram.get_client_first().encode()))
        scram.set_server_first(peer.expect(wire.SASL_CHALLENGE).field(0).decode())
        peer.send(wire.performative(wire.SASL_RESPONSE, scram.get_client_final().encode()))
        outcome = peer.expect(wire.SASL_OUTCOME)
        if outcome.field(0) == 0:
            scram.set_server_final(outcome.field(1).decode())  # Raises unless the broker knew the password too.
        return outcome.field(0)

    assert exchange("billing", PASSWORD) == 0
    assert [exchange(*login) for login in WRONG_LOGINS] == [1, 1, 1]


def test_anonymous_client_is_refused_unless_allowed(weir):
    with pytest.raises(AmqpError, match=UNAUTHORIZED):
        weir.connect()
    peer = Wire(weir.port)
    assert "ANONYMOUS" not in list(peer.greet().field(0))
    peer.send(wire.performative(wire.SASL_INIT, symbol("ANONYMOUS")))
    assert peer.expect(wire.SASL_OUTCOME).field(0) == 1
    weir.apply(broker(allowAnonymous=True))
    weir.connect().sender("payroll").send(message(0))


def test_skipping_sasl_is_no_way_in(weir):
    peer = Wire(weir.port)
    peer.send(wire.AMQP_HEADER + wire.performative(wire.OPEN, "uninvited"))
    assert peer.read(9) == wire.SASL_HEADER, "the broker names the protocol that it needs, and hangs up"


def test_plain_cannot_ask_to_act_as_another_user(weir):
    peer = Wire(weir.port)
    peer.greet()
    peer.send(wire.performative(wire.SASL_INIT, symbol("PLAIN"), b"billing\0writer\0" + PASSWORD.encode()))
    assert peer.expect(wire.SASL_OUTCOME).field(0) == 1


def test_missing_permission_refuses_the_link(weir):
    billing, writer, auditor = (weir.connect(name, PASSWORD) for name in ("billing", "writer", "auditor"))
    forbidden = [
        lambda: billing.sender("payroll"),
        lambda: billing.receiver("payroll"),
        lambda: writer.sender("orders-eu"),
        lambda: writer.receiver("orders"),
        lambda: writer.receiver("orders", browse=True),
        lambda: auditor.sender("orders"),
        lambda: auditor.receiver("orders"),
    ]
    for attach in forbidden:
        with pytest.raises(AmqpError, match=f"link: {UNAUTHORIZED}"):
            attach()
    billing.sender("orders-eu").send(message(0))
    writer.sender("orders").send(message(1))
    assert seqs(auditor.receiver("orders", browse=True).drain()) == [1]
    assert seqs(billing.receiver("orders").drain()) == [1]


def test_anonymous_sender_needs_permission_for_each_address(weir):
    sender = weir.connect("writer", PASSWORD).sender(None)
    assert sender.refusal(message(0, address="payroll")).condition == UNAUTHORIZED
    sender.send(message(1, address="orders"))
    assert weir.depth("payroll") == 0


def test_sending_as_another_user_takes_impersonate(weir):
    writer = weir.connect("writer", PASSWORD).sender("orders")
    assert writer.refusal(message(0, user_id=b"billing")).condition == UNAUTHORIZED
    writer.send(message(1, user_id=b"writer"))
    weir.connect("gateway", PASSWORD).sender("orders").send(message(2, user_id=b"billing"))
    received = weir.connect("billing", PASSWORD).receiver("orders").drain()
    assert [item.message.user_id for item in received] == [b"writer", b"billing"]


def test_new_password_ends_the_connections_that_used_the_old_one(weir):
    old, other = weir.connect("billing", PASSWORD), weir.connect("writer", PASSWORD).sender("orders")
    other.send(message(0))
    old.receiver("orders").receive()
    weir.apply(user("billing", "rotated", {"orders*": ["Send", "Receive"]}))
    assert old.wait_error().condition == UNAUTHORIZED
    with pytest.raises(AmqpError, match=UNAUTHORIZED):
        weir.connect("billing", PASSWORD)
    other.send(message(1))
    assert sorted(seqs(weir.connect("billing", "rotated").receiver("orders").take(2))) == [0, 1]


def test_removed_user_is_disconnected(weir):
    client = weir.connect("billing", PASSWORD)
    weir.delete("User", "billing")
    assert client.wait_error().condition == UNAUTHORIZED
    with pytest.raises(AmqpError, match=UNAUTHORIZED):
        weir.connect("billing", PASSWORD)


def test_removed_permission_closes_only_the_links_that_needed_it(weir):
    client = weir.connect("billing", PASSWORD)
    kept, lost = client.sender("orders"), [client.receiver("orders", credit=10), client.sender("orders-eu")]
    weir.apply(user("billing", PASSWORD, {"orders": ["Send"]}))
    for link in lost:
        assert (link.wait_error().scope, link.error.condition) == ("link", UNAUTHORIZED)
    kept.send(message(0))
    assert weir.destination("orders")["delivered"] == 0


def test_forbidding_anonymous_clients_disconnects_them(start):
    weir = start(queue("orders"))
    client = weir.connect()
    weir.apply(broker(allowAnonymous=False))
    assert client.wait_error().condition == UNAUTHORIZED


def test_admin_api_wants_a_login_and_the_permission(weir):
    weir.connect("writer", PASSWORD).sender("orders").send(message(0))
    path = "/v1/messages?address=orders"
    assert weir.request("GET", path)[0] == 401
    assert weir.request("GET", path, ("auditor", "wrong"))[0] == 401
    assert weir.request("GET", path, ("writer", PASSWORD))[0] == 403
    status, page = weir.request("GET", path, ("auditor", PASSWORD))
    assert (status, [item["properties"] for item in page["messages"]]) == (200, [{"seq": 0}])


def test_anonymous_client_cannot_change_the_configuration(start):
    weir = start(queue("orders"))
    assert weir.request("PUT", "/v1/configuration", body={})[0] in (401, 403, 404, 405)
    assert not weir.destination("orders")["retained"]


def test_password_is_never_stored_logged_or_shown(weir):
    weir.connect("billing", PASSWORD).sender("orders").send(message(0))
    with pytest.raises(AmqpError):
        weir.connect("billing", PASSWORD + "!")
    assert PASSWORD not in json.dumps(weir.status()) + weir.metrics().text
    weir.stop()
    assert PASSWORD not in weir.log()
    assert [file for file in weir.data.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()] == []


def test_user_with_no_secret_gets_a_private_password_that_lasts(start):
    permissions = [{"address": "*", "allow": ["Send"]}]
    weir = start(broker(allowAnonymous=False), queue("orders"), resource("User", "billing", permissions=permissions))
    (file,) = {path for path in map(Path, re.findall(rf"{weir.data}/[\w./-]*\w", weir.log())) if path.is_file()}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    password = file.read_text().strip()
    weir.restart()
    weir.connect("billing", password).sender("orders").send(message(0))
    assert password not in weir.log()


def test_large_frame_before_login_is_refused_at_once(weir):
    peer = Wire(weir.port)
    peer.greet()
    peer.socket.settimeout(5)  # Shorter than the time allowed for a login, which would also end it.
    peer.send(struct.pack(">IBBH", 100_000, 2, 1, 0))
    peer.wait_hangup()


def test_connections_that_never_log_in_are_dropped_and_keep_nobody_out(weir):
    sender = weir.connect("writer", PASSWORD).sender("orders")
    silent = [Wire(weir.port) for _ in range(200)]
    for peer in silent[::2]:
        peer.send(wire.SASL_HEADER)
    silent.append(Wire(weir.admin_port))
    weir.connect("billing", PASSWORD).sender("orders").send(message(0))
    for peer in silent:
        peer.socket.settimeout(60)
        peer.wait_hangup()
    sender.send(message(1))
