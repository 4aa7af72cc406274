"""Growing and shrinking, with the data in place."""

import pytest

from harness import wait_equal
from harness.group import SETTLE_TIMEOUT_S
from harness.server import StartError
from replicas.orders import assert_kept_by, send, stored


def test_one_grows_to_three_and_five_and_shrinks_back(found):
    group = found(0, pods=5)
    store = group.leader().status()["storeId"]
    send(group.leader(), range(10))
    for step, size in enumerate([3, 5, 3, 1], start=1):
        leader = group.resize(size)
        assert leader.status()["storeId"] == store
        assert stored(group.pods[-1]) == list(range(10 * step))
        send(group.pods[-1], range(10 * step, 10 * step + 10))
        if size > 1:
            # The new size is real: the largest minority can go, with the leader in it.
            for pod in [leader, *group.others(leader)][: size // 2]:
                pod.kill()
            assert stored(group.leader()) == list(range(10 * step + 10))
            group.start()
    assert group.pods[0].replica()["role"] == "Alone"
    group.pods[0].crash_and_restart()
    assert stored(group.leader()) == list(range(50))


def test_shrink_ends_although_the_replica_that_stays_has_lost_its_volume(found):
    group = found()
    send(group.leader(), range(10))
    group.whole()
    staying, *leaving = group.pods
    staying.wipe()
    group.arrange(3, 1)
    for pod in leaving:
        pod.restart()
    staying.start()
    wait_equal(lambda: [staying.replica()[field] for field in ("role", "voters")], ["Leader", [0]], SETTLE_TIMEOUT_S)
    assert stored(staying) == list(range(10))


def test_volumes_left_behind_are_rebuilt_when_a_lone_broker_grows_again(found):
    group = found()
    send(group.leader(), range(10))
    alone = group.resize(1)
    client = alone.connect()
    transaction = client.transaction()
    for item in client.receiver("orders").take(5, accept=False):
        item.accept(transaction)
    transaction.commit()
    send(alone, range(10, 20))
    group.arrange(3)
    alone.stop()
    for pod in reversed(group.pods):
        pod.start()
    assert group.whole() is alone
    assert_kept_by(group, group.pods[2], range(5, 20))


def test_replica_started_without_its_peers_refuses_to_run_alone(found):
    group = found()
    send(group.leader(), range(10))
    pod = group.pods[0]
    pod.stop()
    group.arrange(0)
    with pytest.raises(StartError, match="--peers"):
        pod.start()
    group.arrange(3)
    group.start()
    assert_kept_by(group, pod, range(10))


def test_replica_that_never_starts_does_not_get_a_vote(found):
    group = found(3, pods=5)
    group.arrange(5)
    group.roll()
    leader = group.leader()
    follower = next(pod for pod in group.all[:3] if pod is not leader)
    follower.kill()
    # Two of five would be no majority.
    send(leader, range(10))
    wait_equal(lambda: leader.replica()["voters"], [0, 1, 2])
    assert stored(group.start()) == list(range(10))
