"""Rotation, revocation and tenancy."""

import http.client
import json
import socket
import ssl

import pytest
from rig import Load
from rig.namespace import POD

from harness import AmqpError, Authority, Client, message, messages, seqs, wait_until


def served_certificate(port, authority):
    context = ssl.create_default_context(cafile=authority.file)
    with (
        socket.create_connection(("127.0.0.1", port)) as plain,
        context.wrap_socket(plain, server_hostname="localhost") as tls,
    ):
        return tls.getpeercert()["serialNumber"]


def test_certificate_and_password_rotate_under_load_with_no_restart(site, tmp_path):
    authority = Authority(tmp_path)
    site.apply(site.secret_manifest("tls", authority.issue().secret_data()))
    site.start_broker(tls={"secretName": "tls", "clientAuthoritySecretName": "tls", "required": True})
    process, old_password = site.process(), site.secret("app")["password"]
    assert site.secret("app")["uri"] == f"amqps://app:{old_password}@main.{site.name}.svc:5671"
    amqps, admin = site.port("service/main", 5671), site.port("service/main", 8080)
    Client(amqps, trust=authority.file, certificate=authority.issue("app")).sender("orders")

    with Load(lambda: site.connect(trust=authority.file)) as load:
        first = served_certificate(amqps, authority)
        site.apply(site.secret_manifest("tls", authority.issue().secret_data()))
        wait_until(lambda: served_certificate(amqps, authority) != first, "the new certificate")
        second = served_certificate(amqps, authority)
        wait_until(lambda: served_certificate(admin, authority) == second, "the admin port to have it too")
        load.wait_flowing()
        assert load.connections == 1

        # A half-written Secret must not take TLS down.
        site.apply(site.secret_manifest("tls", authority.issue().secret_data() | {"tls.key": "unfinished"}))
        assert "unfinished" not in site.wait_reason("Broker", "main", "InvalidSecret")
        assert served_certificate(amqps, authority) == second

        site.kubectl("patch", "secret/app", "--patch", json.dumps({"stringData": {"password": "n3w/pass"}}))
        wait_until(lambda: load.connections > 1, "the producer to be cut off and to log in again")
        with pytest.raises(AmqpError, match="amqp:unauthorized-access"):
            site.connect(password=old_password, trust=authority.file)
        assert site.secret("app")["uri"].startswith("amqps://app:n3w%2Fpass@")
    load.assert_nothing_lost()
    assert site.process() == process


def test_bridge_reaches_a_broker_that_requires_tls(site, other, tmp_path):
    authority = Authority(tmp_path)
    other.apply(other.secret_manifest("tls", authority.issue().secret_data()))
    site.apply(site.manifest("Broker", "main"))
    other.start_broker(tls={"secretName": "tls", "required": True}, allowedNamespaces=[site.name])
    far = {"brokerRef": {"name": "main", "namespace": other.name}}
    target = {"address": "inbox", **far, "tls": {"serverName": "localhost"}}
    bridge = site.manifest("Bridge", "out", source={"address": "orders"}, target=target, reconnect={"increase": "0s"})
    site.start_broker(site.manifest("Queue", "inbox", **far), bridge)
    site.connect().sender("orders").send_all(messages(3))
    assert seqs(other.connect(trust=authority.file).receiver("inbox").take(3)) == [0, 1, 2]


def test_removing_a_permission_or_a_user_affects_open_connections(shared):
    shared.apply(shared.secret_manifest("own", {"password": "first"}))
    shared.deploy(shared.user("leaver", secretName="own"))
    port, trust = shared.port("service/main", 5671), shared.mount("app") / "ca.crt"
    client = Client(port, "leaver", "first", trust=trust)
    shared.apply(shared.secret_manifest("own", {"password": "second"}))
    assert client.wait_error().condition == "amqp:unauthorized-access"

    client = Client(port, "leaver", "second", trust=trust)
    sender, receiver = client.sender("orders"), client.receiver("orders")
    shared.deploy(shared.user("leaver", allow=("Send",), secretName="own"))
    assert receiver.wait_error().condition == "amqp:unauthorized-access"
    sender.send(message(0))
    shared.delete("User", "leaver")
    assert client.wait_error().condition == "amqp:unauthorized-access"
    assert shared.get("Secret", "own")


def test_faulty_user_loses_what_was_taken_from_it(shared):
    pooled = {"connectionFactoryRef": {"name": "pool"}}
    shared.deploy(shared.manifest("ConnectionFactory", "pool"), shared.user("faulty", **pooled))
    old_password = shared.secret("faulty")["password"]
    sender = shared.connect("faulty").sender("orders")
    shared.delete("ConnectionFactory", "pool")
    shared.apply(shared.user("faulty", allow=("Receive",), **pooled))
    shared.wait_reason("User", "faulty", "FactoryNotFound")
    assert sender.wait_error().condition == "amqp:unauthorized-access"

    client = shared.connect("faulty")
    shared.kubectl("patch", "secret/faulty", "--patch", json.dumps({"stringData": {"password": "new"}}))
    assert client.wait_error().condition == "amqp:unauthorized-access"
    with pytest.raises(AmqpError, match="amqp:unauthorized-access"):
        shared.connect("faulty", password=old_password)
    shared.connect("faulty").receiver("orders")


