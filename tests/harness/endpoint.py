"""A real HTTP server for listeners to deliver to, which records what it gets."""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.certificates import Certificate
from harness.server import HOST
from harness.waiting import wait_until


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    at: float
    # Tells one connection from another.
    port: int

    @property
    def seq(self) -> int:
        return int(self.headers["ce-seq"])


def retry_after(status: int, value: object) -> bytes:
    """A reply that asks for a pause."""
    return f"HTTP/1.1 {status} X\r\nRetry-After: {value}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n".encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_: object) -> None:
        """Tests break connections on purpose."""


class Endpoint:
    """`reply` gives a status, or bytes to write before the connection is closed."""

    def __init__(
        self, certificate: Certificate | None = None, *, wants_certificate: bool = False, host: str = HOST
    ) -> None:
        self.host = host
        self.reply: Callable[[Request], int | bytes] = lambda _: 204
        self.requests: list[Request] = []
        # The requests that have not been answered.
        self.open: list[Request] = []
        self.most_open = 0
        self._changed = threading.Condition()
        self._passes: int | None = None
        self._connections: list[socket.socket] = []
        self._tls: ssl.SSLContext | None = None
        if certificate:
            self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate.authority_file)
            self._tls.load_cert_chain(certificate.file, certificate.key_file)
            self._tls.verify_mode = ssl.CERT_REQUIRED if wants_certificate else ssl.CERT_NONE
        # It keeps the port while the server is down.
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._placeholder.bind((host, 0))
        self.port: int = self._placeholder.getsockname()[1]
        self.url = f"https://localhost:{self.port}" if certificate else f"http://{host}:{self.port}"
        self._server: _Server | None = None
        self.start()

    def start(self) -> None:
        self._server = _Server((self.host, self.port), self._handler())
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.let_pass(None)
        self.stop()
        self._placeholder.close()

    def let_pass(self, count: int | None) -> None:
        """Answers so many more requests, oldest first, and holds the rest. `None` answers all."""
        with self._changed:
            self._passes = count
            self._changed.notify_all()

    def holding(self, path: str) -> int:
        return sum(request.path == path for request in list(self.open))

    def seqs(self) -> list[int]:
        return [request.seq for request in self.requests]

    def wait_for(self, count: int) -> list[Request]:
        wait_until(lambda: len(self.requests) >= count, f"{count} requests")
        return list(self.requests)

    def _answer(self, request: Request) -> int | bytes:
        with self._changed:
            self.requests.append(request)
            self.open.append(request)
            self.most_open = max(self.most_open, len(self.open))
            self._changed.wait_for(lambda: self._passes is None or (self._passes and self.open[0] is request))
            self._passes = self._passes and self._passes - 1
            self.open.remove(request)
            self._changed.notify_all()
        return self.reply(request)

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def setup(self) -> None:
                if endpoint._tls:
                    self.request = endpoint._tls.wrap_socket(self.request, server_side=True)
                endpoint._connections.append(self.request)
                super().setup()

            def do_POST(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                reply = endpoint._answer(
                    Request(self.path, headers, self._body(), time.monotonic(), self.client_address[1])
                )
                if isinstance(reply, bytes):
                    self.close_connection = True
                    self.wfile.write(reply)
                else:
                    self.wfile.write(b"HTTP/1.1 %d X\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n" % reply)

            def _body(self) -> bytes:
                if "Content-Length" in self.headers:
                    return self._read(int(self.headers["Content-Length"]))
                chunks = []
                while size := int(self.rfile.readline(), 16):
                    chunks.append(self._read(size + 2)[:-2])
                self.rfile.readline()
                return b"".join(chunks)

            def _read(self, count: int) -> bytes:
                if len(data := self.rfile.read(count)) < count:
                    raise ConnectionAbortedError
                return data

        return Handler
