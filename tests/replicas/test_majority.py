"""Nothing is accepted without a majority, and nothing is lost for lack of one."""

import pytest

from harness import AmqpError, message, stays, wait_until
from harness.configuration import configuration, queue
from replicas.orders import STRAY, accepts_nothing, assert_kept_by, send, stored


@pytest.mark.parametrize("size", [3, 5])
def test_no_majority_accepts_nothing_and_loses_nothing(found, size):
    group = found(size)
    leader = group.leader()
    *spare, last = group.others(leader)[: size // 2 + 1]
    for pod in spare:
        pod.kill()
    send(leader, range(20))
    sender = leader.connect().sender("orders")
    last.kill()
    pending = sender.start(message(STRAY))
    left = group.others(*spare, last)
    wait_until(lambda: all(pod.probe("/readyz")[0] == 503 for pod in left), "the pods to say that they are not ready")
    assert accepts_nothing(left)
    assert not (pending.done() and pending.accepted)
    spare[0].start()
    assert stored(group.leader()) == list(range(20))


def test_cut_off_leader_confirms_nothing_and_its_entries_are_dropped(network, found):
    group = found()
    old = group.leader()
    send(old, range(10))
    client = old.connect()
    sender, transaction = client.sender("orders"), client.transaction()
    sender.send(message(100), transaction)
    network.split([old], group.others(old))
    sends = [sender.start(message(seq)) for seq in range(101, 110)]
    with pytest.raises(AmqpError):
        transaction.commit()
    assert not any(each.done() and each.accepted for each in sends)
    new = group.leader(group.others(old))
    send(new, range(10, 20))
    assert old.replica()["role"] != "Leader"
    assert accepts_nothing([old], 1)
    network.heal()
    assert_kept_by(group, old, range(20))


def test_cut_off_leader_takes_no_configuration(network, found):
    group = found()
    old = group.leader()
    network.split([old], group.others(old))
    assert old.control("PUT", "/v1/configuration", {"configuration": configuration(queue("other"))})[0] == 503
    group.leader(group.others(old))
    network.heal()
    assert [each["address"] for each in group.whole().status()["destinations"]] == ["orders"]


def test_leader_that_wakes_up_deposed_accepts_nothing_and_delivers_nothing_consumed(found):
    group = found()
    old = group.leader()
    send(old, range(5))
    client = old.connect()
    sender, receiver = client.sender("orders"), client.receiver("orders")
    # The log now says that these may have been seen, so delivering them again takes no new entry.
    for item in receiver.take(5, accept=False):
        item.release()
    sender.send(message(5))
    old.pause()
    with group.leader().connect() as other:
        transaction = other.transaction()
        for item in other.receiver("orders").take(6, accept=False):
            item.accept(transaction)
        transaction.commit()
    # These wait in its socket, and are the first that it sees.
    pending = sender.start(message(100))
    receiver.flow(5)
    old.resume()
    client.wait_error()
    assert not (pending.done() and pending.accepted)
    assert receiver.poll() is None
    assert stored(group.whole()) == []


def test_follower_that_returns_from_isolation_does_not_depose_the_leader(network, found):
    group = found()
    leader = group.leader()
    follower = group.others(leader)[0]
    sender = leader.connect().sender("orders")
    network.split([follower], group.others(follower))
    wait_until(lambda: follower.replica()["leader"] is None, "the follower to miss its leader")
    assert stays(lambda: follower.replica()["role"] != "Leader", 3)
    network.heal()
    assert group.whole() is leader
    sender.send(message(0))


def test_stopped_leader_hands_over_first(found):
    group = found()
    for turn in range(3):
        leader = group.whole()
        send(leader, range(10 * turn, 10 * turn + 10))
        term = leader.replica()["term"]
        assert leader.stop() == 0
        # No waiting here: an election would only begin once the followers had missed it for a while.
        assert max(pod.replica()["term"] for pod in group.others(leader)) > term, group.describe()
        assert group.leader().replica()["term"] == term + 1, "the heir did not win its election"
        leader.start()
    assert stored(group.whole()) == list(range(30))


def test_leader_with_nobody_to_hand_over_to_still_stops(found):
    group = found()
    leader = group.leader()
    send(leader, range(10))
    for pod in group.others(leader):
        pod.pause()
    assert leader.stop() == 0
    for pod in group.others(leader):
        pod.resume()
    assert stored(group.start()) == list(range(10))


def test_all_replicas_stopped_at_once_come_back_with_everything(found):
    group = found()
    send(group.leader(), range(10))
    for pod in group.pods:
        pod.terminate()
    assert [pod.stop() for pod in group.pods] == [0, 0, 0]
    assert stored(group.start()) == list(range(10))
