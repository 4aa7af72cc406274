"""Logins and TLS toward another broker."""

import pytest
from bridging import at, bridge, elsewhere, status, wait_state

from harness import Authority, broker, message, queue, secret, user, wait_equal


def test_password_is_reloaded_and_never_shown(start):
    target = start(broker(allowAnonymous=False), queue("out"), user("guest", "right-password"))
    source = start(queue("in"), bridge("in", at(target, "out")))
    wait_state(source, "Retrying", "TargetUnauthorized")
    link = bridge("in", at(target, "out", credentialsSecretRef={"name": "login"}))
    source.apply(link, secret("login", {"username": "guest", "password": "wrong-password"}))
    wait_equal(lambda: status(source)["message"], "target: it refused the login by SASL PLAIN")

    source.apply(secret("login", {"username": "guest", "password": "right-password"}))
    source.connect().sender("in").send(message(1))
    wait_equal(lambda: target.depth("out"), 1)
    assert "-password" not in source.log() + str(source.status()) + source.metrics().text


def test_password_for_another_host_is_proved_and_never_sent(start, relay):
    target = start(broker(allowAnonymous=False), queue("out"), user("guest", "right-password"))
    line = relay(target.port, record=True)
    link = bridge("in", at(target, "out", url=elsewhere(line.port), credentialsSecretRef={"name": "login"}))
    source = start(queue("in"), link, secret("login", {"username": "guest", "password": "wrong-password"}))
    wait_state(source, "Retrying", "TargetUnauthorized")
    assert status(source)["message"] == "target: it refused the login by SASL SCRAM-SHA-256"

    source.apply(secret("login", {"username": "guest", "password": "right-password"}))
    source.connect().sender("in").send(message(1))
    wait_equal(lambda: target.depth("out"), 1)
    assert b"n=guest" in line.recorded
    assert b"-password" not in line.recorded


def test_password_goes_in_the_clear_only_with_leave(start, scripted, relay):
    line = relay(scripted().port, record=True)
    end = {"address": "out", "url": elsewhere(line.port), "credentialsSecretRef": {"name": "login"}}
    login = secret("login", {"username": "guest", "password": "guest-password"})
    weir = start(queue("in"), login, bridge("in", end, qualityOfService="DuplicateOkay"))
    wait_state(weir, "Retrying", "TargetUnauthorized")
    assert "allowCleartextPassword" in status(weir)["message"]
    assert b"guest-password" not in line.recorded

    weir.apply(bridge("in", end | {"allowCleartextPassword": True}, qualityOfService="DuplicateOkay"))
    wait_state(weir, "Running")
    assert b"guest-password" in line.recorded


@pytest.fixture
def secured(start, tmp_path):
    """An authority, a broker with a certificate from it, and the end that names that broker."""
    authority = Authority(tmp_path / "authority")
    tls = secret("tls", authority.issue().secret_data())
    settings = broker(allowAnonymous=False, tls={"secretName": "tls", "clientAuthoritySecretName": "tls"})
    target = start(settings, tls, queue("out"), user("guest", "guest-password"), trust=authority.file)
    return authority, target, {"address": "out", "url": f"amqps://localhost:{target.tls_port}"}


def test_server_must_have_a_trusted_certificate_for_its_name(start, secured, tmp_path):
    authority, target, end = secured
    end |= {"credentialsSecretRef": {"name": "login"}}
    login = secret("login", {"username": "guest", "password": "guest-password"})
    source = start(queue("in"), login, bridge("in", end))
    source.connect().sender("in").send(message(1))
    wait_state(source, "Retrying", "TargetTlsFailed")

    trust = secret("trust", {"ca.crt": authority.file.read_text()})
    source.apply(trust, bridge("in", end | {"tls": {"secretName": "trust", "serverName": "elsewhere"}}))
    wait_equal(lambda: "elsewhere" in status(source)["message"], True)
    stranger = secret("trust", {"ca.crt": Authority(tmp_path / "stranger").file.read_text()})
    source.apply(stranger, bridge("in", end | {"tls": {"secretName": "trust"}}))
    wait_equal(lambda: "UnknownIssuer" in status(source)["message"], True)
    assert target.depth("out") == 0

    source.apply(trust)
    wait_equal(lambda: target.depth("out"), 1)


def test_client_certificate_is_a_login(start, secured):
    authority, target, end = secured
    own = secret("own", authority.issue("guest").secret_data())
    source = start(queue("in"), own, bridge("in", end | {"tls": {"secretName": "own"}}))
    source.connect().sender("in").send(message(1, bytes(1 << 20)))
    wait_equal(lambda: target.depth("out"), 1)
