"""A bridge between two Weir brokers, against a shovel between two RabbitMQ brokers."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.load import load
from bench.report import Report, spread
from bench.settings import Settings
from harness import RabbitMQ, Weir, queue, resource
from harness.server import Server

MESSAGES = 100_000
# A shovel encodes smaller numbers anew, in a form that the load generator does not look for.
FIRST = 128
WEIR, QUORUM, CLASSIC = "Weir bridge, ExactlyOnce", "Shovel, quorum queues", "Shovel, classic queues"
QUEUES = {WEIR: "orders", QUORUM: "quorum", CLASSIC: "classic"}
# As many as a bridge has in flight. The shovel's default is 1,000.
SHOVEL_PREFETCH = 2000


def _shovelling(folder: Path, target: RabbitMQ, queues: dict[str, dict[str, str]]) -> RabbitMQ:
    source = RabbitMQ(folder, queues)
    (folder / "plugins").write_text("[rabbitmq_shovel].\n")
    # A URL with no host is a direct connection inside the node, which is the fastest way to read.
    ends = {"src-uri": "amqp://", "dest-uri": target.url, "src-prefetch-count": SHOVEL_PREFETCH}
    settings = {**ends, "src-predeclared": True, "dest-predeclared": True, "ack-mode": "on-confirm"}
    shovels = [
        {
            "component": "shovel",
            "vhost": "/",
            "name": name,
            "value": {**settings, "src-queue": name, "dest-queue": name},
        }
        for name in queues
    ]
    definitions = folder / "definitions.json"
    definitions.write_text(json.dumps({**json.loads(definitions.read_text()), "parameters": shovels}))
    return source


def _rate(source: Server, target: Server, name: str, count: int) -> float:
    """From the producer's start to the last receipt at the target. Each message must arrive once, in order."""
    began = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(load, source, send=source.address(name), count=count, first=FIRST)
        load(target, receive=target.address(name), count=count, first=FIRST)
        sent.result()
    return count / (time.monotonic() - began)


def bridge(settings: Settings, report: Report) -> None:
    """Durable 1 KiB messages from a producer on one broker to a consumer on another, against RabbitMQ's shovel."""
    folder, count = settings.folder, settings.scaled(MESSAGES)
    rates: dict[str, list[float]] = {name: [] for name in QUEUES}
    with ExitStack() as servers:
        far_weir = servers.enter_context(Weir(folder / "far-weir", queue("orders")))
        ends = {"source": {"address": "orders"}, "target": {"address": "orders", "url": far_weir.url}}
        weir = servers.enter_context(Weir(folder / "weir", queue("orders"), resource("Bridge", "link", **ends)))
        queues = {kind: {"x-queue-type": kind} for kind in ("quorum", "classic")}
        far_rabbitmq = servers.enter_context(RabbitMQ(folder / "far-rabbitmq", queues))
        rabbitmq = servers.enter_context(_shovelling(folder / "rabbitmq", far_rabbitmq, queues))
        for size in [count // 5 + 1] + [count] * settings.rounds:  # The first round warms up.
            for name, address in QUEUES.items():
                source, target = (weir, far_weir) if name == WEIR else (rabbitmq, far_rabbitmq)
                rates[name].append(_rate(source, target, address, size))
        quality = weir.status_of("bridges", "link")["effectiveQualityOfService"]
    report.table(["Link", "Messages a second"], [[name, spread(values[1:])] for name, values in rates.items()])
    report.note("Both shovels acknowledge on confirm. The goal is set against quorum queues, which sync as Weir does.")
    ratio = median(rates[WEIR][1:]) / median(rates[QUORUM][1:])
    holds = ratio >= 3 and quality == "ExactlyOnce"
    report.goal("An ExactlyOnce bridge has at least 3 times a shovel's rate", f"{ratio:.1f} times", holds=holds)
