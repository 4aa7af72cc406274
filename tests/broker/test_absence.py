"""Heartbeats, and clients that stop sending them. One test waits a minute, so this file is named to run first."""

import wire
from wire import Wire

from harness import idle, message, queue


def test_heartbeats_keep_a_quiet_connection_open(start):
    client = start(queue("orders")).connect(idle_timeout_s=3)
    sender = client.sender("orders")
    frames = client.transport.frames_input
    idle(5)
    assert client.transport.frames_input >= frames + 3
    sender.send(message(0))


def test_client_that_falls_silent_is_dropped_and_its_message_comes_back(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send(message(0))
    peer = Wire(weir.port)
    idle_timeout_s = peer.begin().field(4) / 1000
    peer.attach_receiver("orders")
    peer.flow(1)
    peer.expect(wire.TRANSFER)
    received = weir.connect().receiver("orders").receive(timeout=2 * idle_timeout_s + 30)
    assert (received.seq, received.message.delivery_count) == (0, 1)
    assert peer.expect(wire.CLOSE).condition == "amqp:resource-limit-exceeded"
