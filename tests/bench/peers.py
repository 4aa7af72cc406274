"""Weir beside Artemis, RabbitMQ and NATS: one run, one client, and goals that are ratios within that run."""

import re
from contextlib import ExitStack
from statistics import median

from bench import contenders, nats, workloads
from bench.comparison import Comparison, figures, medians
from bench.contenders import ARTEMIS, NATS_DEFAULT, QUEUES, QUORUM, WEIR, Contender
from bench.load import thread_seconds
from bench.report import Report, figure, spread
from bench.settings import MIB, Settings
from bench.workloads import WORKLOADS, Loads
from harness import Authority

PARTS = [*WORKLOADS, "latency", "backlog", "footprint"]


def pipelined(settings: Settings, report: Report) -> None:
    """Weir and a RabbitMQ quorum queue: durable 1 KiB messages, 1,000 unconfirmed, one producer and one consumer."""
    field = [contenders.weir(settings.folder, 1)[0], contenders.rabbitmq(settings.folder, 1)[0]]
    with field[0].server, field[1].server:
        loads = workloads.in_turns(settings, field, round_ms=3000)
    rates, cpu = figures(loads, "messages_per_s"), figures(loads, "broker_cpu_us")
    report.table(["Broker", "Messages a second", "CPU µs each"], [[n, spread(rates[n]), spread(cpu[n])] for n in loads])
    _rate_goal(report, loads, QUORUM, 2)


def peers(settings: Settings, report: Report) -> None:
    """Weir, Artemis, RabbitMQ and NATS on every workload, beside the machine's own limits."""
    parts = settings.only or PARTS
    comparison = Comparison(settings.folder)
    if set(parts) - {"footprint"}:
        _traffic(settings, report, comparison, parts)
    if "footprint" in parts:
        with report.attempt("footprint"):
            _footprint(settings, report, comparison)
    comparison.write(report)


def _traffic(settings: Settings, report: Report, comparison: Comparison, parts: list[str]) -> None:
    authority = Authority(settings.folder / "authority")
    makers = (contenders.weir, contenders.artemis, contenders.rabbitmq)
    field = [contender for make in makers for contender in make(settings.folder, QUEUES, authority.issue())]
    field += contenders.nats(settings.folder)
    with ExitStack() as running:
        for server in dict.fromkeys(contender.server for contender in field):
            running.enter_context(server)
        _describe_peers(report, field)
        workloads.warm_up(settings, field)
        results: dict[str, Loads] = {}
        for key, workload in WORKLOADS.items():
            # The rate for the latency comes from the pipelined workload.
            if key in parts or (key == "pipelined" and "latency" in parts):
                with report.attempt(key):
                    results[key] = workloads.throughput(settings, field, workload, authority.file)
                    size = workload.options.get("size", 1024)
                    comparison.add_rate(workload.title, results[key], size=size, durable=workload.durable)
        if "pipelined" in results:
            _pipelined_goals(report, results["pipelined"])
        if "one-at-a-time" in results:
            _confirm_goal(report, comparison, results["one-at-a-time"])
        if "large" in results:
            _large_goal(report, comparison, results["large"])
        if "tls" in results:
            _threads(settings, report, authority)
        if "latency" in parts:
            with report.attempt("latency"):
                _latency(settings, report, comparison, field, results["pipelined"])
        if "backlog" in parts:
            with report.attempt("backlog"):
                _backlog(settings, comparison, field)


def _backlog(settings: Settings, comparison: Comparison, field: list[Contender]) -> None:
    fills, restarts, drains = workloads.backlog(settings, field)
    count = f"{fills[WEIR][0].messages:,}"
    comparison.add_rate(f"Backlog of {count}: fill", fills)
    comparison.add_rate(f"Backlog of {count}: drain", drains, size=0)
    comparison.add_cost(f"Backlog of {count}: kill -9 to delivery, s", restarts)


def _footprint(settings: Settings, report: Report, comparison: Comparison) -> None:
    start_ms, memory_mib = workloads.footprint(settings)
    comparison.add_cost("Start to ready, ms", start_ms)
    pod_mib = workloads.pod_memory(settings)
    comparison.add_cost("Idle memory, MiB", memory_mib | {WEIR: pod_mib})
    comparison.add_cost("Idle memory of `weir run`, MiB", {WEIR: memory_mib[WEIR]})
    report.memory_goal("Idle memory of `weir-broker`", median(pod_mib) * MIB, 16 * MIB)
    started = median(start_ms[WEIR])
    report.goal("Start to ready is under 100 ms", f"{figure(started)} ms", holds=started < 100)


