"""The results of a comparison: its tables, its chart, and whether a peer wins anything."""

import os
import re
from dataclasses import astuple
from pathlib import Path
from statistics import median

from bench.chart import bar_chart
from bench.contenders import NAMES, UNSAFE, WEIR
from bench.load import CLIENT_BOUND_SHARE, Machine, measure_machine
from bench.report import Report, spread
from bench.settings import MIB
from bench.workloads import Figures, Loads

# Where the client or the disk sets the pace, a peer that is ahead by less than this has not won.
TIE = 0.9
DISK_BOUND_SHARE = 0.7


def figures(loads: Loads, measure: str) -> Figures:
    return {name: [getattr(run, measure) for run in runs] for name, runs in loads.items()}


def medians(loads: Loads, measure: str) -> dict[str, float]:
    return {name: median(values) for name, values in figures(loads, measure).items()}


def equals(results: dict[str, float], durable: bool = True) -> dict[str, float]:
    """The peers that give the same promise as Weir."""
    return {name: value for name, value in results.items() if name != WEIR and not (durable and name in UNSAFE)}


def _cells(values: Figures) -> list[str]:
    return [spread(values[name]) if name in values else "not run" for name in NAMES]


class Comparison:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._probes = [measure_machine(folder)]
        self._rates: list[list[str]] = []
        self._cpu: list[list[str]] = []
        self._costs: list[list[str]] = []
        self._bars: dict[str, dict[str, float]] = {}
        self._losses: list[str] = []

    def probe(self) -> Machine:
        """The machine's limits drift, so they are measured again after each workload. Gives the medians so far."""
        self._probes.append(measure_machine(self._folder))
        return Machine(*map(median, zip(*map(astuple, self._probes), strict=True)))

    def add_rate(self, title: str, loads: Loads, *, size: int = 1024, durable: bool = True) -> None:
        """`size` is what each message makes the broker write."""
        machine = self.probe()
        rates = self._bars[title] = medians(loads, "messages_per_s")
        limit = ""
        if medians(loads, "client_cpu_share")[WEIR] >= CLIENT_BOUND_SHARE:
            limit = "the client"
        elif durable and rates[WEIR] * size >= DISK_BOUND_SHARE * machine.write_bytes_per_s:
            limit = "the disk's bandwidth"
        elif durable and 0 < medians(loads, "confirm_p50_us")[WEIR] <= 1.5 * machine.floor_p50_us:
            limit = "the disk's latency"
        self._rates.append([title, *_cells(figures(loads, "messages_per_s")), limit])
        self._cpu.append([title, *_cells(figures(loads, "broker_cpu_us"))])
        for name, rate in equals(rates, durable).items():
            if rates[WEIR] < rate * (TIE if limit else 1):
                self._losses.append(f"{title}: {name}, by {rate / rates[WEIR] - 1:.0%}")

    def add_cost(self, title: str, values: Figures) -> None:
        """A measure of which less is better."""
        self._costs.append([title, *_cells(values)])
        costs = {name: median(rounds) for name, rounds in values.items()}
        self._losses += [f"{title}: {name}" for name, cost in equals(costs).items() if cost < costs[WEIR]]

    def _write_machine(self, report: Report) -> None:
        def measured(limit: str, unit: int = 1) -> str:
            return spread([getattr(probe, limit) / unit for probe in self._probes])

        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        report.table(
            [f"The machine: {len(os.sched_getaffinity(0))} cores, {model[1] if model else 'unknown'}", "p50", "p99"],
            [
                ["A synced 1 KiB write, µs", measured("sync_p50_us"), measured("sync_p99_us")],
                ["A loopback round trip, µs", measured("round_trip_p50_us"), measured("round_trip_p99_us")],
                ["Synced writes of 4 MiB, MiB a second", measured("write_bytes_per_s", MIB), ""],
            ],
        )

    def write(self, report: Report) -> None:
        self._write_machine(report)
        report.table(["Messages a second", *NAMES, "Weir's limit"], self._rates)
        report.table(["Broker's CPU, µs a message", *NAMES], self._cpu)
        report.table(["Less is better", *NAMES], self._costs)
        report.note(
            "Each figure is the median of the rounds, ± half their range. A topic's message counts once. "
            "RabbitMQ's classic queues, and NATS by default, confirm without a sync, so they compete only with "
            "non-durable messages."
        )
        losses = "; ".join(self._losses)
        report.goal("No peer with the same durability wins a workload", losses or "none does", holds=not losses)
        if self._bars:
            report.chart = bar_chart(
                "Messages a second, each workload on its own scale. Classic queues and default NATS do not sync.",
                NAMES,
                self._bars,
            )
