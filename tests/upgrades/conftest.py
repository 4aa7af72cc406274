from contextlib import ExitStack

import pytest

from harness.configuration import queue
from harness.releases import last_release
from members.broker import Broker

LOG_TAIL_CHARACTERS = 3000


@pytest.fixture
def old_broker(tmp_path):
    """`old_broker(replicas=, members=)` gives a Broker on the last release, with the queues `orders` and `out`."""
    brokers = []

    def make(replicas=1, members=1):
        folder = tmp_path / f"broker-{len(brokers)}"
        broker = stack.enter_context(Broker(folder, queue("orders"), queue("out"), replicas=replicas))
        brokers.append(broker)
        for _ in range(members):
            broker.add(last_release().programs)
        broker.resize(members)
        broker.wait_linked()
        return broker

    with ExitStack() as stack:
        yield make
    pods = [pod for broker in brokers for pod in broker.pods]
    for pod in pods:
        print(f"--- {pod.log_file}\n{pod.log()[-LOG_TAIL_CHARACTERS:]}")
    assert not any("panicked at" in pod.log() for pod in pods)
