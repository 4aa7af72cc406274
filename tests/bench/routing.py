"""What many selectors, many subscriptions to patterns, and copies to many queues cost."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

from bench import contenders
from bench.load import Load, load
from bench.report import Report, figure, spread
from bench.settings import Settings
from bench.workloads import progress
from harness import Artemis, Weir, queue, topic
from harness.server import Server

FEW, MANY, CONNECTIONS = 50, 5000, 11
COPIES = 10
BYSTANDER_RATE = 2000
# Each is tested against every selector, so these take about as long as the other queue is watched.
UNINDEXED_MESSAGES = 15_000
TURNS_IN_A_ROUND, TURN_MS = 2, 1000
# In each, one producer's messages are dealt out, so that every message has exactly one taker.
INDEXED: dict[str, dict[str, object]] = {
    "equality selectors on a queue": {"send": "orders", "receive": "orders", "selector": "key = #"},
    "equality selectors on a topic": {"send": "news", "receive": "news", "selector": "key = #", "topic": 1},
    "subscriptions to patterns": {"send": "prices.#.eu", "receive": "prices.#.*", "topic": 1},
}


def routing(settings: Settings, report: Report) -> None:
    """5,000 selectors or patterns against 50, selectors that no index serves, and 10 copies beside Artemis."""
    _indexed(settings, report)
    _unindexed(settings, report)
    _copies(settings, report)


def _weir(settings: Settings, name: str) -> Weir:
    resources = [queue("orders"), queue("other"), topic("news"), topic("prices", addressPattern="prices.>")]
    return Weir(settings.folder / name.replace(" ", "-"), resources)


def _deal(weir: Weir, consumers: int, **options: object) -> Load:
    return load(weir, consumers=consumers, connections=CONNECTIONS, shares=1, **options)


def _indexed(settings: Settings, report: Report) -> None:
    rows = []
    for name, options in INDEXED.items():
        progress(name)
        runs: dict[int, list[Load]] = {FEW: [], MANY: []}
        for turn in range(settings.rounds * TURNS_IN_A_ROUND):
            for count, loads in runs.items():
                # A durable subscription outlives its client, so each turn has a broker of its own.
                with _weir(settings, f"{name} {count} {turn}") as weir:
                    loads.append(_deal(weir, count, count=settings.scaled(200_000), **options))
        cpu_us = {count: [run.broker_cpu_us for run in loads] for count, loads in runs.items()}
        rows.append([name.capitalize(), spread(cpu_us[FEW]), spread(cpu_us[MANY])])
        cost = median(cpu_us[MANY]) / median(cpu_us[FEW])
        report.goal(f"{MANY:,} {name}: at most twice the CPU a message of {FEW}", f"{cost:.2f} times", holds=cost <= 2)
    report.table(["CPU, µs a message", f"{FEW}", f"{MANY:,}"], rows)


def _unindexed(settings: Settings, report: Report) -> None:
    bystander = {"send": "other", "receive": "other", "rate": BYSTANDER_RATE, "duration_ms": settings.duration_ms(5000)}
    for kind, address in (("queue", "orders"), ("topic", "news")):
        progress(f"selectors that no index serves, on a {kind}")
        with _weir(settings, f"unindexed {kind}") as weir, ThreadPoolExecutor(1) as pool:
            running, began = pool.submit(load, weir, **bystander), time.monotonic()
            options = {
                "send": address,
                "receive": address,
                "selector": "key + seq - seq = #",
                "topic": int(kind == "topic"),
            }
            scanning = _deal(weir, MANY, count=settings.scaled(UNINDEXED_MESSAGES), **options)
            beside = running.result()
        assert scanning.first_message_at < began + beside.seconds / 2, "the two loads hardly overlapped"
        delay_ms = beside.end_to_end_p99_us / 1000
        report.goal(
            f"{MANY:,} selectors that no index serves, on a {kind}: another queue's p99 is under 50 ms",
            f"{figure(delay_ms)} ms, at {figure(scanning.messages_per_s)} selected messages a second",
            holds=delay_ms < 50,
        )


def _copiers(settings: Settings) -> list[tuple[str, Server, str]]:
    """Each broker's name, its server, and the address of its queues, in which # is their number."""
    names = [f"q{number}" for number in range(COPIES)]
    weir = Weir(settings.folder / "copies", topic("in"), [queue(name, copyFrom=[{"address": "in"}]) for name in names])
    multicast: dict[str, object] = {}
    diverts: dict[str, object] = {}
    for name in names:
        multicast[f'addressConfigurations."in".queueConfigs."{name}".routingType'] = "MULTICAST"
        divert = {"address": "in", "forwardingAddress": name, "exclusive": "false", "routingType": "ANYCAST"}
        diverts |= {f'divertConfigurations."to-{name}".{key}': value for key, value in divert.items()}
    copiers: list[tuple[str, Server, str]] = [("Weir", weir, "q#")]
    for gathering_ns in contenders.ARTEMIS_GATHERING_NS:
        for way, queues, routes, address in (
            ("multicast queues", [], multicast, "in::q#"),
            ("diverts", names, diverts, "q#"),
        ):
            properties = contenders.artemis_properties(gathering_ns) | routes
            tuning = None, contenders.ARTEMIS_ACCEPTOR, contenders.ARTEMIS_JAVA
            server = Artemis(settings.folder / f"artemis-{len(copiers)}", queues, ["in"], properties, *tuning)
            copiers.append((f"Artemis, {way}, gathering for {gathering_ns // 1000} µs", server, address))
    return copiers


def _copies(settings: Settings, report: Report) -> None:
    progress("copies")
    copiers = _copiers(settings)

    def drive(server: Server, address: str, duration_ms: int) -> Load:
        return load(
            server, send="in", receive=address, consumers=COPIES, untyped=1, duration_ms=duration_ms, limit_s=60
        )

    runs: dict[str, list[Load]] = {name: [] for name, _, _ in copiers}
    with ExitStack() as stack:
        for _, server, address in copiers:
            drive(stack.enter_context(server), address, settings.duration_ms(6000))
        for _ in range(settings.rounds * TURNS_IN_A_ROUND):
            for name, server, address in copiers:
                runs[name].append(drive(server, address, settings.duration_ms(TURN_MS)))
    rates = {name: [run.messages_per_s for run in loads] for name, loads in runs.items()}
    report.table(
        [f"Copying to {COPIES} queues", "Sends a second", "CPU, µs a send"],
        [[name, spread(rates[name]), spread([run.broker_cpu_us for run in loads])] for name, loads in runs.items()],
    )
    lead = median(rates.pop("Weir")) / max(map(median, rates.values()))
    report.goal("Copying is at least twice as fast as Artemis's faster way", f"{lead:.2f} times", holds=lead >= 2)
