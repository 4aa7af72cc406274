"""Resources of an allowed namespace reach only that namespace's destinations."""

import json
from contextlib import suppress

import pytest

from harness import AmqpError, broker, message, queue, quota, seqs, template, topic, user

EVERYTHING = {"*": ["Send", "Receive", "Browse", "Manage"]}
BROKER = broker(allowAnonymous=False, allowedNamespaces=["red", "blue"])
REFUSED = "amqp:unauthorized-access|amqp:not-found"


@pytest.fixture
def weir(start):
    weir = start(
        BROKER,
        *(queue(name) for name in ("house-orders", "red/red-orders", "blue/blue-orders")),
        topic("blue/blue-prices"),
        *(user(name, f"{name}-password", EVERYTHING) for name in ("app", "red/app", "blue/app")),
    )
    log_in(weir, "blue/app").sender("blue-orders").send(message(7, b"blue's own"))
    return weir


def log_in(weir, name):
    return weir.connect(name, f"{name}-password")


def test_tenant_logs_in_under_its_namespace(weir):
    log_in(weir, "red/app").sender("red-orders").send(message(0))
    with pytest.raises(AmqpError, match="amqp:unauthorized-access"):
        weir.connect("app", "red/app-password")


def test_tenant_reaches_no_other_namespace_whatever_its_permissions(weir):
    red = log_in(weir, "red/app")
    for address in ("blue-orders", "blue-prices", "house-orders"):
        for attach in (red.sender, red.receiver, lambda address: red.receiver(address, browse=True)):
            with pytest.raises(AmqpError, match=REFUSED):
                attach(address)
        assert red.sender(None).refusal(message(0, address=address)).condition in REFUSED.split("|")
    assert weir.depth("blue-orders") == 1


def test_user_of_the_brokers_namespace_reaches_every_destination(weir):
    assert log_in(weir, "app").receiver("blue-orders").receive().seq == 7


def test_admin_api_shows_a_tenant_only_its_own(weir):
    red = ("red/app", "red/app-password")
    assert weir.request("GET", "/v1/messages?address=red-orders", red)[0] == 200
    assert weir.request("GET", "/v1/messages?address=blue-orders", red)[0] in (403, 404)
    status, body = weir.request("GET", "/v1/status", red)
    assert status == 200
    assert "red-orders" in json.dumps(body)
    assert "blue" not in json.dumps(body)


def test_claiming_an_address_does_not_give_another_namespaces_retained_messages(weir):
    weir.delete("Queue", "blue/blue-orders")
    weir.apply(queue("red/claim", address="blue-orders", deletionPolicy="Delete"))
    assert log_in(weir, "red/app").receiver("blue-orders").drain() == []
    status, page = weir.request("GET", "/v1/messages?address=blue-orders", ("red/app", "red/app-password"))
    assert (status, page["messages"]) == (200, [])
    weir.delete("Queue", "red/claim")
    weir.apply(queue("blue/blue-orders"))
    assert seqs(log_in(weir, "blue/app").receiver("blue-orders").drain()) == [7]


def test_tenant_cannot_take_over_anothers_durable_subscription(weir):
    blue = weir.connect("blue/app", "blue/app-password", container="shop")
    blue.receiver("blue-prices", subscription="prices")
    blue.sender("blue-prices").send(message(1))
    blue.close()
    weir.apply(topic("red/red-prices"))
    with weir.connect("red/app", "red/app-password", container="shop") as red, suppress(AmqpError):
        assert red.receiver("red-prices", subscription="prices").drain() == []
    blue = weir.connect("blue/app", "blue/app-password", container="shop")
    assert seqs(blue.receiver("blue-prices", subscription="prices").drain()) == [1]


@pytest.mark.parametrize(
    ("theirs", "reference"),
    [
        (queue("blue/theirs"), {"errorDestination": "theirs"}),
        (quota("blue/theirs"), {"quotaRef": {"name": "theirs"}}),
        (template("blue/theirs"), {"templateRef": {"name": "theirs"}}),
    ],
    ids=["error_destination", "quota", "template"],
)
def test_tenant_cannot_refer_to_another_namespace(fault, theirs, reference):
    assert "theirs" in fault(BROKER, theirs, queue("red/orders", **reference))


def test_namespace_that_is_not_allowed_cannot_attach(fault):
    assert "allowedNamespaces" in fault(BROKER, queue("green/orders"))
