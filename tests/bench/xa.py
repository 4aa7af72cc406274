"""Two-phase commits: Weir with its client, beside Artemis with its own."""

from contextlib import ExitStack

from bench import contenders, workloads
from bench.comparison import figures, medians
from bench.contenders import ARTEMIS, WEIR, Contender
from bench.jms import JAVA, JmsLoad
from bench.load import Load
from bench.report import Report, spread
from bench.settings import Settings
from harness.maven import client_artifact, install_clients

SESSIONS = 16
WARM_UP_MS, ROUND_MS = 20_000, 4000
RATIO_GOAL = 2


def xa(settings: Settings, report: Report) -> None:
    """Two-phase transactions of one receive and one send in 16 sessions, synced, each broker with its own client."""
    install_clients()
    field = [*contenders.weir(settings.folder, SESSIONS), *contenders.artemis(settings.folder, SESSIONS)]
    with ExitStack() as running:
        for contender in field:
            running.enter_context(contender.server)
        program = running.enter_context(JmsLoad(JAVA / "xa/XaLoad.java", client_artifact("jms", "jar")))

        def drive(contender: Contender, duration_ms: int) -> Load:
            scheme = "tcp" if contender.name == ARTEMIS else "amqp"
            return program.drive(contender.server, contender.prefix, duration_ms, scheme)

        loads = workloads.compare(settings, field, drive, WARM_UP_MS, ROUND_MS)
    rates, cpu = figures(loads, "messages_per_s"), figures(loads, "broker_cpu_us")
    client = {name: [1e6 * run.client_cpu_share / run.messages_per_s for run in runs] for name, runs in loads.items()}
    report.table(
        ["Broker", "Transactions a second", "Broker's CPU, µs each", "Client's CPU, µs each"],
        [[name, spread(rates[name]), spread(cpu[name]), spread(client[name])] for name in loads],
    )
    middle = medians(loads, "messages_per_s")
    ratio = middle[WEIR] / middle[ARTEMIS]
    report.goal(
        f"The rate is at least {RATIO_GOAL} times that of Artemis", f"{ratio:.2f} times", holds=ratio >= RATIO_GOAL
    )