def _describe_peers(report: Report, field: list[Contender]) -> None:
    logs = "".join(contender.server.log() for contender in field)
    found = [
        re.search(pattern, logs)
        for pattern in (r"Artemis.* version (\S+)", r"Using (\w+) Journal", r"RabbitMQ (\d\S+)")
    ]
    artemis, journal, rabbitmq = (match[1] if match else "unknown" for match in found)
    report.note(
        f"The peers are Artemis {artemis} with its {journal} journal, RabbitMQ {rabbitmq} and NATS {nats.VERSION}."
    )


def _rate_goal(report: Report, loads: Loads, peer: str, times: float) -> None:
    rates = medians(loads, "messages_per_s")
    ratio = rates[WEIR] / rates[peer]
    report.goal(f"Pipelined: at least {times} times the rate of {peer}", f"{ratio:.2f} times", holds=ratio >= times)


def _pipelined_goals(report: Report, loads: Loads) -> None:
    cpu = medians(loads, "broker_cpu_us")
    for peer, faster, cheaper in ((QUORUM, 9, 20), (ARTEMIS, 3.5, 6)):
        _rate_goal(report, loads, peer, faster)
        ratio = cpu[peer] / cpu[WEIR]
        report.goal(f"Pipelined: at most 1/{cheaper} of the CPU of {peer}", f"1/{ratio:.1f}", holds=ratio >= cheaper)
    ratio = cpu[NATS_DEFAULT] / cpu[WEIR]
    report.goal("Pipelined: no more CPU than NATS, even where that does not sync", f"1/{ratio:.1f}", holds=ratio >= 1)


def _large_goal(report: Report, comparison: Comparison, loads: Loads) -> None:
    rates = medians(loads, "messages_per_s")
    ratio, share = rates[WEIR] / rates[ARTEMIS], rates[WEIR] * (64 << 10) / comparison.probe().write_bytes_per_s
    goal = "64 KiB: at least 1.5 times Artemis, or 80% of the disk's synced bandwidth"
    report.goal(goal, f"{ratio:.2f} times, {share:.0%}", holds=ratio >= 1.5 or share >= 0.8)


def _threads(settings: Settings, report: Report, authority: Authority) -> None:
    """Has an I/O thread, as a pod with more processors would."""
    (weir,) = contenders.weir(settings.folder / "threads", 1, authority.issue())
    weir.server.launcher = ["env", "WEIR_IO_THREADS=1"]
    with weir.server:
        before = thread_seconds(weir.server.pid)
        messages = weir.drive(trust=authority.file, duration_ms=settings.duration_ms(workloads.ROUND_MS)).messages
        after = thread_seconds(weir.server.pid)
    costs_us = {name: (seconds - before.get(name, 0)) / messages * 1e6 for name, seconds in after.items()}
    rows = [[name.split()[0], figure(cost), figure(1e6 / cost)] for name, cost in costs_us.items() if cost > 0.05]
    report.table(
        ["Weir's threads, with TLS and one for I/O", "CPU, µs a message", "Messages a second on a core of its own"],
        rows,
    )
    share = max(costs_us.values()) / sum(costs_us.values())
    report.goal("With TLS, the busiest thread does at most 45% of the work", f"{share:.0%}", holds=share <= 0.45)


def _confirm_goal(report: Report, comparison: Comparison, loads: Loads) -> None:
    comparison.add_cost("One send at a time: confirm p50, µs", figures(loads, "confirm_p50_us"))
    ratio = medians(loads, "confirm_p50_us")[WEIR] / comparison.probe().floor_p50_us
    goal = "One send at a time: the median confirm is within 1.5 times a sync plus a round trip"
    report.goal(goal, f"{ratio:.2f} times", holds=ratio <= 1.5)


def _latency(settings: Settings, report: Report, comparison: Comparison, field: list[Contender], top: Loads) -> None:
    rates = medians(top, "messages_per_s")
    rate = round(rates[WEIR] / 4)
    # A broker that cannot reach the rate has no latency at it, only a queue that grows.
    loads = workloads.latency(settings, [contender for contender in field if rates[contender.name] > rate], rate)
    for percentile in ("p50", "p99"):
        title = f"End to end at {rate:,} a second: {percentile}, µs"
        comparison.add_cost(title, figures(loads, f"end_to_end_{percentile}_us"))
    ratio = medians(loads, "end_to_end_p50_us")[WEIR] / comparison.probe().floor_p50_us
    goal = "At a quarter of the top rate, the median end to end is within 4 times a sync plus a round trip"
    report.goal(goal, f"{ratio:.2f} times", holds=ratio <= 4)
