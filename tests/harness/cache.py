"""Tools that are installed or built once, outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

HARNESS = Path(__file__).parent


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir"
    return Path(os.environ.get("WEIR_CACHE") or default)


def cached(name: str, build: Callable[[Path], None], *sources: Path) -> Path:
    """The folder that `build` makes. It is made again when one of `sources` changes."""
    if sources:
        name += "-" + hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    folder = cache_folder() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            (folder / "complete").touch()
    return folder


def run(*command: str | Path) -> str:
    """Runs a command to its end and returns its output, or raises with all that it said."""
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def install(*debian_packages: str) -> None:
    run(HARNESS / "install", *debian_packages)


def install_from_conda_forge(folder: Path, package: str) -> None:
    if not shutil.which("micromamba"):
        raise RuntimeError(f"{package} comes from conda-forge: install micromamba (https://mamba.readthedocs.io)")
    run("micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge", package)