def test_secret_that_someone_else_declares_is_waited_for_and_outlives_its_user(shared):
    shared.apply(shared.user("early", secretName="later"))
    shared.wait_reason("User", "early", "SecretNotFound")
    shared.kubectl("create", "secret", "generic", "later", "--from-literal=password=mine")
    shared.wait_ready("User", "early")

    # A Secret under the User's own name is generated at once, and becomes the property of whoever applies one over it.
    shared.deploy(shared.user("overtaken"), shared.user("generated"))
    shared.apply(shared.secret_manifest("overtaken", {"password": "mine"}))
    wait_until(lambda: "ownerReferences" not in shared.get("Secret", "overtaken")["metadata"], "it to be given up")
    shared.kubectl("delete", "wu", "early", "overtaken", "generated", "--cascade=foreground")
    shared.wait_gone("Secret", "generated")
    assert [shared.secret(name)["password"] for name in ("later", "overtaken")] == ["mine", "mine"]


def test_control_port_wants_tls_and_the_token(shared):
    secret, port = shared.secret("main-control"), shared.port(f"pod/{POD}", 8443)

    def answer(token):
        context = ssl.create_default_context(cadata=secret["tls.crt"])
        context.check_hostname = False
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)
        connection.request("GET", "/v1/revision", headers={"Authorization": f"Bearer {token}"})
        return connection.getresponse().status

    assert (answer(secret["token"]), answer("wrong")) == (200, 401)
    plain = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    plain.request("GET", "/v1/revision")
    with pytest.raises((OSError, http.client.HTTPException)):
        plain.getresponse()


def test_tenant_cannot_reach_anothers_queue_retained_messages_or_secret(shared, site, other):
    red, blue = site, other
    red.home = blue.home = shared
    red.apply(red.manifest("Queue", "red"))
    red.wait_reason("Queue", "red", "NamespaceNotAllowed")
    shared.patch("Broker", "main", allowedNamespaces=[red.name, blue.name])
    red.deploy(red.manifest("Queue", "red"), red.user("app", allow=("Send", "Receive", "Browse", "Manage")))
    blue.deploy(blue.manifest("Queue", "payroll"), blue.user("app"), blue.secret_manifest("keys", {"password": "p"}))
    assert red.secret("app")["username"] == f"{red.name}/app"
    blue.connect().sender("payroll").send_all(messages(3))

    for address in ("payroll", "orders"):
        for attach in (red.connect().receiver, red.connect().sender):
            with pytest.raises(AmqpError, match=r"amqp:(unauthorized-access|not-found)"):
                attach(address)
    payroll, own = {"address": "payroll"}, {"address": "red"}
    attempts = [
        (red.manifest("Queue", "claim", **payroll), "AddressClaimed"),
        (red.manifest("Queue", "errors", errorDestination="payroll"), "Forbidden"),
        (red.manifest("Bridge", "drain", source=payroll, target=own), "Forbidden"),
        (red.manifest("Listener", "drain", source=payroll, endpoint={"url": "http://main"}), "Forbidden"),
        (red.user("borrower", secretName="main-control"), "SecretNotFound"),
        (
            red.manifest(
                "Listener", "leak", source=own, endpoint={"url": "http://main", "headersSecretRef": {"name": "keys"}}
            ),
            "SecretNotFound",
        ),
    ]
    red.apply(*(manifest for manifest, _ in attempts))
    for manifest, reason in attempts:
        red.wait_reason(manifest["kind"], manifest["metadata"]["name"], reason)

    # With the owner gone the tenant gets the address, and none of what was retained.
    blue.delete("Queue", "payroll")
    red.wait_ready("Queue", "claim")
    red.wait_status("Bridge", "drain", state="Running")
    client = red.connect()
    assert client.receiver("payroll").take_all() == client.receiver("red").take_all() == []
    red.delete("Queue", "claim")

    # Its bridge and listener are configured now, and must not follow the address back to its owner.
    blue.deploy(blue.manifest("Queue", "payroll"))
    red.wait_reason("Bridge", "drain", "Forbidden")
    blue.wait_status("Queue", "payroll", depth=3, consumers=0)
    wait_until(lambda: red.status("Bridge", "drain")["state"] != "Running", "the bridge to stop")
    assert client.receiver("red").take_all() == []
    assert seqs(blue.connect().receiver("payroll").take_all()) == [0, 1, 2]

    shared.patch("Broker", "main", allowedNamespaces=[blue.name])
    assert client.wait_error().condition == "amqp:unauthorized-access"
