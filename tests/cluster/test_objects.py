"""The Kubernetes objects of a broker: shaping, repairing and pausing them."""

import json

import pytest
from rig import SLOW_S
from rig.namespace import CLAIM, POD

from harness import message, messages, seqs, stays, wait_equal, wait_until


def test_objects_deleted_by_hand_come_back_with_the_messages(site):
    site.start_broker(storage={"deletionPolicy": "Delete"})
    site.connect().sender("orders").send_all(messages(3))
    made = [("Service", "main"), ("Service", "main-pods"), ("PodDisruptionBudget", "main-m0"), ("Secret", "app")]
    made += [("Secret", "main-control"), ("StatefulSet", "main-m0")]
    process, password = site.process(), site.secret("app")["password"]
    for kind, name in made:
        site.delete(kind, name, "--cascade=foreground" if kind == "StatefulSet" else "--wait=false")
    wait_until(lambda: all(site.get(*item) for item in made), "the objects to be made again")
    wait_until(lambda: site.process() not in ("", process), "a new pod", SLOW_S)
    site.wait_ready("User", "app")
    assert site.secret("app")["password"] != password
    assert seqs(site.connect().receiver("orders").take_all()) == [0, 1, 2]


def test_edits_by_hand_are_undone(shared):
    service, status = shared.get("Service", "main")["spec"], shared.status("Queue", "orders")
    shared.patch("Service", "main", selector={"added": "by-hand", "weir.dev/broker": "changed"})
    wait_equal(lambda: shared.get("Service", "main")["spec"], service)
    shared.patch("StatefulSet", "main-m0", minReadySeconds=30, updateStrategy={"type": "OnDelete"})
    wait_until(lambda: "minReadySeconds" not in shared.get("StatefulSet", "main-m0")["spec"], "the field to be removed")
    assert shared.get("StatefulSet", "main-m0")["spec"]["updateStrategy"]["type"] == "RollingUpdate"
    shared.kubectl("label", "pdb/main-m0", "weir.dev/broker-")
    wait_until(
        lambda: "weir.dev/broker" in shared.get("PodDisruptionBudget", "main-m0")["metadata"]["labels"], "the label"
    )
    shared.kubectl("patch", "wq/orders", "--subresource=status", "--type=merge", '--patch={"status": {"address": "x"}}')
    wait_equal(lambda: shared.status("Queue", "orders"), status)


def test_paused_broker_is_left_alone_and_confirms_no_edit(shared):
    shared.deploy(shared.manifest("Queue", "frozen", messages={"maximum": 0}))
    shared.kubectl("annotate", "wb/main", "weir.dev/paused=true")
    shared.wait_reason("Broker", "main", "Paused")
    shared.delete("PodDisruptionBudget", "main-m0")
    shared.patch("Queue", "frozen", messages={"maximum": 1})
    shared.wait_reason("Queue", "frozen", "Paused")
    sender = shared.connect().sender("frozen")
    sender.refusal(message(0))
    assert stays(lambda: shared.get("PodDisruptionBudget", "main-m0") is None, 1)
    assert shared.condition("Queue", "orders")["status"] == "True"

    shared.kubectl("annotate", "wb/main", "weir.dev/paused-")
    shared.wait_ready("Queue", "frozen")
    sender.send(message(0))
    wait_until(lambda: shared.get("PodDisruptionBudget", "main-m0"), "the budget")


