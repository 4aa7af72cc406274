"""Images for a relay on the suite's own cluster: this machine's Java with the relay's jars, and a provider's jars."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import Artemis
from harness.maven import install_clients
from harness.providers import RELAY_JARS, client_jars
from rig.kubernetes import ROOT

NODE_IP = "10.244.0.1"
# The chart's default, given the suite's image of Weir.
RELAY_IMAGE = "local.test/weir-relay:1"
JARS_IMAGE = "local.test/artemis-client:1"


def build() -> None:
    """This needs a network, which the cluster does not have."""
    install_clients()
    client_jars("artemis")
    with tempfile.TemporaryDirectory() as folder:
        Artemis(Path(folder)).close()


def artemis_jars() -> dict[str, str]:
    return {"image": JARS_IMAGE, "path": "/jars"}


def load() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        relay, jars = Path(scratch, "relay"), Path(scratch, "jars")
        modules = "java.se,jdk.unsupported,jdk.crypto.ec"
        subprocess.run(["jlink", "--add-modules", modules, "--output", relay / "opt/java"], check=True)
        shutil.copytree(RELAY_JARS, relay / "opt/weir", ignore=shutil.ignore_patterns("checkstyle*"))
        (relay / "usr/local/bin").mkdir(parents=True)
        (relay / "usr/local/bin/java").symlink_to("/opt/java/bin/java")
        shutil.copytree(client_jars("artemis"), jars / "jars")
        for image, root in ((RELAY_IMAGE, relay), (JARS_IMAGE, jars)):
            subprocess.run([ROOT / "tests/cluster/cluster", "image", image, "/bin/cp", f"{root}/."], check=True)
