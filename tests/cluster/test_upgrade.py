"""The last release, with its own chart, is upgraded to this build and rolled back, under Qpid JMS."""

from contextlib import ExitStack

import pytest
from rig import ROOT, SLOW_S, Namespace
from rig.jms_flow import IMPATIENT, JmsFlow

from harness import messages, seqs, wait_until
from harness.releases import last_release

pytestmark = [pytest.mark.own_cluster, pytest.mark.timeout(1200)]


@pytest.fixture
def last(cluster, release):
    """Installs the last release on a cluster with nothing of Weir in it, and gives its image."""
    wait_until(lambda: not cluster.read("/apis/weir.dev/v1/brokers")["items"], "earlier tests' brokers to go", SLOW_S)
    release.uninstall()
    cluster.kubectl("delete", "-f", ROOT / "crds")
    image = f"{release.repository}:{last_release().version}"
    cluster.node("image", image, *sorted(last_release().programs.iterdir()))
    release.install(last_release().chart, image={"tag": last_release().version})
    return image


@pytest.fixture
def spread(cluster):
    """A third namespace."""
    namespace = Namespace(cluster)
    yield namespace
    namespace.remove()


def wait_running(namespaces, image):
    def runs(namespace):
        pods = namespace.list("Pod")
        return {pod["spec"]["containers"][0]["image"] for pod in pods} == {image}

    for namespace in namespaces:
        wait_until(lambda namespace=namespace: runs(namespace), f"every pod to run {image}", 3 * SLOW_S)
        spec = namespace.get("Broker", "main")["spec"]
        namespace.wait_whole(spec["replicas"], spec["members"])


def wait_not_final(namespace, cause):
    """While its pods are being replaced, a Broker gives that as the cause."""
    wait_until(
        lambda: cause in namespace.wait_reason("Broker", "main", "RollbackPossible", "UpgradeFinal"), cause, SLOW_S
    )


def test_upgrade_rolls_back_until_it_is_final_and_loses_and_doubles_nothing(release, last, site, other, spread):
    lone, replicated, new = site, other, f"{release.repository}:{release.tag}"
    everywhere, old_format = (lone, replicated, spread), last_release().format
    replicated.apply(replicated.manifest("Broker", "main", replicas=3))
    spread.apply(spread.manifest("Broker", "main", members=2))
    lone.start_broker(lone.manifest("Queue", "outbox"), lone.manifest("Queue", "kept"))
    replicated.start_broker(replicated.manifest("Queue", "inbox"), replicas=3)
    spread.start_broker(members=2)
    login, url = replicated.secret("app"), f"amqp://main.{replicated.name}.svc:5672"
    target = {"address": "inbox", "url": url, "credentialsSecretRef": {"name": "far"}}
    lone.deploy(
        lone.secret_manifest("far", {field: login[field] for field in ("username", "password")}),
        lone.manifest("Bridge", "link", source={"address": "outbox"}, target=target, reconnect={"maximum": "1s"}),
    )
    wait_running(everywhere, last)
    with lone.connect() as client:
        client.sender("kept").send_all(messages(10))

    with ExitStack() as stack:
        # These keep the URL of the last release's manual throughout.
        ends = [*((it, "orders", it, "orders") for it in everywhere), (lone, "outbox", replicated, "inbox")]
        flows = [stack.enter_context(JmsFlow(*each, tls=False, options=IMPATIENT)) for each in ends]

        def serves_on(image):
            wait_running(everywhere, image)
            for flow in flows:
                flow.wait_flowing()

        serves_on(last)
        # The operator goes first, so it meets brokers of the last release, which would ignore a new setting.
        release.install(brokerImage=last)
        lone.patch("Queue", "kept", redelivery={"multiplier": 2}, messages={"maximum": 0})
        assert "spec.redelivery.multiplier: it needs format 2" in lone.wait_reason("Queue", "kept", "SettingTooNew")
        wait_not_final(lone, f"reads only format {old_format}")
        lone.deploy(lone.manifest("Queue", "unaffected"))

        release.install()
        serves_on(new)
        for namespace in everywhere:
            wait_not_final(namespace, "spec.finalizeUpgradeAfter")
            assert namespace.status("Broker", "main")["format"] == old_format
        lone.wait_reason("Queue", "kept", "SettingTooNew")
        with lone.connect() as client:
            client.sender("kept").send_all(messages(10, first=10))

        release.helm("rollback", "weir", "1", "--wait")
        serves_on(last)

        release.install()
        serves_on(new)
        for namespace in everywhere:
            namespace.patch("Broker", "main", finalizeUpgradeAfter="5s")
        for namespace in everywhere:
            namespace.wait_reason("Broker", "main", "Final", "UpgradeFinal")
        lone.patch("Queue", "kept", redelivery={"multiplier": 2})
        lone.wait_ready("Queue", "kept")
        assert lone.status("Queue", "kept")["effective"]["redelivery"]["multiplier"] == 2

        # It is too late to go back. The Broker says so, and serves again with all it had once that is undone.
        lone.patch("Broker", "main", image=last)
        refusal = f"but this release reads only version {old_format}"
        wait_until(lambda: refusal in lone.condition("Broker", "main").get("message", ""), "the refusal", SLOW_S)
        lone.patch("Broker", "main", image=None)
        serves_on(new)
    assert lone.secret("app")["uri"].startswith("amqp://")
    assert seqs(lone.connect().receiver("kept").take_all()) == list(range(20))
