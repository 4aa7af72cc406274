"""The activation properties, and what a bean can do with a pooled connection."""

import pytest

from harness import message, queue, topic, user, wait_equal
from xa.applications import HERE, LOGIN, Liberty, WildFly
from xa.postgres import Postgres


def bodies(client, address, count):
    return [received.message.body for received in client.receiver(address).take(count)]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("server", [WildFly, Liberty])
def test_beans(start, stack, tmp_path, server):
    queues = [queue(name) for name in ("orders", "invoices", "pairs", "seconds", "halves", "ticks")]
    weir = start(queues, topic("prices"), user(*LOGIN))
    application = server(tmp_path / "application", weir.url, stack.enter_context(Postgres()).port)
    application.deploy(HERE / "java/beans")
    stack.enter_context(application)
    client = weir.connect()

    client.sender("seconds").send(message(body="right"))
    client.sender("pairs").send(message(body="unwanted", properties={"wanted": False}))
    client.sender("pairs").send(message(body="left", properties={"wanted": True}))
    assert bodies(client, "halves", 2) == ["left", "right"]
    wait_equal(lambda: [weir.depth(name) for name in ("pairs", "seconds", "halves")], [1, 0, 0])
    assert weir.destination("seconds")["delivered"] == 2
    assert weir.destination("pairs")["consumers"] == 1

    wait_equal(lambda: weir.destination("prices")["consumers"], 2)
    application.kill()
    wait_equal(lambda: weir.destination("prices")["consumers"], 0)
    client.sender("prices").send(message(body="12"))
    application.start()
    assert bodies(client, "ticks", 2) == ["12, delivery 1", "12, delivery 2"]
    wait_equal(lambda: weir.depth("prices"), 0)
