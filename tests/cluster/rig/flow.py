"""A transacted consumer that keeps up with a producer, and reconnects, while a test breaks things around both."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from harness import AmqpError, Client, idle, seqs, wait_until
from rig.kubernetes import SLOW_S
from rig.load import WINDOW, Load

SILENCE_MAX_S = 10


class Flow:
    """Use it with `with`, on an empty queue. At the end it accounts for every message, and leaves the queue empty."""

    def __init__(self, connect: Callable[[], Client], address: str = "work") -> None:
        self._connect, self._address = connect, address
        self._load = Load(connect, address)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._committed: set[int] = set()
        # Those of a commit that was not confirmed.
        self._in_doubt: set[int] = set()
        self._came_again: list[int] = []
        self.connections = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._thread.start()
            stack.callback(self._thread.join)
            stack.callback(self._stopping.set)
            stack.push(self._account)
            stack.enter_context(self._load)
            self.wait_flowing()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def wait_flowing(self) -> None:
        goal = len(self._committed) + 3 * WINDOW
        wait_until(lambda: len(self._committed) >= goal, "more receives to be committed", SLOW_S)

    def _account(self, failure: object, *_: object) -> None:
        if failure:
            return
        accepted = set(self._load.accepted)
        wait_until(lambda: not accepted - self._committed - self._in_doubt, "every accepted message", SLOW_S)
        self._stopping.set()
        self._thread.join()
        with self._connect() as client:
            rest = seqs(client.receiver(self._address).take_all())
        assert self._came_again + [number for number in rest if number in self._committed] == []
        assert self._committed | self._in_doubt | set(rest) <= set(range(self._load.sent))

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._consume()
            except (AmqpError, OSError):
                idle(0.2)

    def _consume(self) -> None:
        client = self._connect()
        try:
            receiver = client.receiver(self._address)
            self.connections += 1
            while True:
                receiver.flow(5 * WINDOW - receiver.link.credit)
                first = receiver.wait(lambda: self._stopping.is_set() or receiver.poll(), "a message", SILENCE_MAX_S)
                if isinstance(first, bool):
                    return
                batch, transaction = [first, *iter(receiver.poll, None)], client.transaction()
                numbers = seqs(batch)
                self._came_again += [it for it in numbers if it in self._committed or numbers.count(it) > 1]
                for item in batch:
                    item.accept(transaction)
                self._in_doubt.update(numbers)
                transaction.start_commit().wait(SILENCE_MAX_S)
                self._committed.update(numbers)
                self._in_doubt.difference_update(numbers)
                idle(0.05)
        finally:
            client.cut()
