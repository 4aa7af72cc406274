"""Client ids are broker-wide."""

import pytest

from harness import AmqpError, stays
from harness.configuration import queue


def test_exclusive_client_id_is_refused_on_every_member_until_it_is_free(form):
    broker = form(3)
    first = broker[1].connect(container="app", sole=True)
    for n, sole in [(0, True), (2, True), (2, False)]:
        with pytest.raises(AmqpError, match='client id "app" is in use'):
            broker[n].connect(container="app", sole=sole)
    first.close()
    second = broker[2].connect(container="app", sole=True)
    broker[0].kill()
    with pytest.raises(AmqpError, match="in use"):
        broker[1].connect(container="app", sole=True)
    assert stays(lambda: not second.error)
    broker[2].pause()
    broker[1].connect(container="app", sole=True)


def test_older_connection_loses_an_id_that_was_given_out_twice_during_a_cut(form):
    broker = form(2, relay={})
    older, sharing = broker[0].connect(container="app", sole=True), broker[0].connect(container="shared")
    broker.relay.allow(0)
    newer = [broker[1].connect(container="app", sole=True), broker[1].connect(container="shared")]
    broker.relay.cut()
    broker.relay.allow(None)
    assert 'amqp:connection:forced: client id "app" is in use by a newer connection' in str(older.wait_error())
    assert stays(lambda: not any(client.error for client in [sharing, *newer]))
    with pytest.raises(AmqpError, match="in use"):
        broker[0].connect(container="app", sole=True)


def test_client_keeps_its_id_when_the_member_that_it_gave_up_on_wakes(form):
    broker = form(2)
    abandoned = broker[1].connect(container="app", sole=True)
    # A further claim is answered only once member 0 has heard of the first, which must not wait out the pause.
    broker[1].connect()
    broker[1].pause()
    client = broker[0].connect(container="app", sole=True)
    broker[1].resume()
    assert "on member 0" in str(abandoned.wait_error())
    assert stays(lambda: not client.error)


def test_client_may_send_much_ahead_while_its_id_is_checked(form):
    broker = form(2, queue("orders"))
    broker[0].pause()
    client = broker[1].connect(wait=False)
    session = client.connection.session()
    session.open()
    links = [session.sender(f"{n:0200}") for n in range(300)]
    for link in links:
        link.target.address = "orders"
        link.open()
    client.wait(lambda: all(link.credit for link in links), "credit on every link")
