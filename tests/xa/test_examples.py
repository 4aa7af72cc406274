"""The examples, with their own manifests, as their READMEs say."""

import pytest

from harness import Weir, message, wait_equal
from xa.applications import EXAMPLES, Liberty, Narayana, WildFly
from xa.postgres import Postgres


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("application", "example"), [(WildFly, "liberty"), (Liberty, "liberty"), (Narayana, "spring-boot")]
)
def test_rollback_redelivers_and_poison_reaches_its_error_queue(stack, tmp_path, application, example):
    weir = Weir(tmp_path / "weir")
    weir.write_file("weir.yaml", (EXAMPLES / example / "weir.yaml").read_text())
    stack.enter_context(weir)
    database = stack.enter_context(Postgres())
    stack.enter_context(application(tmp_path / "application", weir.url, database.port))
    client = weir.connect()
    client.sender("orders").send_all(message(body=order) for order in ("lamp:free", "book:12"))

    assert client.receiver("orders-failed").receive().message.body == "lamp:free"
    wait_equal(lambda: weir.depth("orders"), 0)
    assert weir.destination("orders")["delivered"] >= 4
    assert [it.message.body for it in client.receiver("invoices").take_all()] == ["book costs 12"]
    assert database.query("SELECT * FROM sales") == ["book|12"]
    if application is not Narayana:
        # The bean asks for ten sessions, and its User's ConnectionFactory allows five.
        assert weir.destination("orders")["consumers"] == 5
