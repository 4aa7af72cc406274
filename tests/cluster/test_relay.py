"""A Bridge with a jms end, whose relay is a pod. The provider runs on the node."""

import pytest
from rig import relay_images

from harness import Artemis, message, seqs, wait_until

pytestmark = pytest.mark.own_cluster


def test_relay_becomes_ready_shows_errors_and_lag_and_follows_its_bridge(release, site, tmp_path):
    relay_images.load()
    artemis = Artemis(tmp_path / "artemis", ["inbox", "state"], host=relay_images.NODE_IP)
    jms = {
        "initialContextFactory": "org.apache.activemq.artemis.jndi.ActiveMQInitialContextFactory",
        "url": f"tcp://{artemis.host}:{artemis.port}",
        "connectionFactory": "ConnectionFactory",
        "stateQueue": "dynamicQueues/state",
    }
    ends = {"source": {"address": "outbox"}, "target": {"address": "dynamicQueues/inbox", "jms": jms}}
    relay = {"jars": relay_images.artemis_jars(), "javaOptions": ["-XX:TieredStopAtLevel=1"]}
    site.start_broker(site.manifest("Queue", "outbox"))
    site.apply(site.manifest("Bridge", "link", **ends, relay=relay, reconnect={"maximum": "1s"}))
    site.connect().sender("outbox").send(message(0))
    assert "Cannot connect to server" in site.wait_reason("Bridge", "link", "TargetUnreachable")
    site.wait_status("Bridge", "link", state="Retrying", lag=1)

    def has_pod():
        return any(name.startswith("link-relay") for name in site.names("Pod"))

    with artemis:
        site.wait_ready("Bridge", "link")
        site.wait_status("Bridge", "link", state="Running", lag=0)
        site.patch("Bridge", "link", started=False)
        wait_until(lambda: not has_pod(), "the relay to stop")
        site.connect().sender("outbox").send(message(1))
        site.wait_status("Bridge", "link", state="Stopped", lag=1)
        site.patch("Bridge", "link", started=True)
        site.wait_status("Bridge", "link", state="Running", lag=0)
        assert seqs(artemis.connect().receiver("inbox").take_all()) == [0, 1]
    site.delete("Bridge", "link")
    site.wait_gone("Secret", "link-relay")
    wait_until(lambda: not has_pod(), "the relay to go")
