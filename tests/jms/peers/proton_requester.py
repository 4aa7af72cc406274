"""Qpid Proton's half of DefaultSettingsTest: publishes requests to a topic, and waits for their replies."""

import sys

from proton import Message
from proton.utils import BlockingConnection


def main() -> None:
    connection = BlockingConnection(f"amqp://127.0.0.1:{sys.argv[1]}")
    sender = connection.create_sender("prices")
    for replies in (connection.create_receiver(None, dynamic=True), connection.create_receiver("invoices")):
        address = replies.link.remote_source.address
        sender.send(Message(body="request", reply_to=address))
        if (body := replies.receive(timeout=None).body) != "reply":
            sys.exit(f"{address} received {body!r}")
        replies.accept()
    connection.close()


if __name__ == "__main__":
    main()
