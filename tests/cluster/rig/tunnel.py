"""Carries connections from loopback into a cluster, so that one client works with any cluster."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

# A Service takes a moment to learn of a pod that has just become ready.
DIAL_PATIENCE_S = 10


class Tunnel:
    def __init__(self, dial: Callable[[], socket.socket]) -> None:
        self._dial = dial
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        with near:
            if far := self._connect():
                with far:
                    back = threading.Thread(target=_copy, args=(far, near), daemon=True)
                    back.start()
                    _copy(near, far)
                    back.join()

    def _connect(self) -> socket.socket | None:
        deadline = time.monotonic() + DIAL_PATIENCE_S
        while time.monotonic() < deadline:
            with suppress(OSError):
                far = self._dial()
                far.settimeout(None)
                return far
            time.sleep(0.1)
        return None


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
