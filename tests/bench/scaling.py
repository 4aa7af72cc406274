"""What ten times the queues or connections costs. The backlog benchmark does the same for a backlog."""

from statistics import median

from bench.load import Load, load
from bench.report import Report, spread
from bench.settings import Settings
from harness import Weir, queue

UNCONFIRMED = 1000
# Queues, each with a producer and a consumer, and the connections that they share.
BASE, MORE_QUEUES, MORE_CONNECTIONS = (100, 20), (1000, 20), (100, 200)


def scaling(settings: Settings, report: Report) -> None:
    """The broker's CPU for a durable 1 KiB message with ten times the queues, and ten times the connections."""
    runs: dict[tuple[int, int], list[Load]] = {shape: [] for shape in (BASE, MORE_QUEUES, MORE_CONNECTIONS)}
    with Weir(settings.folder, [queue(f"q{number}") for number in range(MORE_QUEUES[0])]) as weir:
        for _ in range(1 + settings.rounds):
            for (queues, connections), loads in runs.items():
                parties = {"producers": queues, "consumers": queues, "connections": connections}
                pace = {"window": UNCONFIRMED // queues, "duration_ms": settings.duration_ms(1200)}
                loads.append(load(weir, send="q#", receive="q#", **parties, **pace))
    cpu_us = {shape: [run.broker_cpu_us for run in loads[1:]] for shape, loads in runs.items()}
    report.table(
        ["Queues", "Connections", "Messages a second", "CPU µs each"],
        [
            [*map(str, shape), spread([run.messages_per_s for run in loads[1:]]), spread(cpu_us[shape])]
            for shape, loads in runs.items()
        ],
    )
    for what, shape in (("queues", MORE_QUEUES), ("connections", MORE_CONNECTIONS)):
        cost = median(cpu_us[shape]) / median(cpu_us[BASE])
        report.goal(
            f"Ten times the {what} take at most 1.5 times the CPU a message", f"{cost:.2f} times", holds=cost <= 1.5
        )
