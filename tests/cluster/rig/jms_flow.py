"""Qpid JMS sends and receives in transactions, with a `failover:` URL, while a test restarts brokers."""

import json
import os
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness import wait_until
from harness.cache import cached
from harness.maven import build_java
from rig.kubernetes import ROOT, SLOW_S
from rig.namespace import AMQP_PORT, Namespace

POM = ROOT / "tests/bench/java/pom.xml"
SOURCE = ROOT / "tests/cluster/java/JmsFlow.java"
# For a pod that goes without notice. By default Qpid JMS would dial it for a minute, and back off for half of one.
IMPATIENT = "?failover.nested.transport.connectTimeout=2000&failover.maxReconnectDelay=500"


def build() -> Path:
    """The first call needs a network, which the suite's own cluster does not have."""
    return cached("cluster-jms", lambda folder: build_java(folder, POM, SOURCE), POM, SOURCE)


def url(namespace: Namespace, tls: bool, options: str) -> str:
    """As the manual gives it."""
    secret = namespace.secret("app")
    if not tls:
        return f"failover:(amqp://{secret['host']}:{AMQP_PORT}){options}"
    trust = namespace.mount("app") / "truststore.jks"
    return f"failover:(amqps://{secret['host']}:{secret['port']}?transport.trustStoreLocation={trust}){options}"


class JmsFlow:
    """Use it with `with`. At the end it checks that no committed message was lost or committed twice."""

    def __init__(
        self,
        source: Namespace,
        source_queue: str,
        target: Namespace,
        target_queue: str,
        *,
        tls: bool = True,
        options: str = "",
    ) -> None:
        self._ends = [(source, source_queue), (target, target_queue)]
        self._tls, self._options = tls, options
        self._outcomes: defaultdict[str, list[int]] = defaultdict(list)
        self._longest_wait_s = 0.0

    def __enter__(self) -> Self:
        arguments, environment = [], dict(os.environ)
        for (namespace, queue), variable in zip(self._ends, ["SEND_PASSWORD", "RECEIVE_PASSWORD"], strict=True):
            secret = namespace.secret("app")
            arguments += [url(namespace, self._tls, self._options), secret["username"], queue]
            environment[variable] = secret["password"]
        java = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        command = [*java, "-cp", f"{build()}:{build()}/*", "JmsFlow", *arguments]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        threading.Thread(target=self._listen, daemon=True).start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self._account()
        finally:
            self._process.kill()
            self._process.wait()

    def wait_flowing(self) -> None:
        """Waits until a message that is sent from now on has been received."""
        newest = max(self._outcomes["sent"], default=0) + 20
        self._wait(lambda: max(self._outcomes["received"], default=0) > newest, "a new message to be received")

    def take_longest_wait(self) -> float:
        """The most seconds between two commits of the producer, or of the consumer, since this was last asked."""
        longest, self._longest_wait_s = self._longest_wait_s, 0.0
        return longest

    def _account(self) -> None:
        self.wait_flowing()
        assert self._process.stdin
        print(file=self._process.stdin, flush=True)
        outcomes = self._outcomes
        self._wait(lambda: outcomes["stopped"], "the producer to stop")

        def missing() -> set[int]:
            return set(outcomes["sent"]) - set(outcomes["received"]) - set(outcomes["maybe-received"])

        self._wait(lambda: not missing(), "every committed message")
        for namespace, queue in self._ends:
            namespace.wait_status("Queue", queue, depth=0)
        doubled = [number for number, times in Counter(outcomes["received"]).items() if times > 1]
        assert not doubled, f"{doubled} were committed twice in {[(it.name, queue) for it, queue in self._ends]}"
        assert {*outcomes["received"], *outcomes["maybe-received"]} <= {*outcomes["sent"], *outcomes["maybe-sent"]}

    def _wait(self, probe: Callable[[], object], what: str) -> None:
        wait_until(lambda: probe() or self._process.poll() is not None, what, SLOW_S)
        assert self._process.poll() is None, "JmsFlow failed, and has said why on standard error"

    def _listen(self) -> None:
        assert self._process.stdout
        last_heard: dict[str, float] = {}
        for line in self._process.stdout:
            outcome, numbers = line.split(" ", 1)
            if outcome in ("sent", "received"):
                now = time.monotonic()
                self._longest_wait_s = max(self._longest_wait_s, now - last_heard.get(outcome, now))
                last_heard[outcome] = now
            self._outcomes[outcome] += json.loads(numbers)
