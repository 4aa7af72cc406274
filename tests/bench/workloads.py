"""The workloads of the comparison, and how each is measured. Contenders take turns within every round."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import contenders
from bench.contenders import QUEUES, SUBSCRIBERS, Contender
from bench.jms import JmsLoad
from bench.load import Load
from bench.nats import Nats
from bench.settings import MIB, Settings
from harness import RabbitMQ, configuration, idle
from harness.pod import Pod

WARM_UP_MS, TRIAL_MS, ROUND_MS = 800, 1000, 10_000
# Long enough for the JVM to compile its hot paths.
JVM_WARM_UP_MS = 6000
BACKLOG_MESSAGES = 100_000

# What each round gave, by contender.
Loads = dict[str, list[Load]]
Figures = dict[str, list[float]]
# Runs a workload against a contender for so many milliseconds.
Drive = Callable[[Contender, int], Load]


@dataclass(frozen=True)
class Workload:
    title: str
    # For amqp-load. Its defaults are one producer and one consumer of durable 1 KiB messages, 1,000 unconfirmed.
    options: Mapping[str, int] = field(default_factory=dict)
    tls: bool = False
    jms: bool = False
    # The lean client drives it, which has one producer, one consumer and no TLS.
    lean: bool = False

    @property
    def durable(self) -> bool:
        return "non_durable" not in self.options


WORKLOADS = {
    "pipelined": Workload("Durable 1 KiB, pipelined", lean=True),
    "one-at-a-time": Workload("One send at a time", {"window": 1}, lean=True),
    "small": Workload("Durable 100 B", {"size": 100}, lean=True),
    "large": Workload("Durable 64 KiB", {"size": 64 << 10, "window": 100}, lean=True),
    "non-durable": Workload("Non-durable 1 KiB", {"non_durable": 1}, lean=True),
    "queues": Workload("100 producers, consumers and queues", {"producers": QUEUES, "consumers": QUEUES, "window": 10}),
    "topic": Workload("Topic, 10 durable subscribers", {"topic": 1, "consumers": SUBSCRIBERS}),
    "transactions": Workload("JMS transactions of 10", jms=True),
    "tls": Workload("TLS", tls=True),
}


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def warm_up(settings: Settings, field: Sequence[Contender]) -> None:
    progress("warming up")
    for contender in field:
        full_ms = JVM_WARM_UP_MS if contender.name == contenders.ARTEMIS else WARM_UP_MS
        contender.drive(lean=True, duration_ms=settings.duration_ms(full_ms))


def _native(**options: Any) -> Drive:
    return lambda contender, duration_ms: contender.drive(duration_ms=duration_ms, **options)


def _slowness(load: Load) -> float:
    """Latency is measured only at a fixed rate, where it is what counts."""
    return load.end_to_end_p99_us or 1 / load.messages_per_s


def _finalists(settings: Settings, field: Sequence[Contender], drive: Drive, warm_up_ms: int) -> list[Contender]:
    """Warms each up. Of those that share a name, only the best in a trial goes on."""
    by_name: dict[str, list[Contender]] = defaultdict(list)
    for contender in field:
        drive(contender, settings.duration_ms(warm_up_ms))
        by_name[contender.name].append(contender)

    def trial(contender: Contender) -> float:
        return _slowness(drive(contender, settings.duration_ms(TRIAL_MS)))

    return [min(rivals, key=trial) if len(rivals) > 1 else rivals[0] for rivals in by_name.values()]


def _rounds(settings: Settings, field: Sequence[Contender], drive: Drive, round_ms: int) -> Loads:
    loads: Loads = {contender.name: [] for contender in field}
    for _ in range(settings.rounds):
        for contender in field:
            loads[contender.name].append(drive(contender, settings.duration_ms(round_ms)))
    return loads


def compare(settings: Settings, field: Sequence[Contender], drive: Drive, warm_up_ms: int, round_ms: int) -> Loads:
    return _rounds(settings, _finalists(settings, field, drive, warm_up_ms), drive, round_ms)


def in_turns(settings: Settings, field: Sequence[Contender], round_ms: int, **options: Any) -> Loads:
    return compare(settings, field, _native(**options), WARM_UP_MS, round_ms)


def speaking_amqp(field: Sequence[Contender]) -> list[Contender]:
    return [contender for contender in field if not isinstance(contender.server, Nats)]


def throughput(settings: Settings, field: Sequence[Contender], workload: Workload, trust: Path) -> Loads:
    progress(workload.title)
    if workload.lean:
        return in_turns(settings, field, ROUND_MS, lean=True, **workload.options)
    field = speaking_amqp(field)
    if not workload.jms:
        return in_turns(settings, field, ROUND_MS, **workload.options, **({"trust": trust} if workload.tls else {}))
    # RabbitMQ has no transactions in AMQP 1.0.
    field = [contender for contender in field if not isinstance(contender.server, RabbitMQ)]
    with JmsLoad() as jms:

        def drive(contender: Contender, duration_ms: int) -> Load:
            return jms.drive(contender.server, f"{contender.prefix}0", duration_ms)

        return compare(settings, field, drive, JVM_WARM_UP_MS, ROUND_MS)


def latency(settings: Settings, field: Sequence[Contender], rate: int) -> Loads:
    progress(f"latency at {rate:,} a second")
    return in_turns(settings, field, ROUND_MS, lean=True, rate=rate)


def backlog(settings: Settings, field: Sequence[Contender]) -> tuple[Loads, Figures, Loads]:
    """The fills, the seconds from kill -9 to the first delivery, and the drains."""
    progress("backlog")
    field = _finalists(settings, speaking_amqp(field), _native(), WARM_UP_MS)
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
                for contender in (sharer for sharer in sharing if sharer.server is server):
                    start_ms[contender.name].append(server.start_seconds * 1000)
                    memory_mib[contender.name].append(server.memory_bytes() / MIB)
    return start_ms, memory_mib


def pod_memory(settings: Settings) -> list[float]:
    """Resident MiB of an idle `weir-broker` with one queue. `weir run` also holds the code that reads manifests."""
    memory_mib = []
    for number in range(settings.rounds):
        with Pod(settings.folder / f"pod-{number}") as pod:
            pod.configure(configuration.queue("q0"))
            idle(1)
            memory_mib.append(pod.memory_bytes() / MIB)
    return memory_mib
