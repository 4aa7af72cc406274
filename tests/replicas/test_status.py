"""What each pod says of itself, and what it says to bad flags."""

import pytest

from harness import stays, wait_equal, wait_until
from harness.configuration import configuration
from harness.pod import Pod
from harness.server import StartError
from replicas.orders import send

GAUGES = ["is_leader", "has_leader", "voters"]


def gauges(pod):
    metrics = pod.metrics()
    return [metrics.total(f"weir_replica_{name}") for name in GAUGES]


def test_metrics_and_probes_follow_the_group(found):
    group = found()
    leader = group.leader()
    first, second = group.others(leader)
    send(first, range(7))
    assert [gauges(pod) for pod in (leader, first, second)] == [[1, 1, 3], [0, 1, 3], [0, 1, 3]]
    assert [pod.probe("/readyz")[0] for pod in group.pods] == [200] * 3
    # Or a sum over the pods would count each message three times.
    assert [pod.metrics().values("weir_destination_messages") for pod in (leader, first, second)] == [[7], [], []]
    wait_equal(lambda: leader.metric("weir_replica_voters_in_sync"), 3)
    first.kill()
    wait_equal(lambda: leader.metric("weir_replica_voters_in_sync"), 2)
    assert leader.probe("/readyz")[0] == 200
    second.kill()
    wait_equal(lambda: gauges(leader), [0, 0, 3])
    assert (leader.probe("/readyz")[0], leader.probe("/livez")[0]) == (503, 200)
    assert leader.metrics().values("weir_destination_messages") == []


def test_replica_that_waits_for_its_group_is_alive_and_not_ready(found):
    group = found(0, pods=3)
    group.arrange(3)
    pod = group.pods[1].start()
    assert (pod.probe("/readyz")[0], pod.probe("/livez")[0]) == (503, 200)
    assert (pod.replica()["role"], pod.replica()["leader"]) == ("Learner", None)
    assert pod.stop() == 0


def test_voter_that_hears_its_leader_is_not_ready_until_it_has_caught_up(network, found):
    group = found()
    leader = group.leader()
    behind = group.others(leader)[0]
    network.drop_full_packets(behind)
    send(leader, range(5), 10_000)
    wait_until(lambda: group.all.index(behind) not in leader.replica()["inSync"], "the replica to fall behind")
    behind.crash_and_restart()
    wait_equal(lambda: behind.probe("/readyz"), (503, '{"error":"this replica is catching up"}'))
    assert stays(lambda: behind.probe("/readyz")[0] == 503, 1)
    assert (behind.replica()["role"], behind.replica()["catchingUp"]) == ("Follower", True)
    network.heal()
    wait_equal(lambda: behind.probe("/readyz")[0], 200)
    assert not behind.replica()["catchingUp"]


def test_only_the_leader_takes_control_requests_and_each_leadership_is_a_new_boot(found):
    group = found()
    leader = group.leader()
    before = leader.get("/v1/revision")
    for pod in group.others(leader):
        assert pod.control("GET", "/v1/status")[0] == 503
        assert pod.control("PUT", "/v1/configuration", {"configuration": configuration()})[0] == 503
        assert pod.replica()["leader"] == group.all.index(leader)
    leader.kill()
    after = group.leader().get("/v1/revision")
    assert after["bootId"] != before["bootId"]
    assert after | {"bootId": ""} == before | {"bootId": ""}


def test_ordinal_may_be_given_as_the_name_of_a_pod(found):
    group = found()
    pod = group.pods[2]
    pod.stop()
    pod.flags = [flag.replace("--replica=2", "--replica=main-m0-2") for flag in pod.flags]
    group.start()
    wait_until(lambda: pod.replica()["ordinal"] == 2)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--peers={three}", "--replica"),
        ("--peers={three} --replica=3", "--replica"),
        ("--peers={three} --replica=main", "--replica"),
        ("--peers={three} --replica=0 --replicas=2", "--replicas"),
        ("--peers={three} --replica=0 --replicas=5", "--replicas"),
        ("--peers={0},{1} --replica=0", "--peers|--replicas"),
        ("--peers={0},{1},{1} --replica=0", "--peers"),
        ("--peers={0},{1},127.0.0.1 --replica=0", "--peers"),
        ("--peers={0},,{1} --replica=0", "--peers"),
        ("--replicas=3", "--peers"),
    ],
)
def test_bad_flags_are_named_and_leave_no_store(tmp_path, flags, named):
    pod = Pod(tmp_path)
    peers = [pod.peer, *(f"{pod.host}:{pod.new_port()}" for _ in range(2))]
    pod.flags = [f"--peer={pod.peer}", *flags.format(*peers, three=",".join(peers)).split()]
    with pytest.raises(StartError, match=named), pod:
        pass
    assert pod.exit_code in (1, 2)
    assert not (pod.data / "manifest").exists()
