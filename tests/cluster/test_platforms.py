"""A cluster that has no IPv4, and that assigns user ids as OpenShift does. The chart is given no setting for either."""

import json

import pytest
from rig import ROOT, Flow, Load
from rig.jms_flow import JmsFlow

from harness import messages, seqs

pytestmark = pytest.mark.ipv6

ASSIGNED_ID = 1000680000


def test_brokers_serve_with_no_ipv4_and_under_an_assigned_user_id(cluster, release, site):
    release.uninstall()
    cluster.kubectl("apply", "-f", ROOT / "tests/cluster/assigned-ids.yaml")
    cluster.kubectl("wait", "--for=condition=Established", "crd/securitycontextconstraints.security.openshift.io")
    release.install()

    site.kubectl("apply", "-f", ROOT / "examples/two-sites")
    site.start_broker(site.manifest("Queue", "work"), site.manifest("Queue", "java"), replicas=3, members=2)
    site.wait_ready("Broker", "main")
    for pod in site.list("Pod") + release.namespace.list("Pod"):
        assert [":" in it["ip"] for it in pod["status"]["podIPs"]] == [True]
        assert pod["spec"]["securityContext"]["runAsUser"] == ASSIGNED_ID
    assert (site.volume() / "manifest").stat().st_uid == ASSIGNED_ID

    site.connect("till").sender("outbox").send_all(messages(3))
    assert seqs(site.connect("picker").receiver("picking").take(3)) == [0, 1, 2]
    with Load(site.connect) as load, Flow(site.connect), JmsFlow(site, "java", site, "java") as java:
        java.wait_flowing()
        site.delete("Pod", site.leader())
    site.wait_ready("Broker", "main")
    assert json.loads(site.weir("status", "--broker", "main", "-o", "json"))["stored"]["messages"] >= len(load.accepted)
