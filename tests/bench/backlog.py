"""A weekend's backlog: fill, crash, restart and drain."""

import time
from dataclasses import dataclass

from bench.confined import BUDGET_BYTES, confined_weir, peak_bytes
from bench.load import Load, load
from bench.report import Report, figure, mib
from bench.settings import Settings
from harness import queue, wait_equal


@dataclass(frozen=True)
class Run:
    live: Load
    fill: Load
    restart_s: float
    drain: Load
    peak_bytes: int

    @property
    def cpu_us(self) -> float:
        return self.fill.broker_cpu_us + self.drain.broker_cpu_us


def measure(settings: Settings, count: int) -> Run:
    with confined_weir(settings, queue("orders")) as weir:
        live = load(weir, send="orders", receive="orders", duration_ms=settings.duration_ms(3000))
        fill = load(weir, send="orders", count=count)
        peak = peak_bytes(weir)
        killed_at = time.monotonic()
        weir.crash_and_restart()
        drain = load(weir, receive="orders", count=count)
        wait_equal(lambda: weir.depth("orders"), 0)
        return Run(live, fill, drain.first_message_at - killed_at, drain, max(peak, peak_bytes(weir)))


def backlog(settings: Settings, report: Report) -> None:
    """1 and 10 million durable 1 KiB messages in a 256 MiB cgroup: fill, kill -9, restart, drain."""
    small, large = (measure(settings, settings.scaled(count)) for count in (1_000_000, 10_000_000))
    report.table(
        ["Messages", "Live /s", "Fill /s", "Drain /s", "CPU µs each", "Kill to delivery", "Peak memory"],
        [
            [
                f"{run.fill.messages:,}",
                *(figure(phase.messages_per_s) for phase in (run.live, run.fill, run.drain)),
                figure(run.cpu_us),
                f"{run.restart_s:.2f} s",
                mib(run.peak_bytes),
            ]
            for run in (small, large)
        ],
    )
    report.memory_goal("Peak memory with the larger backlog", large.peak_bytes, BUDGET_BYTES)
    growth = large.peak_bytes / small.peak_bytes
    report.goal(
        "Ten times the backlog takes at most 1.25 times the memory", f"{growth:.2f} times", holds=growth <= 1.25
    )
    restart_s = max(small.restart_s, large.restart_s)
    report.goal("It delivers again within 2 s of kill -9", f"{restart_s:.2f} s", holds=restart_s <= 2)
    share = min(run.drain.messages_per_s / run.live.messages_per_s for run in (small, large))
    report.goal("It drains in order at half the live rate or more", f"{share:.2f} of it", holds=share >= 0.5)
    cost = large.cpu_us / small.cpu_us
    report.goal(
        "Ten times the backlog takes at most 1.5 times the CPU a message", f"{cost:.2f} times", holds=cost <= 1.5
    )


def huge_backlog(settings: Settings, report: Report) -> None:
    """100 million messages of 100 B in a 256 MiB cgroup, and kill -9."""
    count, size = settings.scaled(100_000_000), 100
    with confined_weir(settings, queue("orders")) as weir:
        load(weir, "lean-amqp", send="orders", count=count, size=size, limit_s=3600)
        peak, killed_at = peak_bytes(weir), time.monotonic()
        weir.crash_and_restart()
        first = load(weir, "lean-amqp", receive="orders", count=count // 100, size=size)
        peak, restart_s = max(peak, peak_bytes(weir)), first.first_message_at - killed_at
    report.memory_goal(f"Peak memory with {count:,} messages", peak, BUDGET_BYTES)
    report.goal("It delivers again within 1 s of kill -9", f"{restart_s:.2f} s", holds=restart_s <= 1)
