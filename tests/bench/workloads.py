"""The workloads of the comparison, and how each is measured. Contenders take turns within every round."""

import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import contenders
from bench.contenders import QUEUES, SUBSCRIBERS, Contender
from bench.load import Load
from bench.settings import MIB, Settings
from harness import RabbitMQ, idle

ROUND_MS, WARM_UP_MS, LATENCY_ROUND_MS = 1200, 600, 3000
# Long enough for the JVM to compile its hot paths.
FIRST_WARM_UP_MS = 6000
BACKLOG_MESSAGES = 100_000

# What each round gave, by contender.
Loads = dict[str, list[Load]]
Figures = dict[str, list[float]]


@dataclass(frozen=True)
class Workload:
    title: str
    # For amqp-load. Its defaults are one producer and one consumer of durable 1 KiB messages, 1,000 unconfirmed.
    options: Mapping[str, int] = field(default_factory=dict)
    tls: bool = False

    @property
    def durable(self) -> bool:
        return "non_durable" not in self.options


WORKLOADS = {
    "pipelined": Workload("Durable 1 KiB, pipelined"),
    "one-at-a-time": Workload("One send at a time", {"window": 1}),
    "small": Workload("Durable 100 B", {"size": 100}),
    "large": Workload("Durable 64 KiB", {"size": 64 << 10, "window": 100}),
    "non-durable": Workload("Non-durable 1 KiB", {"non_durable": 1}),
    "queues": Workload("100 producers, consumers and queues", {"producers": QUEUES, "consumers": QUEUES, "window": 10}),
    "topic": Workload("Topic, 10 durable subscribers", {"topic": 1, "consumers": SUBSCRIBERS}),
    "transactions": Workload("Transactions of 10", {"transaction": 10}),
    "tls": Workload("TLS", tls=True),
}


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def warm_up(settings: Settings, field: Sequence[Contender]) -> None:
    progress("warming up")
    for contender in field:
        full_ms = FIRST_WARM_UP_MS if contender.name == contenders.ARTEMIS else ROUND_MS
        contender.drive(duration_ms=settings.duration_ms(full_ms))


def in_turns(settings: Settings, field: Sequence[Contender], round_ms: int, **options: Any) -> Loads:
    for contender in field:
        contender.drive(duration_ms=settings.duration_ms(WARM_UP_MS), **options)
    loads: Loads = {contender.name: [] for contender in field}
    for _ in range(settings.rounds):
        for contender in field:
            idle(0.1)  # For the last one's housekeeping to end.
            loads[contender.name].append(contender.drive(duration_ms=settings.duration_ms(round_ms), **options))
    return loads


def throughput(settings: Settings, field: Sequence[Contender], workload: Workload, trust: Path) -> Loads:
    progress(workload.title)
    if "transaction" in workload.options:  # RabbitMQ has none in AMQP 1.0.
        field = [contender for contender in field if not isinstance(contender.server, RabbitMQ)]
    return in_turns(settings, field, ROUND_MS, **workload.options, **({"trust": trust} if workload.tls else {}))


def latency(settings: Settings, field: Sequence[Contender], rate: int) -> Loads:
    progress(f"latency at {rate:,} a second")
    return in_turns(settings, field, LATENCY_ROUND_MS, rate=rate)


def backlog(settings: Settings, field: Sequence[Contender]) -> tuple[Loads, Figures, Loads]:
    """The fills, the seconds from kill -9 to the first delivery, and the drains."""
    progress("backlog")
    count = settings.scaled(BACKLOG_MESSAGES)
    fills: Loads = defaultdict(list)
    restarts: Figures = defaultdict(list)
    drains: Loads = defaultdict(list)
    for _ in range(settings.rounds):
        for contender in field:
            fills[contender.name].append(contender.drive(receives=False, count=count))
            if not contender.syncs:
                idle(1)  # Or it might lose what it has confirmed.
            killed_at = time.monotonic()
            contender.server.crash_and_restart()
            drains[contender.name].append(contender.drive(sends=False, count=count))
            restarts[contender.name].append(drains[contender.name][-1].first_message_at - killed_at)
            idle(0.5)  # For the acknowledgements to reach the disk before the next kill.
    return fills, restarts, drains


def footprint(settings: Settings) -> tuple[Figures, Figures]:
    """Milliseconds from start to ready with one queue and an empty data folder, and resident MiB a second later."""
    progress("start time and idle memory")
    start_ms: Figures = defaultdict(list)
    memory_mib: Figures = defaultdict(list)
    for number in range(settings.rounds):
        for make in (contenders.weir, contenders.artemis, contenders.rabbitmq):
            sharing = make(settings.folder / f"empty-{number}", 1)
            with sharing[0].server as server:
                idle(1)
                for contender in sharing:
                    start_ms[contender.name].append(server.start_seconds * 1000)
                    memory_mib[contender.name].append(server.memory_bytes() / MIB)
    return start_ms, memory_mib
