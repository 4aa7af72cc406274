"""`weir-broker recover`: the way back when a majority is gone for good."""

from contextlib import suppress

import pytest

from harness import stays, wait_until
from harness.pod import UNREACHABLE
from replicas.orders import QUIET_S, assert_kept_by, send, stored


def recover(pod):
    result = pod.command("recover", "--data", pod.data)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("ordinal", [0, 2])
def test_last_replica_recovers_and_rebuilds_the_others(found, ordinal):
    group = found()
    send(group.leader(), range(20))
    group.whole()
    survivor = group.pods[ordinal]
    for pod in group.others(survivor):
        pod.wipe()
    recover(survivor)  # Beside the running broker, as `kubectl exec` would run it.
    survivor.restart()
    assert group.leader() is survivor
    send(survivor, range(20, 30))
    group.start()
    # The mark acts once: after another start it is one voter of three.
    survivor.crash_and_restart()
    assert survivor.replica()["voters"] != [ordinal]
    assert_kept_by(group, group.others(survivor)[0], range(30))


def test_end_of_the_log_shows_which_survivor_has_every_message(found):
    group = found()
    leader = group.leader()
    stale, current = group.others(leader)
    send(leader, range(10))
    group.whole()
    stale.kill()
    send(leader, range(10, 20))
    last = leader.replica()
    leader.wipe()
    current.kill()

    def end_of_log(pod):
        """It starts alone, so nobody tells it what is committed."""
        pod.start()
        wait_until(lambda: pod.replica().get("logIndex"), "it to open its log")
        status = pod.replica()
        pod.kill()
        return status["logTerm"], status["logIndex"]

    assert end_of_log(stale) < (last["term"], last["applied"]) <= end_of_log(current)
    recover(current)
    current.start()
    assert stored(group.leader()) == list(range(20))


def test_replica_of_the_old_group_is_refused_until_it_is_emptied(found):
    group = found()
    old = group.leader()
    survivor, lost = group.others(old)
    send(old, range(10))
    group.whole()
    survivor.kill()
    send(old, range(100, 110))  # The survivor lacks these, so recovering from it gives them up.
    old.kill()
    lost.wipe()
    recover(survivor)
    survivor.start()
    send(group.leader(), range(10, 20))
    old.start()
    wait_until(lambda: old.replica().get("fault"), "the old replica to say why it is refused")
    assert stays(lambda: survivor.replica()["role"] == "Leader", QUIET_S)
    assert old.probe("/readyz")[0] == 503
    wait_until(lambda: "recovered" in old.probe("/readyz")[1], "its probe to name the cause")
    assert stored(survivor) == list(range(20))
    old.wipe()
    group.start()
    assert_kept_by(group, old, range(20))


def test_recover_refuses_a_folder_without_a_store(found, tmp_path):
    pod = found(0).pods[0]
    (tmp_path / "empty").mkdir()
    for folder in (tmp_path / "empty", tmp_path / "absent"):
        result = pod.command("recover", "--data", folder)
        assert result.returncode == 1
        assert str(folder) in result.stdout
    assert not list((tmp_path / "empty").iterdir())
    assert not (tmp_path / "absent").exists()


def test_old_majority_that_returns_after_a_recovery_does_not_serve(found):
    group = found()
    send(group.leader(), range(10))
    survivor, *lost = [group.whole(), *group.others(group.leader())]
    for pod in group.pods:
        pod.kill()
    recover(survivor)
    survivor.start()
    send(group.leader(), range(10, 20))
    for pod in lost:
        pod.start()
    wait_until(lambda: all((pod.data / "superseded").exists() for pod in lost), "the old replicas to stand down")
    survivor.kill()
    for pod in lost:
        pod.crash_and_restart()
        assert "recovered" in wait_until(lambda pod=pod: pod.replica().get("fault"), "it to say why")
    assert stays(lambda: all(pod.probe("/readyz")[0] == 503 for pod in lost), QUIET_S)
    for pod in lost:
        pod.wipe()
    group.start()
    assert_kept_by(group, lost[0], range(20))


def test_old_majority_that_cannot_reach_the_new_group_stands_down_when_it_is_told(network, found):
    group = found()
    survivor, *lost = group.pods
    network.split([survivor], lost)
    survivor.kill()
    recover(survivor)
    survivor.start()
    group.leader([survivor])
    old_leader, old_group = group.leader(lost), survivor.replica()["supersedes"]
    assert old_leader.replica()["group"] == old_group
    survivor.control("PUT", "/v1/replica/superseded", {"group": old_group})
    for pod in lost:
        with suppress(*UNREACHABLE):
            pod.control("PUT", "/v1/replica/superseded", {"group": old_group})
    wait_until(lambda: all((pod.data / "superseded").exists() for pod in lost), "the old replicas to stand down")
    send(group.leader([survivor]), range(1))


@pytest.mark.parametrize("while_running", [False, True])
def test_mark_is_dropped_when_the_group_turns_out_to_have_a_leader(found, while_running):
    group = found()
    send(group.leader(), range(10))
    marked, *others = [*group.others(group.whole()), group.leader()]
    if while_running:
        for pod in others:
            pod.kill()
        wait_until(lambda: marked.replica()["leader"] is None, "it to miss its leader")
        recover(marked)
    else:
        marked.kill()
        recover(marked)
    group.start()
    wait_until(lambda: not (marked.data / "recover").exists(), "the mark to go")
    marked.crash_and_restart()
    assert_kept_by(group, marked, range(10))
