"""Selectors and delays on a backlog that is on disk."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench.confined import BUDGET_BYTES, confined_weir, peak_bytes
from bench.load import load
from bench.report import Report, figure, mib
from bench.settings import MIB, Settings
from harness import Weir, queue

BYSTANDER_RATE = 5000
HOUR_MS = 3_600_000


def find(weir: Weir, selector: str, seq: int) -> float:
    """Takes the one match. Returns the seconds from before connecting until it came."""
    began = time.monotonic()
    return load(weir, receive="orders", selector=selector, first=seq, count=1).first_message_at - began


def selector(settings: Settings, report: Report) -> None:
    """A selector finds the one match behind 1 million paged 1 KiB messages, in a 256 MiB cgroup."""
    count = settings.scaled(1_000_000)
    bystander = {"send": "other", "receive": "other", "rate": BYSTANDER_RATE, "duration_ms": settings.duration_ms(3000)}
    with confined_weir(settings, queue("orders"), queue("other")) as weir:
        load(weir, send="orders", count=count + 2, label=1)
        weir.restart()
        before = weir.memory_bytes()
        selectors = {count: f"label = 'order-{count:010}'", count + 1: f"label LIKE '%-{count + 1:010}'"}
        times = {text: find(weir, text, seq) for seq, text in selectors.items()}
        growth = peak_bytes(weir) - before
        alone = load(weir, **bystander)
        with ThreadPoolExecutor(1) as pool, weir.connect() as client:
            running = pool.submit(load, weir, **bystander)
            while not running.done():
                scanning = client.receiver("orders", selector="label LIKE '%none'")
                scanning.drain()
                scanning.close()
        beside = running.result()
    report.table(
        ["Another queue's traffic", "Messages a second", "End to end, p99"],
        [
            [name, figure(run.messages_per_s), f"{figure(run.end_to_end_p99_us / 1000)} ms"]
            for name, run in (("Alone", alone), ("During scans, one after another", beside))
        ],
    )
    for text, seconds in times.items():
        report.goal(f"`{text}` finds its match within 1 s", f"{seconds:.3f} s", holds=seconds <= 1)
    report.memory_goal("The memory that the scans add", growth, 16 * MIB)
    report.goal(
        "Other consumers keep 95% of their pace, and a p99 under 100 ms",
        f"{beside.messages_per_s / alone.messages_per_s:.0%}, {figure(beside.end_to_end_p99_us / 1000)} ms",
        holds=beside.messages_per_s >= 0.95 * alone.messages_per_s and beside.end_to_end_p99_us < 100_000,
    )


def delayed(settings: Settings, report: Report) -> None:
    """1 million 1 KiB messages with delivery times scattered over an hour, in a 256 MiB cgroup."""
    count = settings.scaled(1_000_000)
    with confined_weir(settings, queue("orders")) as weir:
        fill = load(weir, send="orders", count=count, delay_ms=HOUR_MS)
        filled = peak_bytes(weir)
        weir.crash_and_restart()
        passing = load(weir, send="orders", receive="orders", duration_ms=settings.duration_ms(1000))
        waiting = weir.destination("orders")["states"]["delayed"]
        restarted = peak_bytes(weir)
    report.table(
        ["Delayed", "Fill /s", "Peak memory", "After kill -9", "Messages a second past them"],
        [[f"{count:,}", figure(fill.messages_per_s), mib(filled), mib(restarted), figure(passing.messages_per_s)]],
    )
    report.memory_goal("Peak memory", max(filled, restarted), BUDGET_BYTES)
    report.goal("All still wait after kill -9", f"{waiting:,}", holds=waiting == count)
