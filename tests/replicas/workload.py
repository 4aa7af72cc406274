"""Clients that work without pause, reconnect to any replica, and write down all that happens to them."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from harness import AmqpError, Client, Received, Receiver, Sender, idle, message
from harness.configuration import queue, topic
from harness.links import body_for
from harness.pod import Pod
from harness.waiting import open_clients
from replicas.history import Delivery, History, Operation, Outcome

# `work` is consumed in transactions, each of which sends a receipt to `plain`. `kept`, and a durable subscription
# to the topic `news`, are left until the end, so that snapshots have something to carry and the order can be checked.
ADDRESSES = PLAIN, WORK, KEPT, NEWS = "plain", "work", "kept", "news"
# The consumers of `plain` never fail, so no fault may use up one of its redeliveries.
DESTINATIONS = queue(PLAIN, redelivery={"limit": 0}), queue(WORK), queue(KEPT), topic(NEWS)
SUBSCRIBER = "subscriber"
# Between operations. It leaves the cores to the brokers.
PAUSE_S = 0.03
# After this much silence a client tries another replica. Patient ones stay to hear what a deposed leader answers.
PATIENCE_S, LONG_PATIENCE_S = 2.0, 12.0
ROLLBACK_SHARE = 0.1
SIZES, SIZE_WEIGHTS = (10, 1000, 20_000, 700_000), (100, 100, 10, 1)

Role = Callable[["Session"], None]


class Session:
    """One connection's work."""

    def __init__(self, workload: "Workload", name: str, client: Client, chance: random.Random) -> None:
        self._workload, self._history = workload, workload.history
        self._name, self._client, self._chance = name, client, chance
        self._senders: dict[str, Sender] = {}
        self._receivers: dict[str, Receiver] = {}

    def send(self) -> None:
        """Several at once, so that a fault finds some in flight."""
        started = []
        try:
            for address in (PLAIN, WORK, self._chance.choice(ADDRESSES)):
                sender, operation = self._sender(address), self._begin()
                started.append((operation, sender.start(self._message(operation, address))))
            for operation, send in started:
                operation.outcome = Outcome.FAILED if send.outcome() else Outcome.DONE
                operation.ended = time.monotonic()
        finally:
            for operation, _ in started:
                self._end(operation)

    def send_in_transaction(self) -> None:
        with self._transaction() as (operation, transaction):
            for address in ADDRESSES:
                self._sender(address).send(self._message(operation, address), transaction)

    def receive_in_transaction(self) -> None:
        if batch := self._fetch(WORK, 8):
            with self._transaction() as (operation, transaction):
                for name, received in batch:
                    operation.receives.append(name)
                    received.accept(transaction)
                self._sender(PLAIN).send(self._message(operation, PLAIN), transaction)

    def receive(self, address: str = PLAIN, count: int = 30) -> None:
        operation = self._begin()
        for name, received in self._fetch(address, count):
            operation.receives.append(name)
            received.accept()
        if operation.receives:
            self._end(operation)

    @contextmanager
    def _transaction(self) -> Iterator[tuple[Operation, Any]]:
        operation = self._begin()
        operation.transacted, operation.outcome = True, Outcome.FAILED
        try:
            transaction = self._client.transaction()
            yield operation, transaction
            if self._chance.random() < ROLLBACK_SHARE:
                transaction.rollback()
                return
            operation.outcome = Outcome.UNKNOWN
            transaction.commit()
            operation.outcome = Outcome.DONE
        except AmqpError as error:
            if error.condition == "amqp:transaction:rollback":
                operation.outcome = Outcome.FAILED
            raise
        finally:
            self._end(operation)

    def _fetch(self, address: str, count: int) -> list[tuple[str, Received]]:
        """It drains, so that no credit is left over and each delivery is known to be later than its request."""
        if address not in self._receivers:
            self._receivers[address] = self._client.receiver(address, subscription=NEWS if address == NEWS else "")
        asked = time.monotonic()
        batch = [(f"{address}/{item.seq}", item) for item in self._receivers[address].drain(count)]
        for name, item in batch:
            intact = item.message.body == body_for(item.seq, item.message.properties["size"])
            delivery = Delivery(name, asked, time.monotonic(), item.message.delivery_count > 0, intact)
            self._history.deliveries.append(delivery)
        return batch

    def _sender(self, address: str) -> Sender:
        if address not in self._senders:
            self._senders[address] = self._client.sender(address)
        return self._senders[address]

    def _message(self, operation: Operation, address: str) -> Any:
        seq, (size,) = next(self._workload.numbers), self._chance.choices(SIZES, SIZE_WEIGHTS)
        operation.sends.append(f"{address}/{seq}")
        return message(seq, body_for(seq, size), {"size": size})

    def _begin(self) -> Operation:
        return Operation(self._name, time.monotonic())

    def _end(self, operation: Operation) -> None:
        operation.ended = operation.ended or time.monotonic()
        self._history.operations.append(operation)


class Workload:
    """The clients run, each on a thread, inside `with`."""

    def __init__(self, pods: Sequence[Pod], seed: int) -> None:
        self.history = History(ordered=[KEPT, NEWS])
        self.numbers = itertools.count()
        self._pods, self._seed = pods, seed
        self._stopping = threading.Event()
        self._crashes: list[Exception] = []
        roles: list[Role] = [Session.send, Session.send_in_transaction, Session.receive, Session.receive_in_transaction]
        self._threads = [
            threading.Thread(target=self._run, args=(role, patience_s), daemon=True)
            for role in roles
            for patience_s in (PATIENCE_S, LONG_PATIENCE_S)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        if self._crashes:
            raise self._crashes[0]

    def subscribe(self, leader: Pod) -> None:
        with leader.connect(container=SUBSCRIBER) as client:
            client.receiver(NEWS, subscription=NEWS)

    def drain(self, leader: Pod) -> None:
        """Consumes all that is stored. Receipts go first, to date the commits whose outcome is unknown."""
        held = leader.destination(PLAIN)["states"]["redelivery_count_exceeded"]
        assert held == 0, f"{held} healthy messages have had a failed delivery"
        with leader.connect(container=SUBSCRIBER) as client:
            session = Session(self, "drain", client, random.Random(self._seed))
            for address in ADDRESSES:
                deadline = time.monotonic() + 120
                while leader.depth(address):
                    assert time.monotonic() < deadline, f"{address} holds messages that it does not deliver"
                    session.receive(address, 1000)

    def _run(self, role: Role, patience_s: float) -> None:
        name = f"{role.__name__}-{patience_s:g}"
        chance = random.Random(f"{self._seed} {name}")
        try:
            while not self._stopping.wait(PAUSE_S):
                with suppress(AmqpError, OSError):
                    self._work(role, name, chance, patience_s)
                for client in list(open_clients.all):
                    assert isinstance(client, Client)
                    client.cut()
        except Exception as error:
            self._crashes.append(error)

    def _work(self, role: Role, name: str, chance: random.Random, patience_s: float) -> None:
        pod = chance.choice(self._pods)
        client = Client(pod.port, host=pod.host, idle_timeout_s=patience_s)
        session = Session(self, f"{name}@{pod.folder.name}", client, chance)
        while not self._stopping.is_set():
            role(session)
            idle(chance.uniform(0, 2 * PAUSE_S))
        client.close()
