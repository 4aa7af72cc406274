"""A producer that keeps sending, and reconnecting, while a test breaks things around it."""

import threading
from collections.abc import Callable
from typing import Self

from harness import AmqpError, Client, idle, message, seqs, wait_until
from rig.kubernetes import SLOW_S

WINDOW = 20


class Load:
    """Use it with `with`. Each message has a number of its own, and none is sent twice."""

    def __init__(self, connect: Callable[[], Client], address: str = "orders") -> None:
        self._connect, self._address = connect, address
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.sent = 0
        self.accepted: list[int] = []
        self.connections = 0

    def __enter__(self) -> Self:
        self._thread.start()
        self.wait_flowing()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self.wait_flowing()
        finally:
            self._stopping.set()
            self._thread.join()

    def wait_flowing(self) -> None:
        goal = len(self.accepted) + 3 * WINDOW
        wait_until(lambda: len(self.accepted) >= goal, "more messages to be accepted", SLOW_S)

    def assert_nothing_lost(self) -> None:
        with self._connect() as client:
            self.assert_complete(seqs(client.receiver(self._address).take_all()))

    def assert_complete(self, received: list[int]) -> None:
        assert set(self.accepted) <= set(received) <= set(range(self.sent))
        assert received == sorted(set(received))

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._send()
            except (AmqpError, OSError):
                idle(0.2)

    def _send(self) -> None:
        client = self._connect()
        try:
            sender = client.sender(self._address)
            self.connections += 1
            while not self._stopping.is_set():
                numbers = range(self.sent, self.sent + WINDOW)
                self.sent += WINDOW
                sends = [sender.start(message(number, b"x" * 256)) for number in numbers]
                for number, send in zip(numbers, sends, strict=True):
                    send.wait(timeout=10)
                    self.accepted.append(number)
                idle(0.05)
        finally:
            client.cut()
