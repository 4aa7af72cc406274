"""An administrator's work on a backlog that is on disk."""

import json
import subprocess
import time
from pathlib import Path

from bench.confined import confined_weir, peak_bytes
from bench.load import Load, load
from bench.report import Report, figure, mib
from bench.settings import MIB, Settings
from harness import Weir, broker, queue
from harness.weir import binary

BYSTANDER = {"send": "other", "receive": "other", "rate": 5000}
# Small enough that even a trial's backlog is paged, and that a cache which fills up is not taken for growth.
BUFFER = "4Mi"
GROWTH_BYTES_MAX = 32 * MIB


def _beside_traffic(weir: Weir, output: Path, *words: str) -> tuple[float, list[Load]]:
    """Runs a command. Returns its seconds, and how another queue fared in each half second of them."""
    command = [str(binary("weir")), *words, "-o", "json", "--server", f"http://127.0.0.1:{weir.admin_port}"]
    began = time.time()
    with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE, text=True) as process:
        runs = [load(weir, **BYSTANDER, duration_ms=500)]
        while process.poll() is None:
            runs.append(load(weir, **BYSTANDER, duration_ms=500))
        if process.returncode:
            raise RuntimeError(process.communicate()[1])
    return output.stat().st_mtime - began, runs


def administration(settings: Settings, report: Report) -> None:
    """`weir messages`, `move` and `purge` on 1 million paged 1 KiB messages, beside another queue's traffic."""
    count, output, rows = settings.scaled(1_000_000), settings.folder / "output", []
    with confined_weir(settings, broker(messageBuffer=BUFFER), *map(queue, ("orders", "parked", "other"))) as weir:
        load(weir, send="orders", count=count)
        weir.restart()
        paged = weir.destination("orders")["pagedMessages"]
        alone = load(weir, **BYSTANDER, duration_ms=2000)
        before = peak_bytes(weir)
        for words in (["messages", "orders"], ["move", "orders", "parked"], ["purge", "parked", "--yes"]):
            seconds, runs = _beside_traffic(weir, output, *words)
            with output.open() as lines:
                listing = words[0] == "messages"
                done = sum(line.startswith("{") for line in lines) if listing else json.load(lines)["done"]
            pace = sum(run.messages for run in runs) / sum(run.seconds for run in runs) / alone.messages_per_s
            p99_ms, growth = max(run.end_to_end_p99_us for run in runs) / 1000, peak_bytes(weir) - before
            rows.append([words[0], f"{seconds:.1f} s", mib(growth), f"{pace:.0%}", f"{figure(p99_ms)} ms"])
            report.goal(f"`{words[0]}` covers every message", f"{done:,} of {count:,}", holds=done == count)
            report.memory_goal(f"The memory added by the end of `{words[0]}`", growth, GROWTH_BYTES_MAX)
            report.goal(
                f"During `{words[0]}` another queue keeps 95% of its pace, and a p99 under 250 ms",
                f"{pace:.0%}, {figure(p99_ms)} ms",
                holds=pace >= 0.95 and p99_ms < 250,
            )
    report.note(f"{paged:,} were paged. Alone, the other queue's p99 is {figure(alone.end_to_end_p99_us / 1000)} ms.")
    report.table(["Command", "Time", "Peak memory added", "Other queue's pace", "Its worst p99"], rows)
