"""What a backup and a standby cost the broker that serves."""

import json
import shutil
import subprocess
from pathlib import Path
from statistics import median

from bench.confined import confined_weir
from bench.load import load
from bench.report import Report, figure, mib
from bench.settings import MIB, Settings
from harness import Weir, broker, idle, queue, wait_until
from harness.weir import binary

LIVE_MS = 3000
# A standby takes a round each second, so it is measured over many.
STANDBY_MS = 10_000
STANDBY_RATE = 30_000


def sites(settings: Settings, report: Report) -> None:
    """A backup of 10 million messages beside live traffic, a second one, and the cost of a standby."""
    with report.attempt("backup"):
        _backup(settings, report)
    with report.attempt("standby"):
        _standby(settings, report)


def _start_backup(weir: Weir, folder: Path) -> subprocess.Popen[bytes]:
    flags = ["--to", str(folder), "--server", f"http://{weir.host}:{weir.admin_port}", "-o", "json"]
    return subprocess.Popen([binary("weir"), "backup", *flags], stdout=subprocess.PIPE)


def _sent_bytes(backup: subprocess.Popen[bytes]) -> int:
    return int(json.loads(backup.communicate()[0])["sentBytes"])


def _backup(settings: Settings, report: Report) -> None:
    folder, count = settings.folder / "backups", settings.scaled(10_000_000)
    with confined_weir(settings, queue("backlog"), queue("live")) as weir:
        load(weir, "lean-amqp", send="backlog", count=count, size=100)

        def live() -> float:
            return load(weir, send="live", receive="live", duration_ms=settings.duration_ms(LIVE_MS)).messages_per_s

        alone = [live() for _ in range(settings.rounds)]
        peak_bytes = weir.memory_bytes("VmHWM")
        first, beside = _start_backup(weir, folder), [live()]
        while (rate := live()) and first.poll() is None:
            beside.append(rate)
        first_bytes, added_bytes = _sent_bytes(first), weir.memory_bytes("VmHWM") - peak_bytes
        alone += [live() for _ in range(settings.rounds)]
        second_bytes = _sent_bytes(_start_backup(weir, folder))
    shutil.rmtree(folder)
    report.memory_goal(f"What backing up {count:,} messages adds to the peak", added_bytes, 32 * MIB)
    taken, rates = 1 - median(beside) / median(alone), f"{figure(median(beside))} of {figure(median(alone))} a second"
    report.goal("It takes under 20% from live traffic", f"{taken:.0%}: {rates} are left", holds=taken < 0.2)
    share, sizes = second_bytes / first_bytes, f"{mib(second_bytes)} after {mib(first_bytes)}"
    report.goal("A second backup sends under 1% of the first", f"{share:.2%}: {sizes}", holds=share < 0.01)


def _standby(settings: Settings, report: Report) -> None:
    with Weir(settings.folder / "primary", queue("live")) as primary:
        standby = Weir(settings.folder / "standby", broker(standbyOf={"url": primary.url}), queue("live"))

        def cpu_us() -> float:
            duration_ms = settings.duration_ms(STANDBY_MS)
            return load(primary, send="live", receive="live", rate=STANDBY_RATE, duration_ms=duration_ms).broker_cpu_us

        costs = []
        for _ in range(settings.rounds):
            alone = cpu_us()
            standby.start()
            wait_until(lambda: (standby.status()["site"]["standby"] or {}).get("state") == "Following", "the standby")
            costs.append(cpu_us() / alone - 1)
            standby.kill()
            idle(0.5)
        standby.close()
    cost, goal = median(costs), f"At {STANDBY_RATE:,} a second, a standby adds under 10% to the primary's CPU"
    report.goal(goal, f"{cost:.1%}, from {min(costs):.1%} to {max(costs):.1%}", holds=cost < 0.1)
