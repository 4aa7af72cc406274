"""What `weir migrate` writes runs as it is, and `weir import` takes WebLogic's messages."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from harness import Weir, queue, secret
from harness.providers import weir_jndi
from harness.weir import binary

SITES = Path(__file__).parents[2] / "operator/migrate/tests/sites"
EXPORT = Path(__file__).with_name("export.xml")
FACTORY, ORDERS = {"jms/ShopFactory": "factory"}, {"jms/Orders": "queue jms/Orders"}
# The names that each site's programs look up, and what they find.
NAMES = {
    "weblogic": FACTORY | ORDERS | {"jms/Prices": "topic jms/Prices", "jms/Errors": "queue jms.Errors"},
    "model": FACTORY | ORDERS | {"jms.Prices": "topic jms/Prices"},
    "ems": {"ShopFactory": "factory", "shop.orders": "queue shop.orders", "shop.prices": "topic shop.prices"},
    "liberty": FACTORY | ORDERS,
    "websphere": FACTORY | ORDERS,
    "mq": {"ORDERS": "queue SHOP.ORDERS", "PRICES": "topic shop/prices"},
}


def weir_command(*words):
    return subprocess.run([binary("weir"), *words], capture_output=True, text=True)


@pytest.mark.parametrize("site", NAMES)
def test_converted_site_runs_and_jndi_finds_the_old_names(tmp_path, site):
    out, login = tmp_path / "out", "clerk" if site == "ems" else "app"
    assert weir_command("migrate", SITES / site, "--out", out).returncode == 0
    assert weir_command("check", "-f", out / "manifests.yaml").returncode == 0
    weir = Weir(tmp_path / "weir")
    weir.write_file("weir.yaml", (out / "manifests.yaml").read_text())
    weir.write_file("secret.json", json.dumps(secret(login, {"password": "hush"})))
    with weir:
        credentials = {"java.naming.security.principal": login, "java.naming.security.credentials": "hush"}
        jndi = replace(weir_jndi(weir.url), properties=credentials)
        assert jndi.run("look-up", *NAMES[site]) == list(NAMES[site].values())


def test_output_goes_to_the_two_streams_and_never_over_an_earlier_one(tmp_path):
    result = weir_command("migrate", SITES / "mq", "--broker", "shop")
    assert "kind: Broker\nmetadata:\n  name: shop\n" in result.stdout
    assert result.stderr.startswith("# Migration report")
    (tmp_path / "manifests.yaml").write_text("edited")
    assert "is there already" in weir_command("migrate", SITES / "mq", "--out", tmp_path).stderr
    assert (tmp_path / "manifests.yaml").read_text() == "edited"


def test_import_takes_an_export_of_weblogic_whole_or_not_at_all(start, tmp_path):
    weir = start(queue("orders"))
    server = ["--server", f"http://{weir.host}:{weir.admin_port}"]
    (tmp_path / "cut.xml").write_bytes(EXPORT.read_bytes()[:-100])
    assert "cut.xml:" in weir.command("import", "orders", tmp_path / "cut.xml", *server).stdout
    assert "Imported 4 messages" in weir.command("import", "orders", EXPORT, *server).stdout
    assert weir.depth("orders") == 4
    assert weir_jndi(weir.url).run("describe", "orders", 4) == [
        "Text  grüß & dank  {amount=Float:5.5, correlation=order-1, group=customer-1, priority=7, type=order}",
        "Bytes [0, -1, 2] {}",
        "Map [size=Short:-2] {}",
        "Stream [Character:c, Long:4] {}",
    ]
