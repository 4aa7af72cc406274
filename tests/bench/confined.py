"""Weir with its default settings, in a cgroup that also limits its page cache, so that the cache hides nothing."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.settings import MIB, Settings
from harness import Resource, Weir
from harness.confinement import MemoryCgroup

CGROUP_BYTES = 256 * MIB
# What a backlog of any size may cost.
BUDGET_BYTES = 128 * MIB


@contextmanager
def confined_weir(settings: Settings, *resources: Resource, data: Path | None = None) -> Iterator[Weir]:
    weir = Weir(Path(tempfile.mkdtemp(dir=settings.folder)), *resources, data=data)
    with MemoryCgroup(CGROUP_BYTES) as cgroup:
        weir.launcher = cgroup.launcher
        with weir:
            try:
                yield weir
            except Exception as error:
                if weir.running:
                    raise
                raise RuntimeError(f"the broker died, perhaps out of memory: {weir.log()[-300:]}") from error
    shutil.rmtree(weir.folder)


def peak_bytes(weir: Weir) -> int:
    """The most resident memory since the process started."""
    return weir.memory_bytes("VmHWM")
