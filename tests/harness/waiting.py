"""Waiting for conditions. While a thread waits here, every client that it opened goes on reading and writing."""

import select
import threading
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

# Only a failing test waits this long, so it can suit a heavily loaded machine.
TIMEOUT_S = 30.0

T = TypeVar("T")


class Pumped(Protocol):
    def fileno(self) -> int: ...
    def has_output(self) -> bool: ...
    def pump(self) -> None: ...


class _OpenClients(threading.local):
    def __init__(self) -> None:
        self.all: list[Pumped] = []


open_clients = _OpenClients()


def turn(seconds: float) -> None:
    """Waits at most `seconds` for traffic on this thread's clients, and handles it."""
    poll = select.poll()
    for client in open_clients.all:
        poll.register(client, select.POLLIN | (select.POLLOUT if client.has_output() else 0))
    poll.poll(seconds * 1000)
    for client in list(open_clients.all):
        client.pump()


def idle(seconds: float) -> None:
    """Lets time pass, for tests whose subject is time."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        turn(min(left, 0.05))


def wait_until(probe: Callable[[], T | None], what: str = "a condition", timeout: float = TIMEOUT_S) -> T:
    """Returns the first true value of `probe`."""
    began = time.monotonic()
    while not (value := probe()):
        waited = time.monotonic() - began
        if waited > timeout:
            raise TimeoutError(f"waited {timeout} s for {what}")
        # Overshooting by a tenth at most keeps both the polling cheap and a measured wait true.
        turn(min(max(waited / 10, 0.002), 0.1))
    return value


def wait_equal(probe: Callable[[], T], expected: T, timeout: float = TIMEOUT_S) -> None:
    try:
        wait_until(lambda: probe() == expected, timeout=timeout)
    except TimeoutError:
        raise TimeoutError(f"waited {timeout} s for {expected!r}, and still have {probe()!r}") from None


def stays(probe: Callable[[], object], seconds: float = 0.5) -> bool:
    """Whether `probe` is true throughout: the way to show that something does not happen."""
    deadline = time.monotonic() + seconds
    while probe():
        if time.monotonic() > deadline:
            return True
        idle(0.05)
    return False
