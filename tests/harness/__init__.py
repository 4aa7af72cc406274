"""What the suites and the benchmarks share: real brokers on loopback, and a real client to drive them.

Run anything that imports it with `tests/harness/python`. Under pytest, the fixtures of `harness.fixtures` are loaded:

    def test_message_survives_a_crash(start):
        weir = start(queue("orders", messages={"maximum": 10}))
        weir.connect().sender("orders").send(message(1))
        weir.crash_and_restart()
        assert weir.connect().receiver("orders").receive().seq == 1
"""

from harness.artemis import Artemis
from harness.certificates import Authority, Certificate
from harness.classic import Classic
from harness.client import Client, Transaction
from harness.links import AmqpError, Received, Receiver, Send, Sender, message, messages, seqs
from harness.manifests import Resource, broker, factory, queue, quota, resource, secret, template, topic, user
from harness.rabbitmq import RabbitMQ
from harness.waiting import idle, stays, wait_equal, wait_until
from harness.weir import Weir

__all__ = [
    "AmqpError",
    "Artemis",
    "Authority",
    "Certificate",
    "Classic",
    "Client",
    "RabbitMQ",
    "Received",
    "Receiver",
    "Resource",
    "Send",
    "Sender",
    "Transaction",
    "Weir",
    "broker",
    "factory",
    "idle",
    "message",
    "messages",
    "queue",
    "quota",
    "resource",
    "secret",
    "seqs",
    "stays",
    "template",
    "topic",
    "user",
    "wait_equal",
    "wait_until",
]