def test_network_policy_and_disruption_budget_are_written_as_asked(release, shared):
    process = shared.process()
    shared.patch(
        "Broker",
        "main",
        networkPolicy={"enabled": True},
        allowedNamespaces=["red"],
        disruptionBudget={"maxUnavailable": 0},
    )
    shared.wait_ready("Broker", "main")
    policy = shared.get("NetworkPolicy", "main")["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= shared.get("Pod", POD)["metadata"]["labels"].items()
    rules = {tuple(port["port"] for port in rule["ports"]): rule.get("from") for rule in policy["ingress"]}
    assert rules.keys() == {(8443,), (7672, 8443), (5672, 5671, 8080), (9090,)}
    assert rules[7672, 8443] == [{"podSelector": policy["podSelector"]}]
    (operator,) = rules[8443,]
    assert operator["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": release.namespace.name}
    assert (
        operator["podSelector"]["matchLabels"].items() <= release.namespace.list("Pod")[0]["metadata"]["labels"].items()
    )
    assert rules[5672, 5671, 8080][0]["namespaceSelector"]["matchExpressions"][0]["values"] == ["red", shared.name]
    shared.wait_status("PodDisruptionBudget", "main-m0", expectedPods=1, currentHealthy=1, disruptionsAllowed=0)
    # Otherwise Kubernetes would evict a pod that is not ready, whatever the budget.
    assert shared.get("PodDisruptionBudget", "main-m0")["spec"]["unhealthyPodEvictionPolicy"] == "IfHealthyBudget"

    shared.patch("Broker", "main", networkPolicy={"enabled": False}, disruptionBudget={"maxUnavailable": 1})
    shared.wait_gone("NetworkPolicy", "main")
    shared.wait_status("PodDisruptionBudget", "main-m0", disruptionsAllowed=1)
    assert shared.process() == process


@pytest.mark.own_cluster
def test_volume_claim_grows_and_never_shrinks(cluster, shared):
    def requested():
        return shared.get("PersistentVolumeClaim", CLAIM)["spec"]["resources"]["requests"]["storage"]

    process = shared.process()
    shared.patch("Broker", "main", storage={"size": "20Gi"})
    assert "resize" in shared.wait_reason("Broker", "main", "VolumeNotGrown")
    shared.deploy(shared.manifest("Queue", "still-served"))

    cluster.kubectl("patch", "storageclass/local", "--patch", json.dumps({"allowVolumeExpansion": True}))
    shared.wait_ready("Broker", "main")
    assert requested() == "20Gi"
    shared.patch("Broker", "main", storage={"size": "1Gi"})
    shared.wait_ready("Broker", "main")
    assert (requested(), shared.process()) == ("20Gi", process)

    # The request is granted, but nothing here can make the volume larger than it is.
    shared.patch("Broker", "main", storage={"size": "200Gi"})
    assert "100Gi" in shared.wait_reason("Broker", "main", "VolumeNotGrown")
    shared.patch("Broker", "main", storage={"size": "20Gi"})
    shared.wait_ready("Broker", "main")


def test_claim_is_not_one_that_argo_cd_would_prune(shared):
    metadata = shared.get("PersistentVolumeClaim", CLAIM)["metadata"]
    assert "app.kubernetes.io/instance" not in metadata["labels"]
    assert metadata["annotations"]["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"


def test_pod_settings_reach_the_pod_and_a_bad_one_can_be_taken_back(shared):
    shared.connect().sender("orders").send(message(7))
    shared.patch("Broker", "main", pod={"nodeSelector": {"no": "such-node"}})
    wait_until(
        lambda: "cannot be scheduled" in shared.condition("Broker", "main").get("message", ""), "the cause", SLOW_S
    )

    toleration = {"key": "dedicated", "operator": "Exists"}
    settings = {"nodeSelector": None, "labels": {"team": "a"}, "annotations": {"a": "b"}, "tolerations": [toleration]}
    shared.patch("Broker", "main", pod=settings, resources={"limits": {"memory": "200Mi"}})
    shared.wait_ready("Broker", "main")
    pod = shared.get("Pod", POD)
    assert (pod["metadata"]["labels"]["team"], pod["metadata"]["annotations"]["a"]) == ("a", "b")
    assert toleration in pod["spec"]["tolerations"]
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": "200Mi"}
    assert seqs(shared.connect().receiver("orders").take_all()) == [7]


def test_operator_adopts_nothing_that_it_did_not_create(site):
    site.kubectl("create", "service", "clusterip", "main", "--tcp=80")
    site.apply(site.secret_manifest("app", {"password": "mine"}))
    theirs = [site.get("Service", "main"), site.get("Secret", "app")]
    site.apply(site.manifest("Broker", "main"), site.user("app"))
    assert "Service main exists" in site.wait_reason("Broker", "main", "ObjectConflict")
    site.wait_ready("User", "app")
    assert [site.get("Service", "main"), site.get("Secret", "app")] == theirs
    site.delete("Service", "main")
    site.wait_ready("Broker", "main")


def test_faulty_broker_edit_is_not_half_applied(shared):
    process, secret, service = shared.process(), shared.secret("app"), shared.get("Service", "main")["spec"]
    tls = {"secretName": "not-issued-yet", "required": True}
    shared.patch("Broker", "main", tls=tls, service={"type": "NodePort"}, pod={"annotations": {"restart": "me"}})
    shared.wait_reason("Broker", "main", "SecretNotFound")
    assert stays(lambda: (shared.secret("app"), shared.get("Service", "main")["spec"]) == (secret, service), 1)
    shared.connect().sender("orders")
    shared.patch("Broker", "main", tls=None, service=None, pod={"annotations": {"restart": None}})
    assert shared.process() == process


def test_volumes_deletion_policy_is_followed_while_paused(shared):
    def owned():
        return "ownerReferences" in shared.get("PersistentVolumeClaim", CLAIM)["metadata"]

    shared.patch("Broker", "main", storage={"deletionPolicy": "Delete"})
    wait_until(owned, "the claim to have an owner")
    shared.kubectl("annotate", "wb/main", "weir.dev/paused=true")
    shared.patch("Broker", "main", storage={"deletionPolicy": "Retain"})
    wait_equal(owned, False)
    shared.kubectl("annotate", "wb/main", "weir.dev/paused-")
