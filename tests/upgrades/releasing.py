"""The steps of an upgrade, for one process."""

import hashlib
import re
from pathlib import Path

from harness import messages, wait_until
from harness.pod import Pod
from harness.releases import last_release

FORMATS = Path(__file__).parents[1] / "golden/layouts"
NEWEST_FORMAT = max(int(folder.name.removeprefix("format-")) for folder in FORMATS.iterdir())


def switch(pod: Pod, release: str, *, crash: bool = False) -> None:
    """Starts the pod on the release `old` or `new`, after stopping it if it runs."""
    if crash:
        pod.kill()
    elif pod.running:
        assert pod.stop() == 0
    pod.programs = last_release().programs if release == "old" else None
    pod.start()


def send(pod: Pod, first: int, count: int = 50, address: str = "orders", size: int = 100) -> None:
    with pod.connect() as client:
        client.sender(address).send_all(messages(count, size, first))


def finalize(pod: Pod) -> tuple[int, dict[str, object]]:
    return pod.control("PUT", "/v1/format", {"format": NEWEST_FORMAT})


def fingerprints(folder: Path) -> dict[str, str]:
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def assert_refuses(pod: Pod, version: int) -> None:
    """The pod's release must stop, name the format, and leave every file as it is."""
    before, offset = fingerprints(pod.data), pod.spawn()
    wait_until(lambda: not pod.running, "the broker to stop")
    said = pod.log_file.read_bytes()[offset:].decode()
    assert pod.exit_code == 1
    assert re.search(f"has format version {version}, but this release reads only", said), said
    assert "damaged" not in said
    assert fingerprints(pod.data) == before
