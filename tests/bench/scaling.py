"""What ten times the queues, connections or backlog costs."""

from statistics import median
from typing import NamedTuple

from bench.load import Load, load
from bench.report import Report, spread
from bench.settings import Settings
from bench.workloads import progress
from harness import Weir, queue


class Shape(NamedTuple):
    # Each has a producer and a consumer.
    queues: int
    # That they share.
    connections: int
    # Of all producers together.
    unconfirmed: int


BASE = Shape(100, 20, 1000)
GROWN = {"queues": Shape(1000, 20, 1000), "connections": Shape(100, 200, 1000)}
# Spreading the same sends ten times as thinly also shrinks each batch. These keep its size, to tell the two apart.
SAME_BATCHES = [Shape(1000, 20, 10_000), Shape(100, 200, 10_000)]
BACKLOGS = (200_000, 2_000_000)
# Many short turns, so that a drift in the machine's speed meets every shape alike.
TURNS_IN_A_ROUND, TURN_MS = 4, 800


def scaling(settings: Settings, report: Report) -> None:
    """The broker's CPU for a durable 1 KiB message with ten times the queues, the connections or the backlog."""
    _breadth(settings, report)
    _depth(settings, report)


def _goal(report: Report, what: str, base_us: list[float], grown_us: list[float]) -> None:
    cost = median(grown_us) / median(base_us)
    report.goal(f"Ten times the {what}: at most 1.5 times the CPU a message", f"{cost:.2f} times", holds=cost <= 1.5)


def _round(settings: Settings, number: int, shapes: list[Shape]) -> list[list[Load]]:
    """The turns of one round. Each has a broker of its own, since two processes differ more than two turns do."""
    queues = [queue(f"q{index}") for index in range(GROWN["queues"].queues)]
    with Weir(settings.folder / f"breadth-{number}", queues) as weir:

        def drive(shape: Shape) -> Load:
            parties = {"producers": shape.queues, "consumers": shape.queues, "connections": shape.connections}
            pace = {"window": shape.unconfirmed // shape.queues, "duration_ms": settings.duration_ms(TURN_MS)}
            return load(weir, send="q#", receive="q#", **parties, **pace)

        _warm_up, *turns = ([drive(shape) for shape in shapes] for _ in range(1 + TURNS_IN_A_ROUND))
    return turns


def _breadth(settings: Settings, report: Report) -> None:
    progress("queues and connections")
    shapes = [BASE, *GROWN.values(), *SAME_BATCHES]
    turns = [turn for number in range(settings.rounds) for turn in _round(settings, number, shapes)]
    runs = dict(zip(shapes, zip(*turns, strict=True), strict=True))
    cpu_us = {shape: [run.broker_cpu_us for run in loads] for shape, loads in runs.items()}
    report.table(
        ["Queues", "Connections", "Sends unconfirmed", "Messages a second", "CPU, µs a message"],
        [
            [*(f"{size:,}" for size in shape), spread([run.messages_per_s for run in loads]), spread(cpu_us[shape])]
            for shape, loads in runs.items()
        ],
    )
    for what, shape in GROWN.items():
        _goal(report, what, cpu_us[BASE], cpu_us[shape])


def _depth(settings: Settings, report: Report) -> None:
    progress("backlogs")
    runs: list[tuple[int, list[Load], list[Load]]] = [(settings.scaled(count), [], []) for count in BACKLOGS]
    with Weir(settings.folder / "depth", queue("orders")) as weir:
        load(weir, send="orders", receive="orders", duration_ms=settings.duration_ms(TURN_MS))
        for count, fills, drains in runs * settings.rounds:
            fills.append(load(weir, send="orders", count=count))
            drains.append(load(weir, receive="orders", count=count))
    rows, cpu_us = [], []
    for count, fills, drains in runs:
        cpu_us.append([fill.broker_cpu_us + drain.broker_cpu_us for fill, drain in zip(fills, drains, strict=True)])
        rates = (spread([run.messages_per_s for run in phase]) for phase in (fills, drains))
        rows.append([f"{count:,}", *rates, spread(cpu_us[-1])])
    report.table(["Backlog", "Fill, a second", "Drain, a second", "CPU for both, µs a message"], rows)
    _goal(report, "backlog", *cpu_us)
