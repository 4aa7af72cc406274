"""Serves three replicas for other suites, until SIGTERM or the end of its input: python -m replicas.serve FOLDER

For each line of input it kills the leader and starts it again once another leads. When all are in sync it repeats the
line.
"""

import signal
import sys
from pathlib import Path

from harness.configuration import queue
from harness.group import Group

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with Group(Path(sys.argv[1]), 3) as group:
    group.start().configure(queue("orders"), queue("invoices"))
    print("ready", *(pod.url for pod in group.pods), flush=True)
    for line in sys.stdin:
        group.leader().kill()
        group.leader()
        group.start()
        print(line, end="", flush=True)
