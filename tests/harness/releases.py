"""The last release, built from this repository's history, for the tests of upgrading from it."""

import functools
from dataclasses import dataclass
from pathlib import Path

from harness.cache import HARNESS, run


@dataclass(frozen=True)
class LastRelease:
    version: str
    # The newest format that it reads.
    format: int
    programs: Path
    chart: Path


@functools.cache
def last_release() -> LastRelease:
    version, _, newest_format = (HARNESS.parent / "releases.txt").read_text().splitlines()[-1].split()
    folder = Path(run(HARNESS / "release").strip())
    return LastRelease(version, int(newest_format), folder / "bin", folder / "source/charts/weir")
