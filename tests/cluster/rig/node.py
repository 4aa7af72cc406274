"""What only the node of the suite's own cluster can do."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.kubernetes import run


def task(process: str, *action: str) -> None:
    """Pauses, resumes or kills a container behind the kubelet's back."""
    socket = Path(os.environ["KUBECONFIG"]).with_name("containerd.sock")
    run("ctr", "--address", socket, "--namespace=k8s.io", "task", *action, process.removeprefix("containerd://"))


@contextmanager
def capture(file: Path) -> Iterator[None]:
    """Writes every packet of the cluster's network to a file. Loopback is left out, since etcd and the tests use it."""
    command = ["tcpdump", "-i", "any", "-Z", "root", "-B", "65536", "--immediate-mode", "-U", "-w", str(file)]
    with subprocess.Popen([*command, "not net 127.0.0.0/8"], stderr=subprocess.PIPE, text=True) as tcpdump:
        assert tcpdump.stderr
        try:
            assert any("listening on" in line for line in tcpdump.stderr), "tcpdump did not start"
            yield
        finally:
            tcpdump.send_signal(signal.SIGINT)
        summary = tcpdump.stderr.read()
    assert "\n0 packets dropped by kernel" in summary, summary
