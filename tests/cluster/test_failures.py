"""Pods, volumes and operators that fail."""

import os
from pathlib import Path

import pytest
from rig import SLOW_S, CommandError, Load
from rig.kubernetes import run
from rig.namespace import CLAIM, POD

from harness import messages, seqs, wait_until


def test_force_deleted_broker_loses_nothing_with_the_operator_down(release, site):
    site.start_broker()
    ports = [f"--{name}=127.0.0.1:0" for name in ("amqp", "admin", "metrics")]
    with pytest.raises(CommandError, match="another process"):
        site.kubectl("exec", POD, "--", "weir-broker", "--data=/var/lib/weir", *ports)

    release.install(replicaCount=0)
    with Load(site.connect) as load:
        site.delete("Pod", POD, "--force", "--grace-period=0")
        wait_until(lambda: load.connections > 1, "the producer to reconnect", SLOW_S)
    load.assert_nothing_lost()


def test_killing_the_leader_under_load_restarts_no_broker_and_another_takes_over(release, site):
    release.install(replicaCount=2)
    site.start_broker(site.manifest("Queue", "watched", messages={"thresholdHigh": 1, "thresholdLow": 0}))
    site.connect().sender("watched").send_all(messages(2))
    wait_until(lambda: site.events("Queue", "watched"), "the Event of the threshold")
    process, leader = site.process(), release.leader()
    with Load(site.connect) as load:
        if site.cluster.is_own:
            # Frozen first, so that it cannot resign and its Lease has to run out.
            freeze(release.namespace.process(leader), "pause")
        release.namespace.delete("Pod", leader, "--force", "--grace-period=0")
        site.deploy(site.manifest("Queue", "later"))
        assert release.leader() != leader
    assert (site.process(), load.connections) == (process, 1)
    load.assert_nothing_lost()
    assert site.events("Queue", "watched") == ["ThresholdArmed"]


def test_broker_with_an_empty_volume_is_configured_again_and_nothing_is_ready_meanwhile(site):
    site.start_broker()
    site.connect().sender("orders").send_all(messages(3))
    store = site.status("Broker", "main")["storeId"]
    site.delete("PersistentVolumeClaim", CLAIM, "--wait=false")
    site.delete("Pod", POD, "--wait=false")
    for kind, name in [("Queue", "orders"), ("User", "app")]:
        site.wait_reason(kind, name, "BrokerUnavailable")
    assert site.condition("Broker", "main")["status"] == "False"

    # From the moment that it claims to be Ready, it must work.
    site.wait_ready("Queue", "orders")
    client = site.connect()
    client.sender("orders").send_all(messages(1, first=3))
    assert seqs(client.receiver("orders").take_all()) == [3]
    site.wait_ready("Broker", "main")
    assert site.status("Broker", "main")["storeId"] != store
    wait_until(lambda: "StoreReplaced" in site.events("Broker", "main"), "a warning")


def freeze(process, action):
    socket = Path(os.environ["KUBECONFIG"]).with_name("containerd.sock")
    run("ctr", "--address", socket, "--namespace=k8s.io", "task", action, process.removeprefix("containerd://"))


@pytest.mark.own_cluster
def test_hung_or_broken_broker_delays_no_other(site, other):
    other.apply(other.manifest("Broker", "broken", image="local.test/missing:1"))
    site.apply(site.manifest("Broker", "main"))
    other.start_broker()
    site.start_broker()
    wait_until(
        lambda: "ErrImageNeverPull" in other.condition("Broker", "broken").get("message", ""), "the cause", SLOW_S
    )

    freeze(other.process(), "pause")
    try:
        other.apply(other.manifest("Queue", "waiting"))
        site.deploy(site.manifest("Queue", "prompt"))
        # The operator is still waiting for the hung broker's answer, and has served the other meanwhile.
        assert other.condition("Queue", "waiting") == {}
        other.wait_reason("Queue", "orders", "BrokerUnavailable")
        site.deploy(site.manifest("Queue", "prompt-too"))
    finally:
        freeze(other.process(), "resume")
    other.wait_ready("Queue", "waiting")
