"""Pods, volumes and operators that fail."""

import shutil

import pytest
from rig import SLOW_S, CommandError, Load, node
from rig.kubernetes import run
from rig.namespace import CLAIM, POD

from harness import message, messages, seqs, wait_until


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
            node.task(release.namespace.process(leader), "pause")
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

    assert f"weir.dev/lost-store={store}" in site.wait_reason("Broker", "main", "StoreReplaced", "StoreHealthy")
    wait_until(lambda: "came back without its store" in site.weir("why", "orders"), "why to tell of it")
    site.kubectl("annotate", "wb/main", f"weir.dev/lost-store={store}")
    site.wait_reason("Broker", "main", "Healthy", "StoreHealthy")
    wait_until(lambda: "came back without its store" not in site.weir("why", "orders"), "why to forget it")


@pytest.mark.own_cluster
def test_volume_from_another_namespace_is_reported_until_its_messages_are_moved(site, other):
    other.apply(other.manifest("Broker", "main"))
    for namespace in (site, other):
        namespace.start_broker()
    site.connect().sender("orders").send_all(messages(3))
    for namespace in (site, other):
        namespace.delete("Broker", "main")
    for namespace in (site, other):
        namespace.wait_gone("Pod", POD)
    shutil.rmtree(other.volume())
    run("cp", "-a", site.volume(), other.volume())

    other.start_broker()
    assert f"belong to namespace {site.name}" in other.wait_reason("Broker", "main", "MessagesStranded", "StoreHealthy")
    advice = f"move orders orders --retained --owner {site.name}"
    assert f"weir {advice}" in other.weir("why", "orders")
    other.weir(*advice.split())
    other.wait_reason("Broker", "main", "Healthy", "StoreHealthy")
    assert seqs(other.connect().receiver("orders").take_all()) == [0, 1, 2]


@pytest.mark.own_cluster
def test_broker_that_stops_on_damage_is_salvaged_by_one_annotation(site):
    site.start_broker()
    sender = site.connect().sender("orders")
    for seq in range(10):
        sender.send(message(seq, f"order number {seq}.".encode()))
    (log,) = (file for file in site.volume().glob("log-*") if b"order number 5." in file.read_bytes())
    with log.open("r+b") as opened:
        opened.seek(log.read_bytes().index(b"order number 5."))
        opened.write(b"damage")
    node.task(site.process(), "kill", "--signal=KILL")
    advice = "weir.dev/salvage"
    wait_until(lambda: advice in site.condition("Broker", "main").get("message", ""), "the advice", SLOW_S)

    site.kubectl("annotate", "wb/main", "weir.dev/salvage=first")
    site.wait_ready("Broker", "main")
    wait_until(lambda: "Salvaged" in site.events("Broker", "main"), "an Event")
    received = site.connect().receiver("orders").take_all()
    assert seqs(received)[:5] == list(range(5))
    assert all(item.message.body == f"order number {item.seq}.".encode() for item in received)


@pytest.mark.own_cluster
def test_hung_or_broken_broker_delays_no_other(site, other):
    other.apply(other.manifest("Broker", "broken", image="local.test/missing:1"))
    site.apply(site.manifest("Broker", "main"))
    other.start_broker()
    site.start_broker()
    wait_until(
        lambda: "ErrImageNeverPull" in other.condition("Broker", "broken").get("message", ""), "the cause", SLOW_S
    )

    node.task(other.process(), "pause")
    try:
        other.apply(other.manifest("Queue", "waiting"))
        site.deploy(site.manifest("Queue", "prompt"))
        # The operator is still waiting for the hung broker's answer, and has served the other meanwhile.
        assert other.condition("Queue", "waiting") == {}
        other.wait_reason("Queue", "orders", "BrokerUnavailable")
        site.deploy(site.manifest("Queue", "prompt-too"))
    finally:
        node.task(other.process(), "resume")
    other.wait_ready("Queue", "waiting")
