"""Three replicas: how soon they serve after losing a leader, their rate, and what rebuilding one costs."""

import itertools
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.confined import BUDGET_BYTES, CGROUP_BYTES
from bench.contenders import RABBITMQ_LAUNCHER
from bench.load import Load, cpu_seconds, load
from bench.report import Report, figure, mib, spread
from bench.settings import Settings
from bench.workloads import progress
from harness import AmqpError, RabbitMQ, idle, message, seqs, wait_until
from harness.configuration import configuration, queue
from harness.confinement import MemoryCgroup
from harness.group import Group
from harness.pod import Pod
from harness.server import Server

QUEUES = queue("orders"), queue("live")
ROUND_MS, WARM_UP_MS = 3000, 1500
RESUME_S_MAX, TIMES_RABBITMQ_MIN = 3, 3
BACKLOG_MESSAGES, LIVE_PER_S, LIVE_SLICE_MS = 1_000_000, 5000, 2000
CATCH_UP_S_MAX = 150
WEIR, CARRIED, QUORUM = "Weir, at the leader", "Weir, through a follower", "RabbitMQ quorum, at the leader"
# A stopped process closes no socket, so the others see what they would see of a lost machine.
DEATHS: dict[str, Callable[[Pod], None]] = {
    "kill -9": Pod.kill,
    "Silence (SIGSTOP)": Pod.pause,
    "SIGTERM": Pod.terminate,
}


def replicas(settings: Settings, report: Report) -> None:
    """Three replicas: failover, the rate beside a three-node RabbitMQ quorum queue, and rebuilding one under load."""
    for part in (_failover, _rate, _catch_up):
        part(settings, report)


@contextmanager
def _group(folder: Path, *, confined: bool = False) -> Iterator[Group]:
    with ExitStack() as stack:
        cgroups = [stack.enter_context(MemoryCgroup(CGROUP_BYTES)) for _ in range(3 * confined)]
        group = stack.enter_context(Group(folder, 3))
        for pod, cgroup in zip(group.pods, cgroups, strict=False):
            pod.launcher = cgroup.launcher
        group.start().configure(*QUEUES)
        yield group
    shutil.rmtree(folder)


def _failover(settings: Settings, report: Report) -> None:
    progress("failover")
    numbers, accepted = itertools.count(), []
    seconds: dict[str, list[float]] = {name: [] for name in DEATHS}

    def send(pod: Pod) -> bool:
        with suppress(AmqpError, ConnectionError), pod.connect() as client:
            client.sender("orders").send(message(seq := next(numbers), bytes(1024)))
            accepted.append(seq)
            return True
        return False

    with _group(settings.folder / "failover") as group:
        for _, (name, death) in itertools.product(range(2 * settings.rounds), DEATHS.items()):
            leader = group.whole()
            survivor = group.others(leader)[0]
            load(leader, send="live", receive="live", duration_ms=500)
            sender = survivor.connect().sender("orders")
            began = time.monotonic()
            death(leader)
            # Until this connection is cut, a leader that is stopping may still accept sends.
            with suppress(AmqpError):
                while True:
                    sender.send(message(seq := next(numbers), bytes(1024)))
                    accepted.append(seq)
            while not send(survivor):
                assert time.monotonic() - began < 60, f"sends did not resume:\n{group.describe()}"
                idle(0.01)
            seconds[name].append(time.monotonic() - began)
            leader.kill()
            leader.start()
        missing = set(accepted) - set(seqs(group.whole().connect().receiver("orders").take_all()))
        assert not missing, f"accepted messages were lost: {sorted(missing)[:10]}"
    rows = [[name, f"{median(times):.2f} s", f"{max(times):.2f} s"] for name, times in seconds.items()]
    report.table(["The leader's end", "Until a send is accepted, median", f"Worst of {2 * settings.rounds}"], rows)
    worst = max(map(max, seconds.values()))
    goal = f"Sends resume within {RESUME_S_MAX} s of a leader's death"
    report.goal(goal, f"{worst:.2f} s at worst", holds=worst <= RESUME_S_MAX)


@dataclass(frozen=True)
class _Entrant:
    entrance: Server
    address: str
    nodes: Sequence[Server]

    def drive(self, duration_ms: int, window: int) -> tuple[Load, float]:
        """Also returns the microseconds of CPU that all nodes together spent on a message."""
        before = self._cpu_s()
        result = load(self.entrance, send=self.address, receive=self.address, duration_ms=duration_ms, window=window)
        return result, (self._cpu_s() - before) * 1e6 / result.messages

    def _cpu_s(self) -> float:
        return sum(cpu_seconds(node.pid) for node in self.nodes)


