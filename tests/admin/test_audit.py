"""The audit trail."""

from http.client import HTTPConnection

import pytest
from command import Command

from harness import AmqpError, broker, messages, queue, user, wait_until
from harness.api import exchange
from harness.branches import prepare_send

ADA = user("ada", "ada's password", {"*": ["Send", "Receive", "Browse", "Manage"]})
EVE = user("eve", "eve's password", {"invoices": ["Send"]})


def test_trail_shows_who_did_what_after_a_flood_of_failed_logins_and_a_crash(start, tmp_path):
    weir = start(broker(allowAnonymous=False), ADA, EVE, queue("orders"), queue("invoices"))
    ada, eve = Command(weir, ("ada", "ada's password")), Command(weir, ("eve", "eve's password"))
    client = weir.connect("ada", "ada's password")
    client.sender("orders").send_all(messages(5))
    prepare_send(client, "1:01:01", "invoices", 0)
    ada("export", "orders", tmp_path / "orders.weir")
    ada("purge", "orders", "--yes")
    ada("rollback", ada.json("transactions")[0]["id"], "--yes")
    eve.error("purge", "invoices", "--yes")
    with pytest.raises(AmqpError):
        weir.connect("eve", "eve's password").receiver("orders")
    with pytest.raises(AmqpError):
        weir.connect("typed into the wrong field", "x")
    for number in range(2000):
        headers = {"Authorization": f"Bearer {number}.b.c"}
        exchange(HTTPConnection(weir.host, weir.admin_port), "GET", "/v1/status", headers)

    def failed_logins():
        return sum(it["times"] for it in ada.json("audit") if (it["action"], it["outcome"]) == ("login", "refused"))

    wait_until(lambda: failed_logins() >= 2001, "every failed login to be counted")
    weir.crash_and_restart()
    trail = ada.json("audit", "--since", "1d")
    done = {(it["user"], it["action"], it["outcome"], it["messages"]) for it in trail}
    assert {("ada", "export", "done", 5), ("ada", "delete", "done", 5), ("ada", "rollback", "done", 0)} <= done
    assert len({action for name, action, outcome, _ in done if (name, outcome) == ("eve", "refused")}) == 2
    assert len(trail) < 30
    assert "wrong field" not in ada("audit") + weir.log()
    assert "Manage" in eve.error("audit")
