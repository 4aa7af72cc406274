"""Serves a broker of three members for other suites, until SIGTERM or the end of its input: python -m members FOLDER

A line of input is `kill N`, `stop N` or `start N`. Once that is done to member N, it repeats the line.
"""

import signal
import sys
from pathlib import Path

from harness.configuration import queue, topic
from members.broker import Broker

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
strict = queue("strict", forwardDelayMs=0, redelivery={"limit": 0})
with Broker(Path(sys.argv[1]), queue("orders", forwardDelayMs=0), strict, topic("prices")) as broker:
    broker.resize(3)
    broker.wait_linked()
    print("ready", *(pod.url for pod in broker.pods), flush=True)
    for line in sys.stdin:
        action, member = line.split()
        getattr(broker.pods[int(member)], action)()
        print(line, end="", flush=True)
