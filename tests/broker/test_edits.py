"""Editing the manifests of a running `weir run`."""

import json

import pytest

from harness import Weir, message, queue, stays, wait_equal, wait_until
from harness.server import StartError


def test_file_added_to_the_folder_is_served_and_its_removal_is_noticed(start):
    weir = start()
    client, boot = weir.connect(), weir.status()["bootId"]
    weir.write_file("more.yaml", json.dumps(queue("orders")))
    wait_until(lambda: weir.status()["destinations"], "the queue")
    client.sender("orders").send(message(0))
    (weir.manifests / "more.yaml").unlink()
    wait_equal(lambda: weir.destination("orders")["retained"], True)
    assert weir.status()["bootId"] == boot


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"mesages": {"maximum": 5}}, "mesages"),
        ({"messages": {"maximum": -2}}, "messages.maximum"),
        ({"bytes": {"maximum": "100m"}}, "bytes.maximum"),
        ({"redelivery": {"delay": "soon"}}, "redelivery.delay"),
        ({"quotaRef": {"name": "missing"}}, "quotaRef"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_edit_is_reported_with_file_and_field_and_the_last_good_configuration_stays(start, spec, field):
    weir = start(queue("orders", messages={"maximum": 1}))
    sender = weir.connect().sender("orders")
    weir.write(queue("orders", **spec))
    wait_until(
        lambda: [line for line in weir.log().splitlines() if "weir.yaml" in line and field in line], "the report"
    )
    sender.send(message(0))
    assert sender.refusal(message(1)).info["limit"] == "messages.maximum"
    weir.apply(queue("orders", messages={"maximum": 2}))
    sender.send(message(1))


def test_rewriting_the_same_manifest_changes_nothing(start):
    weir = start(queue("orders"))
    revision = weir.revision()
    weir.write()
    assert stays(lambda: weir.revision() == revision, 2.2)


def test_bad_manifest_stops_the_start(tmp_path):
    with pytest.raises(StartError, match=r"weir\.yaml.*colour"), Weir(tmp_path, queue("orders", colour="red")):
        pass
