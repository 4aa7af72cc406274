"""Real limits for a server: a volume of a fixed size, and a memory cgroup. Both need root."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cache import install, run
from harness.waiting import wait_until


def _need_root(what: str) -> None:
    if os.geteuid() != 0:
        raise PermissionError(f"{what} needs root")


@contextmanager
def volume(folder: Path, size_bytes: int) -> Iterator[Path]:
    """An empty ext4 file system on a loop device, mounted in `folder`."""
    _need_root("a loop mount")
    install("e2fsprogs", "mount")
    image, mounted = folder / "volume.img", folder / "volume"
    mounted.mkdir(parents=True)
    with image.open("wb") as file:
        file.truncate(size_bytes)
    try:
        # No blocks are kept for root: the broker runs as root here, and must not get more than a pod would.
        run("mkfs.ext4", "-q", "-b", "4096", "-m", "0", image)
        run("mount", "-o", "loop", image, mounted)
        try:
            yield mounted
        finally:
            run("umount", mounted)
    finally:
        image.unlink()


class MemoryCgroup:
    """A cgroup, v1 or v2, that limits memory and page cache together, with no swap. Use it with `with`."""

    def __init__(self, limit_bytes: int) -> None:
        _need_root("a memory cgroup")
        groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        if "memory" in groups:
            parent = Path("/sys/fs/cgroup/memory" + groups["memory"])
            limits = {"memory.limit_in_bytes": limit_bytes, "memory.swappiness": 0}
        else:
            parent = _memory_parent(Path("/sys/fs/cgroup" + groups[""]))
            limits = {"memory.max": limit_bytes, "memory.swap.max": 0}
        self._folder = parent / f"weir-{uuid.uuid4().hex[:8]}"
        self._limits = limits
        self.launcher = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self._folder / "cgroup.procs")]

    def __enter__(self) -> "MemoryCgroup":
        self._folder.mkdir()
        for index, (name, value) in enumerate(self._limits.items()):
            # A kernel without swap has no swap setting.
            if index == 0 or (self._folder / name).exists():
                (self._folder / name).write_text(str(value))
        return self

    def __exit__(self, *_: object) -> None:
        wait_until(lambda: not (self._folder / "cgroup.procs").read_text(), "the cgroup to empty")
        self._folder.rmdir()


def _memory_parent(own: Path) -> Path:
    """In v2 a group with processes cannot have limited children, so take the nearest one that can."""
    for folder in (own, *own.parents):
        control = folder / "cgroup.subtree_control"
        if control.exists() and "memory" in control.read_text().split():
            return folder
    raise RuntimeError("no cgroup above this process hands the memory controller to its children")
