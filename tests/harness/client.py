"""A blocking AMQP 1.0 client on Qpid Proton's protocol engine. A client belongs to the thread that opened it."""

import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from proton import Connection, Described, Endpoint, Link, Message, SSLDomain, Terminus, Transport, symbol, ulong

from harness.certificates import Certificate
from harness.links import AmqpError, Receiver, Send, Sender
from harness.waiting import TIMEOUT_S, open_clients, wait_until

T = TypeVar("T")

SELECTOR_FILTER = ulong(0x0000468C00000004)


class Client:
    """One connection. Whatever the broker refuses is raised as an `AmqpError`."""

    def __init__(
        self,
        port: int,
        user: str | None = None,
        password: str | None = None,
        *,
        host: str = "127.0.0.1",
        mechanism: str | None = None,
        trust: Path | None = None,
        certificate: Certificate | None = None,
        container: str | None = None,
        sole: bool = False,
        idle_timeout_s: float = 0,
        max_frame_bytes: int = 0,
        wait: bool = True,
    ) -> None:
        self.connection = Connection()
        self.connection.container = container or str(uuid.uuid4())
        self.connection.hostname = "localhost"
        if sole:
            self.connection.desired_capabilities = ["sole-connection-for-container"]
        if user is not None:
            self.connection.user, self.connection.password = user, password
        self.transport = Transport()
        self.transport.idle_timeout = idle_timeout_s
        if max_frame_bytes:
            self.transport.max_frame_size = max_frame_bytes
        sasl = self.transport.sasl()
        sasl.allow_insecure_mechs = True
        sasl.allowed_mechs(mechanism or ("PLAIN" if user else "EXTERNAL" if certificate else "ANONYMOUS"))
        if trust:
            domain = SSLDomain(SSLDomain.MODE_CLIENT)
            domain.set_trusted_ca_db(str(trust))
            domain.set_peer_authentication(SSLDomain.VERIFY_PEER_NAME)
            if certificate:
                domain.set_credentials(str(certificate.file), str(certificate.key_file), None)
            self.transport.ssl(domain).peer_hostname = "localhost"
        self.transport.bind(self.connection)
        self._socket = socket.create_connection((host, port), TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)
        self._session: Any = None
        self._coordinator: Sender | None = None
        self.ended = False
        open_clients.all.append(self)
        self.connection.open()
        self.flush()
        if wait:
            self.wait_open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait_open(self) -> None:
        self.wait(lambda: self.connection.state & Endpoint.REMOTE_ACTIVE, "the broker's open")
        if "amqp:connection-establishment-failed" in (self.connection.remote_properties or {}):
            raise self.wait_error()

    def fileno(self) -> int:
        return self._socket.fileno()

    def has_output(self) -> bool:
        return bool(self.transport.pending() > 0)

    def flush(self) -> None:
        """Writes what the socket takes now. The rest goes out during the next wait."""
        while not self.ended and (pending := self.transport.pending()) > 0:
            try:
                self.transport.pop(self._socket.send(self.transport.peek(pending)))
            except BlockingIOError:
                return
            except OSError:
                return  # The next read finds the broker's last words, then the end.

    def pump(self) -> None:
        while not self.ended:
            capacity = self.transport.capacity()
            if capacity == 0:
                break
            try:
                data = self._socket.recv(capacity) if capacity > 0 else b""
            except BlockingIOError:
                break
            except OSError:
                data = b""
            if not data:
                self.flush()
                self.transport.close_tail()
                self.cut()
                return
            with suppress(Exception):  # Proton keeps the cause in the transport's condition.
                self.transport.push(data)
        self.transport.tick(time.monotonic())
        self.flush()

    @property
    def error(self) -> AmqpError | None:
        """Why the connection ended, if it has."""
        if self.ended or self.connection.state & Endpoint.REMOTE_CLOSED:
            return AmqpError.of(self.connection.remote_condition or self.transport.condition, "connection")
        return None

    def wait_error(self, timeout: float = TIMEOUT_S) -> AmqpError:
        return wait_until(lambda: self.error, "the connection to end", timeout)

    def wait(self, probe: Callable[[], T | None], what: str, timeout: float = TIMEOUT_S) -> T:
        """Like `wait_until`, but raises as soon as the connection ends."""

        def checked() -> T | None:
            if not (value := probe()) and (error := self.error):
                raise error
            return value

        self.flush()
        return wait_until(checked, what, timeout)

    def close(self) -> None:
        self.connection.close()
        self.flush()
        self.wait_error()
        self.cut()

    def cut(self) -> None:
        """Drops the socket without a word, as a crashed client would."""
        if not self.ended:
            self.ended = True
            open_clients.all.remove(self)
            self._socket.close()

    def session(self) -> Any:
        """A new session. Links share one unless they are given their own."""
        session = self.connection.session()
        session.open()
        self.wait(lambda: not session.state & Endpoint.REMOTE_UNINIT, "the broker's begin")
        return session

    def _shared_session(self) -> Any:
        self._session = self._session or self.session()
        return self._session

    def sender(self, address: str | None, *, kind: str = "", presettled: bool = False, session: Any = None) -> Sender:
        """With no address, an anonymous sender. `kind` is a capability: `queue` or `topic`."""
        link = (session or self._shared_session()).sender(str(uuid.uuid4()))
        link.target.address = address
        link.snd_settle_mode = Link.SND_SETTLED if presettled else Link.SND_UNSETTLED
        if kind:
            link.target.capabilities.put_symbol(symbol(kind))
        return Sender(self, link)

    def receiver(
        self,
        address: str,
        *,
        kind: str = "",
        selector: str = "",
        credit: int = 0,
        browse: bool = False,
        subscription: str = "",
        max_message_bytes: int = 0,
        presettled: bool = False,
        session: Any = None,
    ) -> Receiver:
        """`subscription` names a durable subscription, which belongs to this client's `container`."""
        link = (session or self._shared_session()).receiver(subscription or str(uuid.uuid4()))
        link.source.address = address
        link.max_message_size = max_message_bytes
        link.snd_settle_mode = Link.SND_SETTLED if presettled or browse else Link.SND_UNSETTLED
        if kind or subscription:
            link.source.capabilities.put_symbol(symbol(kind or "topic"))
        if selector:
            link.source.filter.put_dict({symbol("jms-selector"): Described(SELECTOR_FILTER, selector)})
        if browse:
            link.source.distribution_mode = Terminus.DIST_MODE_COPY
        if subscription:
            link.source.durability, link.source.expiry_policy = Terminus.DELIVERIES, Terminus.EXPIRE_NEVER
        receiver = Receiver(self, link)
        receiver.flow(credit)
        return receiver

    def transaction(self) -> "Transaction":
        if not self._coordinator:
            link = self._shared_session().sender(str(uuid.uuid4()))
            link.target.type = Terminus.COORDINATOR
            link.target.capabilities.put_symbol(symbol("amqp:local-transactions"))
            self._coordinator = Sender(self, link)
        return Transaction(self._coordinator)


class Transaction:
    """A local transaction. Pass it to `Sender.send` and `Received.accept`."""

    def __init__(self, coordinator: Sender) -> None:
        self._coordinator = coordinator
        declare = coordinator.start(Message(body=Described(symbol("amqp:declare:list"), [None])))
        declare.wait()
        self.id: bytes = declare.data[0]

    def commit(self) -> None:
        self.start_commit().wait()

    def start_commit(self) -> Send:
        return self._discharge(fail=False)

    def rollback(self) -> None:
        self._discharge(fail=True).wait()

    def _discharge(self, fail: bool) -> Send:
        return self._coordinator.start(Message(body=Described(symbol("amqp:discharge:list"), [self.id, fail])))
