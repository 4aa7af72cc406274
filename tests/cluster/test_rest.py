"""An operator with nothing to do writes nothing."""

import json
import os
from pathlib import Path

import pytest
from rig import SLOW_S

from harness import idle, wait_until

QUEUES = 1000


def writes():
    """Every write that the operator has asked the API server for, from the server's audit log."""
    log = Path(os.environ["KUBECONFIG"]).parent / "log/audit.json"
    return [json.loads(line)["objectRef"] for line in log.read_text().split("\n")[:-1]]


@pytest.mark.own_cluster
def test_thousand_queues_take_one_write_each_and_at_rest_only_the_lease_is_written(cluster, site):
    bridge = site.manifest("Bridge", "idle", source={"address": "news"}, target={"address": "orders"})
    listener = site.manifest("Listener", "idle", source={"address": "news"}, endpoint={"url": "http://main"})
    others = [site.manifest(kind, "news") for kind in ("Topic", "MessageQuota", "ConnectionFactory")]
    site.start_broker(*others, bridge, listener, networkPolicy={"enabled": True})
    queues = [site.manifest("Queue", f"q{number}") for number in range(QUEUES)]
    site.kubectl(
        "create", "--validate=false", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": queues})
    )

    def written():
        return [
            it["name"] for it in writes() if it.get("namespace") == site.name and it.get("name", "").startswith("q")
        ]

    site.wait_ready("Queue", f"q{QUEUES - 1}")
    wait_until(lambda: len(set(written())) == QUEUES, "every status", SLOW_S)
    assert all(it["status"]["conditions"][0]["status"] == "True" for it in site.list("Queue"))
    wait_until(
        lambda: len(cluster.read("/apis/weir.dev/v1/brokers")["items"]) == 1, "earlier tests' brokers to go", SLOW_S
    )
    idle(2)

    before = len(writes())
    # That is ten rounds of asking the broker, and at least one renewal.
    idle(10)
    assert {it["resource"] for it in writes()[before:]} == {"leases"}
    assert len(written()) == QUEUES
    site.cluster.kubectl("delete", "--raw", site.path("Queue"))
