"""Converting a large site, and the relay beside Artemis's own JMS bridge."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from statistics import median

from bench import contenders
from bench.jms import JAVA
from bench.report import Report, figure, spread
from bench.settings import Settings
from bench.workloads import progress
from harness import Weir, queue, resource, wait_until
from harness.cache import cached
from harness.maven import build_java, install_clients
from harness.providers import Provider, provider, weir_jndi
from harness.weir import binary

QUEUES, SECONDS_GOAL, BYTES_GOAL = 10_000, 5, 200 << 20
QUEUE_XML = """<uniform-distributed-queue name="Queue{0}"><sub-deployment-name>Servers</sub-deployment-name>
<delivery-failure-params><error-destination>Queue0</error-destination><redelivery-limit>3</redelivery-limit>
</delivery-failure-params><jndi-name>jms/Queue{0}</jndi-name></uniform-distributed-queue>
"""
MESSAGES, MESSAGE_BYTES = 60_000, 1024
# Each contender starts a new JVM, so the first third of a crossing only warms it up.
WARM_SHARE = 1 / 3
QUALITIES = {"DuplicateOkay": "DUPLICATES_OK", "ExactlyOnce": "ONCE_AND_ONLY_ONCE"}
INWARD, OUTWARD = "Artemis to Weir", "Weir to Artemis"
WORK, TIMEOUT_S = "work", 120
POM, SOURCE = JAVA / "bridge/pom.xml", JAVA / "bridge/ArtemisBridge.java"


def migration(settings: Settings, report: Report) -> None:
    """`weir migrate` on 10,000 queues, and the relay beside Artemis's JMS bridge, both between Artemis and Weir."""
    _convert(settings, report)
    _relay(settings, report)


def _convert(settings: Settings, report: Report) -> None:
    module, count = settings.folder / "large-jms.xml", settings.scaled(QUEUES)
    module.write_text(f"<weblogic-jms>{''.join(map(QUEUE_XML.format, range(count)))}</weblogic-jms>")
    began = time.monotonic()
    process = subprocess.Popen([binary("weir"), "migrate", module, "--out", settings.folder / "out"])
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    assert status == 0
    assert (settings.folder / "out/manifests.yaml").read_text().count("kind: Queue\n") == count
    goal = f"{count:,} WebLogic queues convert in under {SECONDS_GOAL} s"
    report.goal(goal, f"{figure(seconds)} s", holds=seconds < SECONDS_GOAL)
    report.memory_goal("The peak of that", usage.ru_maxrss << 10, BYTES_GOAL)


@contextmanager
def _with_relay(weir: Weir, artemis: Provider, direction: str, quality: str) -> Iterator[None]:
    ends = {"source": artemis.end(WORK), "target": {"address": WORK}}
    if direction == OUTWARD:
        ends = {"source": {"address": WORK}, "target": artemis.end(WORK, stateQueue="state")}
    weir.apply(
        resource("Bridge", "link", qualityOfService=quality, sourceMessageIdsUnique=True, relay=artemis.relay, **ends)
    )
    yield
    wait_until(lambda: weir.status_of("bridges", "link")["lag"] == 0, "the last commit")
    weir.delete("Bridge", "link")
    wait_until(lambda: weir.metric("weir_connections") == 0, "the relay to stop")


@contextmanager
def _with_artemis_bridge(weir: Weir, artemis: Provider, direction: str, quality: str) -> Iterator[None]:
    home = cached("bench-artemis-bridge", lambda folder: build_java(folder, POM, SOURCE), POM, SOURCE)
    here = weir_jndi(weir.url)
    ends = [artemis.jndi, here] if direction == INWARD else [here, artemis.jndi]
    command = ["java", "-cp", f"{home}:{home}/*:{here.jars}/*", "ArtemisBridge", WORK, QUALITIES[quality]]
    command += [word for end in ends for word in (end.context_factory, end.url)]
    with subprocess.Popen(command, cwd=weir.folder) as process:
        try:
            yield
            # Its commit at Artemis may come after the one at Weir, and it says nothing of that.
            time.sleep(1)
        finally:
            process.kill()


def _rate(crossed: Callable[[], int], count: int) -> float:
    wait_until(lambda: crossed() >= count * WARM_SHARE, "the warm-up", TIMEOUT_S)
    first, began = crossed(), time.monotonic()
    while crossed() < count:
        assert time.monotonic() < began + TIMEOUT_S, "the bridge has stalled"
        time.sleep(0.02)
    return (count - first) / (time.monotonic() - began)


def _relay(settings: Settings, report: Report) -> None:
    install_clients()
    count, bridges = settings.scaled(MESSAGES), {"relay": _with_relay, "Artemis's bridge": _with_artemis_bridge}
    properties = contenders.artemis_properties(contenders.ARTEMIS_GATHERING_NS[0])
    tuning = {"properties": properties, "java_options": contenders.ARTEMIS_JAVA}
    artemis = provider("artemis", settings.folder / "artemis", [WORK, "state"], [], **tuning)
    rates: dict[tuple[str, str], dict[str, list[float]]] = {}
    with artemis.server, Weir(settings.folder / "weir", queue(WORK)) as weir:
        artemis.jndi.run("send", WORK, count, MESSAGE_BYTES)

        def arrived() -> int:
            return int(weir.destination(WORK)["states"].get("visible", 0))

        # The same messages go to and fro, and are counted at the end.
        crossed = {INWARD: arrived, OUTWARD: lambda: count - weir.depth(WORK)}
        for _, quality, name, direction in product(range(settings.rounds), QUALITIES, bridges, crossed):
            progress(f"{name}, {quality}, {direction}")
            with bridges[name](weir, artemis, direction, quality):
                rate = _rate(crossed[direction], count)
            rates.setdefault((quality, direction), {}).setdefault(name, []).append(rate)
        assert artemis.jndi.run("numbers", WORK, count) == list(map(str, range(count)))
    rows = [[", ".join(case), *map(spread, runs.values())] for case, runs in rates.items()]
    report.table(["Messages of 1 KiB a second", "The relay", "Artemis's JMS bridge"], rows)
    for case, runs in rates.items():
        ours, theirs = map(median, runs.values())
        report.goal(
            f"{', '.join(case)}: the relay is at least as fast", f"{ours / theirs:.2f} times", holds=ours >= theirs
        )
