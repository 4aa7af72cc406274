"""The brokers of a comparison, each set up as well as we know how, with the same queues."""

from dataclasses import dataclass
from pathlib import Path

from bench.load import Load, load
from bench.nats import Nats
from harness import Artemis, Certificate, RabbitMQ, Weir, broker, queue, secret, topic
from harness.cache import install
from harness.server import Server

WEIR, ARTEMIS, QUORUM, CLASSIC = "Weir", "Artemis", "RabbitMQ quorum", "RabbitMQ classic"
NATS, NATS_DEFAULT = "NATS, synced", "NATS, default"
NAMES = [WEIR, ARTEMIS, QUORUM, CLASSIC, NATS, NATS_DEFAULT]
# These confirm a message before it is on the disk.
UNSAFE = (CLASSIC, NATS_DEFAULT)
QUEUES, SUBSCRIBERS = 100, 10
# Weir syncs even a non-durable message, unless its queue says not to.
UNSYNCED = "unsynced"

ARTEMIS_PROPERTIES = {
    "journalType": "ASYNCIO",
    "journalDatasync": "true",
    "journalSyncNonTransactional": "true",
    "journalSyncTransactional": "true",
    "journalFileSize": 64 << 20,
    "journalMinFiles": 4,
    "journalPoolFiles": -1,
    "persistIDCache": "false",
}
# How long the journal gathers writes: hardly at all, or for about one sync. Which is faster depends on the workload and
# the disk, so both run.
ARTEMIS_GATHERING_NS = (20_000, 150_000)
ARTEMIS_ACCEPTOR = (
    "amqpCredits=2000;amqpLowCredits=1000;amqpDuplicateDetection=false;amqpMinLargeMessageSize=204800;"
    "tcpSendBufferSize=1048576;tcpReceiveBufferSize=1048576"
)
ARTEMIS_JAVA = ["-Xms512m", "-Xmx4g", "-XX:+UseParallelGC"]
# By default it lets a producer have far fewer sends unconfirmed than the workloads ask for.
RABBITMQ_LAUNCHER = [
    "env",
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-rabbit max_link_credit 2000 max_incoming_window 4000 max_queue_credit 1000",
]


@dataclass(frozen=True)
class Contender:
    # Several may share a name, as one broker with different settings.
    name: str
    server: Server
    # What its queues' addresses start with. A number follows.
    prefix: str = "q"
    # Whether it confirms a durable message only once that is synced.
    syncs: bool = True

    def drive(self, *, sends: bool = True, receives: bool = True, lean: bool = False, **options: object) -> Load:
        if lean:
            options["program"] = "lean-nats" if isinstance(self.server, Nats) else "lean-amqp"
        ends = {"send": f"{self.prefix}#", "receive": f"{self.prefix}#"}
        if options.get("topic") and isinstance(self.server, RabbitMQ):
            # RabbitMQ's durable subscription is a queue bound to a fanout exchange.
            ends, options["topic"] = (
                {"send": f"/exchanges/{self.prefix.rpartition('/')[2]}", "receive": ends["receive"]},
                0,
            )
        elif options.get("topic"):
            ends = {"send": "prices", "receive": "prices"}
        elif options.get("non_durable") and isinstance(self.server, Weir):
            ends = {"send": UNSYNCED, "receive": UNSYNCED}
        wanted = {"send": sends, "receive": receives}
        return load(self.server, **{end: address for end, address in ends.items() if wanted[end]}, **options)


def weir(folder: Path, queues: int, certificate: Certificate | None = None) -> list[Contender]:
    tls = [broker(tls={"secretName": "tls"}), secret("tls", certificate.secret_data())] if certificate else []
    unsynced = queue(UNSYNCED, overrides={"deliveryMode": "NonPersistent"})
    server = Weir(folder / "weir", [queue(f"q{number}") for number in range(queues)], unsynced, topic("prices"), tls)
    server.admin_trust = certificate.authority_file if certificate else None
    return [Contender(WEIR, server)]


def artemis_properties(gathering_ns: int) -> dict[str, object]:
    """Also installs what the journal that they choose needs."""
    install("libaio-dev")
    return ARTEMIS_PROPERTIES | {f"journalBufferTimeout_{kind}": gathering_ns for kind in ("AIO", "NIO")}


def artemis(folder: Path, queues: int, certificate: Certificate | None = None) -> list[Contender]:
    names = [f"q{number}" for number in range(queues)]

    def server(gathering_ns: int) -> Artemis:
        settings = artemis_properties(gathering_ns), certificate, ARTEMIS_ACCEPTOR, ARTEMIS_JAVA
        return Artemis(folder / f"artemis-{gathering_ns}", names, ["prices"], *settings)

    return [Contender(ARTEMIS, server(gathering_ns)) for gathering_ns in ARTEMIS_GATHERING_NS]


def rabbitmq(folder: Path, queues: int, certificate: Certificate | None = None) -> list[Contender]:
    names = {kind: [f"{kind}{number}" for number in range(queues)] for kind in ("quorum", "classic")}
    declared = {name: {"x-queue-type": kind} for kind in names for name in names[kind]}
    server = RabbitMQ(folder / "rabbitmq", declared, {kind: names[kind][:SUBSCRIBERS] for kind in names}, certificate)
    server.launcher = RABBITMQ_LAUNCHER
    return [Contender(QUORUM, server, "/queues/quorum"), Contender(CLASSIC, server, "/queues/classic", syncs=False)]


def nats(folder: Path) -> list[Contender]:
    """Only the lean client drives these."""
    names = {NATS: True, NATS_DEFAULT: False}
    return [Contender(name, Nats(folder / f"nats-{syncs}", syncs=syncs), syncs=syncs) for name, syncs in names.items()]
