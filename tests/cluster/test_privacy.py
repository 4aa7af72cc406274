"""With default settings, nothing secret crosses the network or lies on a volume."""

import base64
import os
import socket
import ssl
import subprocess
import time
import uuid
from contextlib import contextmanager

import pytest
from rig import ROOT, SLOW_S, Load, node

from harness import AmqpError, Client, message, wait_until

pytestmark = pytest.mark.own_cluster


@contextmanager
def spring_example(secret_folder, *orders):
    command = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-jar", "target/billing.jar", *orders]
    environment = {**os.environ, "WEIR_SECRET": str(secret_folder)}
    with subprocess.Popen(command, cwd=ROOT / "examples/spring", env=environment) as application:
        try:
            yield
        finally:
            application.kill()


def spellings(name, value):
    """The ways in which a secret could show. The last line of a PEM key is left out, as it may be very short."""
    if not name.endswith(".key"):
        return [value.encode(), base64.b64encode(value.encode())[:-4], base64.b64encode(f"app:{value}".encode())]
    lines = value.splitlines()[1:-1]
    # In the PKCS #8 form of a P-256 key, these bytes are the private number.
    return [base64.b64decode("".join(lines))[36:68], *(line.encode() for line in lines[:-1])]


def found_in(content, secrets):
    return {name for name, value in secrets.items() if any(it in content for it in spellings(name, value))}


def secrets_of(namespace):
    """Every password, token and private key in a namespace."""
    return {
        f"{name}/{key}": value
        for name in namespace.names("Secret")
        for key, value in namespace.secret(name).items()
        if key in ("password", "token", "Authorization") or key.endswith(".key")
    }


def test_examples_leak_no_password_token_key_or_body_and_spring_needs_only_its_secret(site, tmp_path):
    body = uuid.uuid4().hex
    with node.capture(tmp_path / "packets"):
        site.kubectl("apply", "-f", ROOT / "examples", "-f", ROOT / "examples/two-sites")
        # These add what the examples lack: replicas, members, and credentials that the broker has to keep and to send.
        site.patch("Broker", "warehouse", replicas=3)
        site.patch("Broker", "shop", members=2)
        site.wait_ready("User", "till")
        till = {"address": "outbox", "url": "amqps://shop", "tls": {"secretName": "till"}}
        endpoint = {"url": "https://billing", "headersSecretRef": {"name": "headers"}}
        site.deploy(
            site.secret_manifest("headers", {"Authorization": uuid.uuid4().hex}),
            site.manifest("Queue", "invoices"),
            site.manifest("Listener", "hook", source={"address": "orders-failed"}, endpoint=endpoint),
            site.manifest(
                "Bridge",
                "onward",
                source={"address": "invoices"},
                target={**till, "credentialsSecretRef": {"name": "till"}},
            ),
        )
        site.kubectl("wait", "--for=condition=Ready", "--timeout=200s", "--all", "wb,wq,wu,wbr")
        with spring_example(site.mount("app"), f"{body}:12"):
            invoice = site.connect("picker").receiver("picking").receive(timeout=SLOW_S)
        assert invoice.message.body == f"{body} costs 12"
        site.weir("send", "prices", body, "--broker", "main")

    secrets = secrets_of(site)
    assert {"app/password", "main-control/token", "main-certificate/tls.key", "headers/Authorization"} <= set(secrets)
    assert found_in((tmp_path / "packets").read_bytes(), {**secrets, "body": body}) == set()
    volumes = [site.volume(pod) for pod in site.names("Pod")]
    stored = b"".join(file.read_bytes() for volume in volumes for file in volume.rglob("*") if file.is_file())
    assert found_in(stored, {**secrets, "body": body}) == {"body"}


def test_password_in_the_clear_is_refused_until_the_broker_allows_it_and_a_capture_then_shows_it(site, tmp_path):
    site.start_broker()
    secrets = {"password": site.secret("app")["password"], "body": uuid.uuid4().hex}
    port = site.port("service/main", 5672)
    with node.capture(tmp_path / "refused"), pytest.raises(AmqpError, match="amqp:unauthorized-access"):
        Client(port, "app", secrets["password"])
    assert found_in((tmp_path / "refused").read_bytes(), secrets) == set()

    site.patch("Broker", "main", allowCleartextPasswords=True)
    site.wait_ready("Broker", "main")
    with node.capture(tmp_path / "allowed"):
        Client(port, "app", secrets["password"]).sender("orders").send(message(0, secrets["body"]))
        wait_until(lambda: found_in((tmp_path / "allowed").read_bytes(), secrets) == set(secrets), "both to show")


def test_issued_certificate_renews_under_traffic_and_no_client_is_refused(release, site):
    release.install(certificateLifetime="30s")
    site.start_broker()
    process, mounted, host = site.process(), site.mount("app"), site.secret("app")["host"]
    context = ssl.create_default_context(cafile=mounted / "ca.crt")
    expiries = set()

    def first_has_expired():
        """Each call logs in anew, with what the Secret held at the start."""
        with socket.create_connection((host, 5671)) as plain, context.wrap_socket(plain, server_hostname=host) as tls:
            expiries.add(ssl.cert_time_to_seconds(tls.getpeercert()["notAfter"]))
        site.connect(trust=mounted / "ca.crt").close()
        return time.time() > min(expiries) + 1

    with Load(site.connect) as load:
        wait_until(first_has_expired, "the first certificate to expire", SLOW_S)
    assert len(expiries) > 1
    assert (load.connections, site.process()) == (1, process)
    load.assert_nothing_lost()
