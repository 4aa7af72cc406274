"""Real limits for a server: a volume of a fixed size, and a memory cgroup. Both need root."""

import fcntl
import os
import struct
import uuid
from pathlib import Path
from typing import Self

from harness.cache import install, run
from harness.waiting import wait_until

LOOP_MAJOR = 7
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


def _need_root(what: str) -> None:
    if os.geteuid() != 0:
        raise PermissionError(f"{what} needs root")


class Volume:
    """An empty ext4 file system on a loop device, mounted at `path`. Use it with `with`."""

    def __init__(self, folder: Path, size_bytes: int) -> None:
        _need_root("a loop mount")
        install("e2fsprogs", "mount")
        self.path = folder / "volume"
        self._image = folder / "volume.img"
        self._size_bytes = size_bytes

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True)
        with self._image.open("wb") as file:
            file.truncate(self._size_bytes)
        # No blocks are kept for root: the broker runs as root here, and must not get more than a pod would.
        run("mkfs.ext4", "-q", "-b", "4096", "-m", "0", self._image)
        self._mount()
        return self

    def __exit__(self, *_: object) -> None:
        run("umount", "--lazy", self.path)
        self._image.unlink()

    def cut_power(self) -> None:
        """Drops all that was not synced, and fails every later write until `restore_power`."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            if os.major(os.fstat(descriptor).st_dev) != LOOP_MAJOR or not self.path.is_mount():
                raise RuntimeError(f"{self.path} is not this volume's loop mount")
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(descriptor)

    def restore_power(self) -> None:
        run("umount", self.path)
        self._mount()

    def _mount(self) -> None:
        run("mount", "-o", "loop,errors=remount-ro", self._image, self.path)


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

    def __enter__(self) -> Self:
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