def _rate(settings: Settings, report: Report) -> None:
    progress("starting three RabbitMQ nodes")
    with ExitStack() as stack:
        nodes = RabbitMQ.cluster(settings.folder / "rabbitmq", 3, {"orders": {"x-queue-type": "quorum"}})
        for node in nodes:
            node.launcher = RABBITMQ_LAUNCHER
            stack.enter_context(node)

        def quorum_leader() -> RabbitMQ | None:
            members = nodes[0].quorum_members("orders")
            whole = sorted(members.values()) == ["follower", "follower", "leader"]
            return next(node for node in nodes if members[node.node] == "leader") if whole else None

        rabbit = wait_until(quorum_leader, "the quorum queue to have three voters", 60)
        group = stack.enter_context(_group(settings.folder / "rate"))
        leader = group.whole()
        field = {
            WEIR: _Entrant(leader, "orders", group.pods),
            CARRIED: _Entrant(group.others(leader)[0], "orders", group.pods),
            QUORUM: _Entrant(rabbit, rabbit.address("orders"), nodes),
        }
        progress("rates")
        for entrant in field.values():
            entrant.drive(settings.duration_ms(WARM_UP_MS), 1000)
        pipelined: dict[str, list[tuple[Load, float]]] = {name: [] for name in field}
        confirms: dict[str, list[float]] = {name: [] for name in field}
        for _, (name, entrant) in itertools.product(range(settings.rounds), field.items()):
            idle(0.5)  # For the last one's housekeeping to end.
            pipelined[name].append(entrant.drive(settings.duration_ms(ROUND_MS), 1000))
            confirms[name].append(entrant.drive(settings.duration_ms(ROUND_MS // 3), 1)[0].confirm_p50_us)
    rates = {name: [run.messages_per_s for run, _ in runs] for name, runs in pipelined.items()}
    report.table(
        ["Three nodes", "Messages a second", "All nodes' CPU, µs each", "One at a time: confirm p50, µs"],
        [[n, spread(rates[n]), spread([cpu for _, cpu in pipelined[n]]), spread(confirms[n])] for n in field],
    )
    ratio = median(rates[WEIR]) / median(rates[QUORUM])
    goal = f"At least {TIMES_RABBITMQ_MIN} times the rate of a three-node quorum queue"
    report.goal(goal, f"{ratio:.2f} times", holds=ratio >= TIMES_RABBITMQ_MIN)


def _catch_up(settings: Settings, report: Report) -> None:
    count = settings.scaled(BACKLOG_MESSAGES)
    progress(f"rebuilding a replica with {count:,} messages")
    with _group(settings.folder / "catch-up", confined=True) as group, ThreadPoolExecutor(1) as pool:
        load(group.whole(), send="orders", count=count)
        leader = group.whole()
        new = group.others(leader)[0]

        def live() -> Load:
            return load(leader, send="live", receive="live", rate=LIVE_PER_S, duration_ms=LIVE_SLICE_MS)

        def rebuild() -> float:
            began = time.monotonic()
            new.start()
            group.whole(CATCH_UP_S_MAX)
            return time.monotonic() - began

        before = live()
        new.wipe()
        rebuilding = pool.submit(rebuild)
        during = [live()]
        while not rebuilding.done():
            during.append(live())
        seconds = rebuilding.result()
        peaks = {"The new replica's": new.memory_bytes("VmHWM"), "The leader's": leader.memory_bytes("VmHWM")}
        group.promote(new, configuration(*QUEUES))
        load(new, receive="orders", count=count)
    pace = sum(run.messages for run in during) / sum(run.seconds for run in during)
    p99_ms = [before.end_to_end_p99_us / 1000, max(run.end_to_end_p99_us for run in during) / 1000]
    report.table(
        [f"Rebuilding a replica with {count:,} messages", ""],
        [
            ["From its start until it votes and is in sync", f"{seconds:.1f} s"],
            [f"Another queue, offered {LIVE_PER_S:,} a second", f"{figure(pace)} a second"],
            ["Its end-to-end p99 before, and at worst meanwhile", f"{figure(p99_ms[0])} and {figure(p99_ms[1])} ms"],
            *([f"{whose} peak memory", mib(peak)] for whose, peak in peaks.items()),
        ],
    )
    report.note("The new replica was then made the leader, and delivered every message in order.")
    for whose, peak in peaks.items():
        report.memory_goal(f"{whose} peak memory", peak, BUDGET_BYTES)
