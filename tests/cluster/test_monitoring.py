"""A real Prometheus scrapes the pods that the chart's PodMonitors select."""

import json
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml
from rig.kubernetes import run
from rig.release import CHART

from harness import messages, wait_equal


def fetch(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
        return reply.read().decode()


def monitored_ports(release, site):
    rendered = release.helm(
        "template", "weir", CHART, "--set=podMonitors.enabled=true", "-s", "templates/podmonitors.yaml"
    )
    for monitor, namespace in zip(yaml.safe_load_all(rendered), [release.namespace, site], strict=True):
        spec = monitor["spec"]
        (pod,) = (
            it
            for it in namespace.list("Pod")
            if spec["selector"]["matchLabels"].items() <= it["metadata"]["labels"].items()
        )
        ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
        port = namespace.port(f"pod/{pod['metadata']['name']}", ports[spec["podMetricsEndpoints"][0]["port"]])
        yield pod["metadata"]["labels"][spec["jobLabel"]], port


def test_prometheus_scrapes_operator_and_broker_and_promtool_passes_both(release, site, tmp_path):
    site.start_broker()
    site.apply(site.manifest("Queue", "faulty", quotaRef={"name": "none"}))
    site.connect().sender("orders").send_all(messages(7))
    jobs = dict(monitored_ports(release, site))
    for port in jobs.values():
        run("promtool", "check", "metrics", stdin=fetch(port, "/metrics"))

    scrapes = [{"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]} for job, port in jobs.items()]
    settings = {"global": {"scrape_interval": "1s" if site.cluster.is_own else "3s"}, "scrape_configs": scrapes}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    prometheus = subprocess.Popen(["prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"])

    def query(expression):
        with suppress(OSError):
            reply = json.loads(fetch(port, "/api/v1/query?" + urlencode({"query": expression})))
            return [float(series["value"][1]) for series in reply["data"]["result"]]

    try:
        ours = f'{{job="weir-operator", broker_namespace="{site.name}", broker="main"}}'
        wait_equal(lambda: query("up"), [1, 1])
        wait_equal(lambda: query('weir_destination_messages{job="weir-broker", destination="orders"}'), [7])
        wait_equal(lambda: query(f"weir_operator_resources_not_ready{ours}"), [1])
        assert query(f"weir_operator_broker_up{ours}") == query("weir_operator_leader") == [1]
        assert query('weir_operator_configuration_pushes_total{result="success"} > 0')
    finally:
        prometheus.kill()
        prometheus.wait()
