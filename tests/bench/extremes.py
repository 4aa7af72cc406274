"""More than fits: a message larger than memory, traffic larger than the volume, and thousands of everything."""

from bench.confined import CGROUP_BYTES, confined_weir, peak_bytes
from bench.load import load
from bench.report import Report, figure, mib
from bench.settings import GIB, MIB, Settings
from harness import message, queue, seqs, wait_equal
from harness.confinement import Volume


def large_message(settings: Settings, report: Report) -> None:
    """One 1 GiB message through a broker in a 256 MiB cgroup, with kill -9 between sending and receiving."""
    size = settings.scaled(GIB)
    with confined_weir(settings, queue("orders")) as weir:
        sent = load(weir, send="orders", count=1, size=size)
        peak = peak_bytes(weir)
        weir.crash_and_restart()
        received = load(weir, receive="orders", count=1, size=size)
        peak = max(peak, peak_bytes(weir))
    report.table(["Size", "Send", "Receive"], [[mib(size), f"{sent.seconds:.1f} s", f"{received.seconds:.1f} s"]])
    report.memory_goal("It arrives intact, and peak memory", peak, CGROUP_BYTES)


def small_volume(settings: Settings, report: Report) -> None:
    """5 GiB through a 1 GiB volume, in backlogs of a quarter of it, while one message stays unconsumed."""
    size, volume_bytes = 64 << 10, max(settings.scaled(GIB), 256 * MIB)
    count, passed, seconds = volume_bytes // 4 // size, 0, 0.0
    with (
        Volume(settings.folder, volume_bytes) as volume,
        confined_weir(settings, queue("orders"), data=volume.path / "data") as weir,
    ):
        with weir.connect() as client:
            client.sender("orders").send(message(-1, b"stuck"))
        while passed < settings.scaled(5 * GIB):
            seconds += load(weir, send="orders", count=count, size=size, window=100).seconds
            seconds += load(weir, receive="orders", selector="seq >= 0", count=count, size=size).seconds
            passed += count * size
        wait_equal(lambda: weir.depth("orders"), 1)
        free = weir.status()["store"]["freeBytes"]
        left = seqs(weir.connect().receiver("orders").drain())
    report.table(
        ["Volume", "Passed", "A second", "Free at the end"],
        [[mib(volume_bytes), mib(passed), mib(passed / seconds), mib(free)]],
    )
    report.goal("No send is refused, and the one message is still there", f"{len(left)} left", holds=left == [-1])


def many_queues(settings: Settings, report: Report) -> None:
    """5,000 queues and 5,000 connections in a 256 MiB cgroup. Each queue gets a 1 KiB message every second."""
    count = settings.scaled(5000)
    with confined_weir(settings, *(queue(f"q{number}") for number in range(count))) as weir:
        idle = weir.memory_bytes()
        # These stay stored, so that checkpoints meet thousands of small remainders.
        kept = load(weir, send="q#", producers=count, connections=count, count=5, rate=count)
        weir.metrics()
        parties = {"producers": count, "consumers": count, "connections": count}
        trickle = load(weir, send="q#", receive="q#", selector="seq >= 5", first=5, count=10, rate=count, **parties)
        peak = peak_bytes(weir)
    report.table(
        ["Queues and connections", "Memory with no client", "Messages", "CPU µs each", "End to end, p99"],
        [
            [
                f"{count:,}",
                mib(idle),
                f"{kept.messages + trickle.messages:,}",
                figure(trickle.broker_cpu_us),
                f"{figure(trickle.end_to_end_p99_us / 1000)} ms",
            ]
        ],
    )
    report.memory_goal("Peak memory", peak, CGROUP_BYTES)
