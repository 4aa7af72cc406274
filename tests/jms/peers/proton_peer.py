"""Qpid Proton's half of InteropTest: checks JMS's samples from orders, and sends the same values to invoices."""

import sys
from typing import Any

from proton import Message, byte, char, float32, int32, short, symbol
from proton.utils import BlockingConnection

TEXT = "grüße 🦀"
BYTES = bytes(range(256))
PROPERTIES = {
    "aBoolean": True,
    "aByte": byte(-128),
    "aShort": short(-32768),
    "anInt": int32(-(2**31)),
    "aLong": -(2**40),
    "aFloat": float32(1.5),
    "aDouble": 0.1,
    "aString": TEXT,
    "aNull": None,
}
ENTRIES = {**PROPERTIES, "aChar": char("é"), "someBytes": BYTES}
del ENTRIES["aNull"]
JMS_TYPE = symbol("x-opt-jms-msg-type")

# `inferred` makes bytes a data section and a list a sequence. Without the annotation Qpid JMS shows a map or a list as
# an ObjectMessage.
SAMPLES: dict[str, dict[str, Any]] = {
    "text": {"body": TEXT},
    "bytes": {"body": BYTES, "inferred": True},
    "large": {"body": (BYTES * 3000)[:700_000], "inferred": True},
    "map": {"body": ENTRIES, "annotations": {JMS_TYPE: byte(2)}},
    "stream": {"body": list(ENTRIES.values()), "inferred": True, "annotations": {JMS_TYPE: byte(4)}},
    "object": {
        "body": b"\xac\xed\x00\x05t\x00\x05hello",
        "inferred": True,
        "content_type": "application/x-java-serialized-object",
    },
    "empty": {},
}
HEADERS = {"durable": True, "priority": 7, "correlation_id": "request-1", "reply_to": "replies", "group_sequence": 3}


def typed(value: object) -> object:
    """The value in a form that is equal only where the AMQP types are too."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, bytes | memoryview):
        return bytes(value)
    return (type(value), value)


def main() -> None:
    connection = BlockingConnection(f"amqp://127.0.0.1:{sys.argv[1]}", timeout=30)
    receiver = connection.create_receiver("orders")
    sender = connection.create_sender("invoices")
    for kind, content in SAMPLES.items():
        sample = Message(subject=kind, group_id=kind, properties=PROPERTIES, **HEADERS, **content)
        received = receiver.receive()
        for field in ["subject", "group_id", "properties", "body", *HEADERS]:
            if typed(getattr(received, field)) != typed(getattr(sample, field)):
                sys.exit(f"{kind}: {field} is {getattr(received, field)!r:.1000}")
        receiver.accept()
        sender.send(sample)
    connection.close()


if __name__ == "__main__":
    main()
