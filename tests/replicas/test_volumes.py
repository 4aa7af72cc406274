"""Real file systems that fill up or lose power."""

import itertools

from harness import message, seqs, stays, wait_until
from harness.links import body_for
from harness.pod import UNREACHABLE
from replicas.orders import QUIET_S, assert_kept_by, is_accepted, send, stored

MIB = 1 << 20
SIZE = 100_000


def is_ready(pod):
    try:
        return pod.probe("/readyz")[0] == 200
    except UNREACHABLE:  # A replica that empties itself starts again.
        return False


def test_full_volumes_refuse_sends_fail_over_drain_and_resume(found):
    group = found(volumes=[64 * MIB] * 3)
    leader = group.leader()
    sender = leader.connect().sender("orders")
    for count in itertools.count():
        if refusal := sender.start(message(count, body_for(count, SIZE))).outcome():
            break
    assert (refusal.condition, refusal.info["limit"]) == ("amqp:resource-limit-exceeded", "disk")
    assert count * SIZE > 16 * MIB
    leader.kill()
    with group.leader().connect() as client:
        assert seqs(client.receiver("orders").take(count)) == list(range(count))
    group.start()
    wait_until(lambda: is_accepted(group.leader(), 0, SIZE), "sends to resume")


def test_one_full_replica_stops_nobody_and_rejoins_once_the_backlog_is_gone(found):
    group = found(volumes=[256 * MIB, 256 * MIB, 32 * MIB])
    small = group.pods[2]
    if group.leader() is small:
        small.restart()
    leader = group.whole()
    send(leader, range(500), SIZE)
    wait_until(lambda: 2 not in leader.replica()["inSync"], "the full replica to fall behind")
    # A node drain must not count on it, whether it still votes or has already emptied itself.
    small.crash_and_restart()
    assert stays(lambda: not is_ready(small), QUIET_S)
    with leader.connect() as client:
        assert seqs(client.receiver("orders").take(500)) == list(range(500))
    send(leader, range(10))
    assert_kept_by(group, small, range(10))


def test_power_cut_on_all_replicas_loses_nothing_that_was_accepted(found):
    group = found(volumes=[64 * MIB] * 3)
    accepted = 0
    for _ in range(2):
        sender = group.leader().connect().sender("orders")
        sends = [sender.start(message(seq, body_for(seq, 20_000))) for seq in range(accepted, accepted + 400)]
        sends[300].wait()
        for pod in group.pods:
            pod.pause()
        for pod, volume in zip(group.pods, group.volumes, strict=True):
            volume.cut_power()
            pod.kill()
            volume.restore_power()
        sender.client.wait_error()
        accepted += sum(each.done() and each.accepted for each in sends)
        kept = stored(group.start())
        assert kept == list(range(len(kept)))
        assert len(kept) >= accepted
        accepted = len(kept)
