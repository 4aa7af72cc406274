"""No password crosses a network unencrypted unless somebody has said that it may."""

import base64

import pytest
from chromium import chromium, expect
from command import Command

from harness import Authority, message
from harness.configuration import queue, tls, user
from harness.pod import Pod
from replicas.network import Network

PARTS = (queue("orders"), user("ada", "secret"))
BASIC = "Basic " + base64.b64encode(b"ada:secret").decode()


@pytest.fixture
def pod(tmp_path):
    """A broker at an address that is not loopback, in a network namespace that the test is in too."""
    with Network() as network, Pod(tmp_path, host=network.client_host) as pod:
        yield pod


def test_api_takes_a_password_or_a_token_over_plain_http_only_where_the_broker_allows_it(pod):
    def statuses():
        logins = [{}, {"Authorization": BASIC}, {"Authorization": f"Bearer {token}"}]
        return [pod.admin("GET", "/v1/status", **headers)[0] for headers in logins]

    pod.configure(*PARTS, refuseCleartextPasswords=False)
    token = pod.admin("POST", "/v1/session", Authorization=BASIC)[1]["token"]
    assert statuses() == [200, 200, 200]
    pod.configure(*PARTS, refuseCleartextPasswords=True)
    assert statuses() == [200, 403, 403]
    pod.configure(*PARTS, refuseCleartextPasswords=True, allowAnonymous=False)
    assert statuses() == [403, 403, 403]
    # The console's page would only ask for a password.
    status, reply = pod.admin("GET", "/")
    assert (status, "allowCleartextPasswords" in reply["error"]) == (403, True)


def test_api_takes_a_password_over_https_and_required_tls_leaves_plain_http_nothing(pod, tmp_path):
    certificate = tls(Authority(tmp_path / "authority").issue())
    pod.configure(*PARTS, refuseCleartextPasswords=True, tls=certificate)
    assert pod.admin("GET", "/v1/status")[0] == 200
    assert pod.admin("GET", "/v1/status", Authorization=BASIC) == (403, {"error": "this broker has TLS, so use https"})
    pod.configure(*PARTS, refuseCleartextPasswords=False, tls={**certificate, "required": True})
    assert pod.admin("GET", "/v1/status")[0] == 403
    pod.admin_tls = True
    assert pod.admin("GET", "/v1/status", Authorization=BASIC)[0] == 200


def test_command_line_sends_a_password_over_plain_http_only_when_told_to(pod):
    pod.configure(*PARTS, refuseCleartextPasswords=False)
    pod.connect().sender("orders").send(message(0))
    assert "orders" in Command(pod)("destinations")
    in_url = Command(pod)
    in_url.server = in_url.server.replace("//", "//ada:wrong@")
    for weir_ in (Command(pod, ("ada", "wrong")), in_url):
        assert "--allow-cleartext-password" in weir_.error("destinations")
    assert pod.metric("weir_login_failures_total") == 0

    weir_ = Command(pod, ("ada", "secret"))
    assert weir_("why", "orders", "--allow-cleartext-password").endswith(" --allow-cleartext-password\n")
    for value, code in [("true", 0), ("1", 0), ("false", 1), ("0", 1)]:
        weir_.environment["WEIR_ALLOW_CLEARTEXT_PASSWORD"] = value
        assert weir_.run("destinations").returncode == code, value


def test_console_of_an_anonymous_broker_keeps_back_a_password_that_would_be_refused(pod):
    pod.configure(*PARTS, refuseCleartextPasswords=True)
    with chromium(pod.host) as browser:
        page, sent = browser.new_page(), []
        page.on("request", lambda request: sent.append(request.headers.get("authorization")))
        page.goto(Command(pod).server)
        page.get_by_role("button", name="Log in").click()
        page.get_by_label("User").fill("ada")
        page.get_by_label("Password").fill("secret")
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("alert")).to_contain_text("would cross the network unencrypted")
        assert BASIC not in sent

        pod.configure(*PARTS, refuseCleartextPasswords=False)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("button", name="Log out")).to_be_visible()
        assert BASIC in sent
