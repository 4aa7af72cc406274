"""Serves a broker of three members for other suites, until SIGTERM or the end of its input: python -m members FOLDER"""

import signal
import sys
from pathlib import Path

from harness.configuration import queue, topic
from members.broker import Broker

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with Broker(Path(sys.argv[1]), queue("orders", forwardDelayMs=0), topic("prices")) as broker:
    broker.resize(3)
    broker.wait_linked()
    print("ready", *(pod.url for pod in broker.pods), flush=True)
    sys.stdin.read()
