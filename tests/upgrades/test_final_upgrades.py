"""Once an upgrade is final the last release stays out, as this build does before a format of the future."""

import struct
import zlib

import pytest

from harness import Weir, seqs, wait_until
from harness import queue as queue_resource
from harness.configuration import configuration, queue
from harness.group import Group
from harness.pod import Pod
from harness.releases import last_release
from harness.server import StartError
from upgrades.releasing import NEWEST_FORMAT, assert_refuses, finalize, fingerprints, send, switch


def format_of(pod):
    return pod.get("/v1/revision")["format"]


@pytest.mark.parametrize("crash", [False, True])
def test_last_release_refuses_a_lone_store_whose_upgrade_is_final_and_so_does_its_salvage(old_broker, crash):
    pod = old_broker()[0]
    send(pod, 0)
    switch(pod, "new")
    assert format_of(pod) == last_release().format
    assert finalize(pod)[1]["format"] == NEWEST_FORMAT
    send(pod, 50)
    pod.kill() if crash else pod.stop()

    pod.programs = last_release().programs
    assert_refuses(pod, NEWEST_FORMAT)
    before, salvage = fingerprints(pod.data), pod.command("salvage", f"--data={pod.data}")
    assert (salvage.returncode, fingerprints(pod.data)) == (1, before)
    switch(pod, "new")
    assert seqs(pod.connect().receiver("orders").take_all()) == list(range(100))


def test_group_waits_for_every_replica_and_then_the_last_release_refuses_each_store(old_broker):
    (group,) = old_broker(replicas=3).groups
    send(group.whole(), 0)
    last = group.others(group.whole())[0]
    for pod in group.others(last):
        switch(pod, "new")
        group.whole()
    last.stop()
    ordinal = group.all.index(last)
    assert finalize(group.leader()) == (
        422,
        {"error": f"replica {ordinal} does not answer, so it may run an earlier release"},
    )
    last.start()
    older = f"replica {ordinal} reads only up to format {last_release().format}"
    assert finalize(group.whole()) == (422, {"error": older})
    switch(last, "new")
    assert finalize(group.whole())[0] == 200
    send(group.whole(), 50)

    # The others have a leader all the while, which is when a replica with a damaged store would empty it.
    for pod in group.all:
        group.whole()
        pod.kill()
        pod.programs = last_release().programs
        assert_refuses(pod, NEWEST_FORMAT)
        switch(pod, "new")
    assert format_of(group.whole()) == NEWEST_FORMAT

    # On an empty volume it has nothing to refuse, so the leader names it, and sends it nothing.
    empty = group.others(group.whole())[0]
    empty.wipe()
    switch(empty, "old")
    wait_until(lambda: "reads only up to format" in (group.leader().replica()["fault"] or ""), "the leader to say why")
    assert empty.replica()["applied"] == 0
    switch(empty, "new")
    assert seqs(group.whole().connect().receiver("orders").take_all()) == list(range(100))


def test_member_waits_for_every_other_member(old_broker):
    broker = old_broker(members=2)
    switch(broker[0], "new")
    broker.wait_linked()
    assert finalize(broker[0]) == (422, {"error": f"member 1 reads only up to format {last_release().format}"})
    switch(broker[1], "new")
    broker.wait_linked()
    assert [finalize(broker[index])[1]["format"] for index in (0, 1)] == [NEWEST_FORMAT] * 2


def test_new_store_takes_the_newest_format_at_once(tmp_path):
    with Pod(tmp_path) as pod:
        assert pod.configure(queue("orders"))["format"] == NEWEST_FORMAT
        pod.kill()
        pod.programs = last_release().programs
        assert_refuses(pod, NEWEST_FORMAT)


def test_weir_run_moves_the_last_releases_store_to_the_newest_format_at_once(tmp_path):
    weir = Weir(tmp_path, queue_resource("orders"))
    weir.programs = last_release().programs
    with weir:
        send(weir, 0)
        weir.programs = None
        weir.restart()
        assert (format_of(weir), weir.depth("orders")) == (NEWEST_FORMAT, 50)
        weir.programs = last_release().programs
        with pytest.raises(StartError, match=f"has format version {NEWEST_FORMAT}"):
            weir.crash_and_restart()


def test_setting_of_the_new_format_is_refused_until_the_upgrade_is_final_and_an_unknown_one_always(old_broker):
    pod = old_broker()[0]
    switch(pod, "new")

    def push(**redelivery):
        update = {"configuration": configuration(queue("orders", redelivery=redelivery))}
        status, body = pod.control("PUT", "/v1/configuration", update)
        return status, body.get("error")

    assert push(multiplier=2) == (
        422,
        'spec.redelivery.multiplier of "orders" needs format 2, and the upgrade is not final',
    )
    finalize(pod)
    assert push(multiplier=2) == (200, None)
    revision = pod.get("/v1/revision")
    assert push(jitter=2) == (
        422,
        'this release does not know the setting "configuration.destinations.0.redelivery.jitter"',
    )
    assert pod.get("/v1/revision") == revision


@pytest.mark.parametrize("layout", ["longer", "unrecognisable"])
def test_replica_of_this_build_refuses_a_manifest_of_the_future_and_does_not_empty_its_volume(tmp_path, layout):
    with Group(tmp_path, 3) as group:
        group.start().configure(queue("orders"))
        send(group.whole(), 0)
        pod = group.others(group.whole())[0]
        pod.stop()
        manifest = pod.data / "manifest"
        stored = manifest.read_bytes()
        header = stored[:8] + struct.pack("<I", NEWEST_FORMAT + 1) + stored[12:28]
        longer = header + struct.pack("<I", zlib.crc32(header)) + stored[32:] + bytes(16)
        manifest.write_bytes(longer if layout == "longer" else header[:12] + b"anything at all")
        assert_refuses(pod, NEWEST_FORMAT + 1)
