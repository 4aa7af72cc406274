"""The senders and receivers of a `Client`, and the messages that cross them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from proton import Delivery, Described, Endpoint, Link, Message, Terminus, symbol, ulong

from harness.waiting import TIMEOUT_S

if TYPE_CHECKING:
    from harness.client import Client, Transaction

T = TypeVar("T")

DECLARED = 0x33
TRANSACTIONAL_STATE = 0x34


class AmqpError(Exception):
    """An error from the broker. `scope` is what it ended: `delivery`, `link`, `session` or `connection`."""

    def __init__(self, scope: str, condition: str, description: str, info: dict[str, Any]) -> None:
        super().__init__(f"{scope}: {condition}: {description} {info or ''}")
        self.scope, self.condition, self.description, self.info = scope, condition, description, info

    @classmethod
    def of(cls, condition: Any, scope: str) -> AmqpError:
        if not condition:
            return cls(scope, "", "ended with no error", {})
        return cls(scope, str(condition.name), condition.description or "", dict(condition.info or {}))


def message(seq: int | None = None, body: Any = b"", properties: dict[str, Any] | None = None, **fields: Any) -> Any:
    """A durable Proton message with the property `seq`. Bytes go as a data section, other bodies as a value."""
    properties = {**({} if seq is None else {"seq": seq}), **(properties or {})}
    defaults = {"durable": True, "inferred": isinstance(body, bytes)}
    return Message(body=body, properties=properties or None, **{**defaults, **fields})


def messages(count: int, size: int = 0, first: int = 0, **fields: Any) -> Iterator[Any]:
    """Numbered messages with bodies of `size` bytes."""
    return (message(seq, body_for(seq, size), **fields) for seq in range(first, first + count))


def body_for(seq: int, size: int) -> bytes:
    """A body that differs for each `seq`, so that a receiver can check it."""
    word = b"<%d>" % seq
    return (word * (size // len(word) + 1))[:size]


def seqs(received: Iterable[Received]) -> list[int]:
    return [item.seq for item in received]


class _Link:
    def __init__(self, client: Client, link: Any) -> None:
        self.client, self.link = client, link
        link.open()
        self.wait(lambda: not link.state & Endpoint.REMOTE_UNINIT, "the broker's attach")
        if (link.remote_target if link.is_sender else link.remote_source).type == Terminus.UNSPECIFIED:
            raise self.wait_error()

    @property
    def error(self) -> AmqpError | None:
        """Why the link, its session or its connection ended, if one has."""
        for scope, endpoint in (("link", self.link), ("session", self.link.session)):
            if endpoint.remote_condition or endpoint.state & Endpoint.REMOTE_CLOSED:
                return AmqpError.of(endpoint.remote_condition, scope)
        return self.client.error

    def wait_error(self) -> AmqpError:
        return self.client.wait(lambda: self.error, "the link to end")

    def wait(self, probe: Callable[[], T | None], what: str, timeout: float = TIMEOUT_S) -> T:
        def checked() -> T | None:
            if not (value := probe()) and (error := self.error):
                raise error
            return value

        return self.client.wait(checked, what, timeout)

    def close(self) -> None:
        """For a durable subscription, this unsubscribes. Close the client to keep it."""
        self.link.close()
        self.wait_error()


class Send:
    """A message on its way to the broker."""

    def __init__(self, sender: Sender, delivery: Any) -> None:
        self._sender, self._delivery = sender, delivery
        self._done = False
        self.accepted = False
        self.error: AmqpError | None = None
        self.data: Any = None

    def done(self) -> bool:
        """Whether the outcome has come. From then on `accepted` or `error` is set."""
        if not self._done and (state := self._delivery.remote_state):
            self._done = True
            if state == Delivery.REJECTED:
                self.error = AmqpError.of(self._delivery.remote.condition, "delivery")
            elif state == TRANSACTIONAL_STATE:
                self.error = _transactional_error(self._delivery.remote.data[1])
            elif state == DECLARED:
                self.data = self._delivery.remote.data
            elif state != Delivery.ACCEPTED:
                self.error = AmqpError("delivery", "", f"the outcome is {state}", {})
            self.accepted = not self.error
            self._delivery.settle()
        return self._done

    def outcome(self, timeout: float = TIMEOUT_S) -> AmqpError | None:
        """Waits, and returns the refusal or `None`."""
        self._sender.wait(self.done, "a send's outcome", timeout)
        return self.error

    def wait(self, timeout: float = TIMEOUT_S) -> None:
        if error := self.outcome(timeout):
            raise error


def _transactional_error(outcome: Any) -> AmqpError | None:
    if outcome.descriptor == int(Delivery.ACCEPTED):
        return None
    condition, description, info = [*list(outcome.value[0].value), None, None][:3]
    return AmqpError("delivery", str(condition), description or "", dict(info or {}))


class Sender(_Link):
    def start(self, message: Any, transaction: Transaction | None = None) -> Send:
        """Sends a Proton message, or encoded bytes, without waiting. Proton holds it back until there is credit."""
        delivery = self.link.delivery(self.link.delivery_tag())
        if transaction:
            delivery.local.data = [transaction.id]
            delivery.update(TRANSACTIONAL_STATE)
        self.link.stream(message if isinstance(message, bytes) else message.encode())
        self.link.advance()
        if self.link.snd_settle_mode == Link.SND_SETTLED:
            delivery.settle()
        self.client.flush()
        return Send(self, delivery)

    def send(self, message: Any, transaction: Transaction | None = None) -> None:
        """Returns once the message is accepted."""
        self.start(message, transaction).wait()

    def refusal(self, message: Any) -> AmqpError:
        """Sends a message that must be refused."""
        error = self.start(message).outcome()
        assert error, "the message was accepted"
        return error

    def send_all(self, messages: Iterable[Any], window: int = 200) -> None:
        """Returns once all are accepted, with at most `window` awaiting their outcome."""
        pending: deque[Send] = deque()
        for message in messages:
            pending.append(self.start(message))
            if len(pending) >= window:
                pending.popleft().wait()
        for send in pending:
            send.wait()


class Received:
    """A message that the client holds until it is given an outcome."""

    def __init__(self, client: Client, delivery: Any, encoded: bytes) -> None:
        self._client, self._delivery = client, delivery
        self.encoded = encoded
        self.message = Message()
        self.message.decode(encoded)

    @property
    def seq(self) -> int:
        return int(self.message.properties["seq"])

    def accept(self, transaction: Transaction | None = None) -> None:
        if transaction:
            self._delivery.local.data = [transaction.id, Described(ulong(Delivery.ACCEPTED), [])]
        self._settle(TRANSACTIONAL_STATE if transaction else Delivery.ACCEPTED)

    def release(self) -> None:
        self._settle(Delivery.RELEASED)

    def reject(self) -> None:
        self._settle(Delivery.REJECTED)

    def fail(self, *, undeliverable_here: bool = False) -> None:
        self._delivery.local.failed = True
        self._delivery.local.undeliverable = undeliverable_here
        self._settle(Delivery.MODIFIED)

    def annotate(self, key: str, value: str) -> None:
        """Gives the message back with one more annotation."""
        self._delivery.local.annotations = {symbol(key): value}
        self._settle(Delivery.MODIFIED)

    def _settle(self, state: int) -> None:
        self._delivery.update(state)
        self._delivery.settle()
        self._client.flush()


class Receiver(_Link):
    """Grants credit only when asked to, or when `receive` or `take` would otherwise wait in vain."""

    def flow(self, credit: int) -> None:
        if credit > 0:
            self.link.flow(credit)
            self.client.flush()

    def poll(self) -> Received | None:
        """A message that has already arrived."""
        while (delivery := self.link.current) and delivery.aborted:
            delivery.settle()
        if not delivery or delivery.partial:
            return None
        encoded = self.link.recv(delivery.pending)
        self.link.advance()
        return Received(self.client, delivery, encoded)

    def receive(self, timeout: float = TIMEOUT_S) -> Received:
        """The next message, unsettled."""
        self.flow(1 - self.link.credit)
        return self.poll() or self.wait(self.poll, "a message", timeout)

    def take(self, count: int, *, accept: bool = True) -> list[Received]:
        """The next `count` messages, each accepted as it comes."""
        taken: list[Received] = []
        while left := count - len(taken):
            if self.link.credit < 100:
                self.flow(min(left, 200) - self.link.credit)
            taken.append(self.receive())
            if accept:
                taken[-1].accept()
        return taken

    def drain(self, credit: int = 1000) -> list[Received]:
        """Adds credit, and returns all that the broker can deliver for it now, unsettled."""
        self.link.drain(credit)
        self.wait(lambda: not self.link.draining(), "the end of a drain")
        self.link.drain_mode = False
        received: list[Received] = []

        def collected() -> bool:
            received.extend(iter(self.poll, None))
            return not self.link.queued

        self.wait(collected, "the rest of a message")
        return received

    def take_all(self) -> list[Received]:
        """Accepts messages until a drain finds none."""
        taken: list[Received] = []
        while batch := self.drain(500):
            for item in batch:
                item.accept()
            taken += batch
        return taken
