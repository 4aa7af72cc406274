"""`kubectl weir`, with nothing but a kubeconfig; and the chart's alerts and dashboard."""

import json
import os
import random
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml
from rig.kubernetes import CommandError, run
from rig.namespace import POD
from rig.release import CHART

from harness import messages
from harness.weir import binary


@pytest.fixture
def weir(shared, tmp_path, monkeypatch):
    (tmp_path / "kubectl-weir").symlink_to(binary("weir"))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda *words: run("kubectl", "weir", "-n", shared.name, "--context", shared.cluster.context, *words)


def test_plugin_diagnoses_and_repairs_and_the_audit_log_names_the_person(shared, weir):
    client = shared.connect()
    client.sender("orders").send_all(messages(3))
    client.close()
    assert "3 messages are ready, and no consumer" in weir("why", "orders")
    assert [item["states"] for item in json.loads(weir("messages", "orders", "-o", "json"))] == [["visible"]] * 3
    assert weir("purge", "orders", "--yes") == "Deleted 3 messages.\n"
    person = json.loads(shared.kubectl("auth", "whoami", "-o", "json"))["status"]["userInfo"]["username"]
    assert f'user="control:{person}"' in shared.kubectl("logs", POD)
    with pytest.raises(CommandError, match="there is no Broker"):
        weir("status", "--broker", "other")


def test_large_message_crosses_the_port_forward_unchanged(shared, weir, tmp_path):
    shared.deploy(shared.manifest("Queue", "scans"))
    content = random.Random(1).randbytes(6_000_000)
    (tmp_path / "in").write_bytes(content)
    weir("send", "scans", "--file", tmp_path / "in")
    weir("export", "scans", tmp_path / "exported")
    weir("import", "scans", tmp_path / "exported")
    for name in ("first", "second"):
        weir("receive", "scans", "--to", tmp_path / name, "--wait", "60s")
        assert (tmp_path / name).read_bytes() == content
    assert json.loads(weir("messages", "scans", "-o", "json")) == []


def test_person_who_may_not_read_the_control_secret_logs_in_as_a_user(shared, weir, tmp_path, monkeypatch):
    shared.kubectl("create", "role", "forward", "--verb=get,create", "--resource=pods/portforward")
    shared.kubectl("create", "rolebinding", "forward", "--role=forward", "--user=night-shift")
    settings = json.loads(shared.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    settings["users"][0]["user"]["as"] = "night-shift"
    (tmp_path / "kubeconfig").write_text(json.dumps(settings))
    limited = ["--kubeconfig", tmp_path / "kubeconfig", "--broker", "main"]
    with pytest.raises(CommandError, match="log in with --user"):
        weir("destinations", *limited)
    monkeypatch.setenv("WEIR_PASSWORD", shared.secret("app")["password"])
    weir("send", "orders", "hello", "--user", "app", *limited)
    with pytest.raises(CommandError, match="lacks the permission"):
        weir("purge", "orders", "--yes", "--user", "app", *limited)
    assert weir("receive", "orders", "--user", "app", *limited) == "hello\n"


def test_console_is_served_through_the_port_forward(shared):
    words = [binary("weir"), "console", "--no-browser", "-n", shared.name, "--context", shared.cluster.context]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as serving:
        try:
            base, code = serving.stdout.readline().strip().split("#code=")

            def fetch(path, token="", method="GET"):
                request = Request(base + path, headers={"Authorization": f"Bearer {token}"}, method=method)
                return build_opener(ProxyHandler({})).open(request, timeout=60)

            assert b"console/main.js" in fetch("").read()
            token = json.load(fetch("v1/session", code, "POST"))["token"]
            assert json.load(fetch("v1/status", token))["namespace"] == shared.name
        finally:
            serving.kill()


def test_chart_renders_the_alerts_with_overrides_and_the_dashboard(release):
    def render(*values):
        flags = [f"--set={value}" for value in ("alerts.enabled=true", "dashboard.enabled=true", *values)]
        return release.helm("template", "weir", CHART, *flags, "-s", "templates/monitoring.yaml")

    def rules(groups):
        return {rule["alert"]: rule for group in groups["groups"] for rule in group["rules"]}

    overrides = ["alerts.rules.WeirNoConsumer.for=1h", "alerts.rules.WeirMessagesHeld.enabled=false"]
    dashboard, alerts = sorted(yaml.safe_load_all(render(*overrides)), key=lambda document: document["kind"])
    expected = rules(yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text()))
    expected["WeirNoConsumer"]["for"] = "1h"
    del expected["WeirMessagesHeld"]
    assert rules(alerts["spec"]) == expected
    assert json.loads(dashboard["data"]["weir.json"]) == json.loads((CHART / "monitoring/dashboard.json").read_text())
    with pytest.raises(CommandError, match="there is no alert WeirNoConsumers"):
        render("alerts.rules.WeirNoConsumers.for=1h")
