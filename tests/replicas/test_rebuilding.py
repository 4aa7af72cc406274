"""Volumes that are lost or damaged."""

import shutil

import pytest

from harness import AmqpError, seqs, stays, wait_equal, wait_until
from harness.links import body_for
from replicas.orders import QUIET_S, accepts_nothing, assert_kept_by, send, stored

MIB = 1 << 20
# With it and `BACKLOG`, the log is retired and the messages are paged, so only a snapshot can bring them.
SMALL_BUFFER = {"messageBufferBytes": MIB}
BACKLOG, BACKLOG_BYTES = range(300), 100_000


def nobody_leads(group):
    return stays(lambda: all(pod.replica().get("role") not in ("Leader", "Alone") for pod in group.pods), QUIET_S)


def damage(pod, pattern, content=None):
    """Flips a bit in each copy of `content`, or else in every 64th byte."""
    files = [file for file in pod.data.glob(pattern) if not content or content in file.read_bytes()]
    assert files
    for file in files:
        data = bytearray(file.read_bytes())
        if content:
            data = data.replace(content, bytes([content[0] ^ 1]) + content[1:])
        else:
            data[40::64] = bytes(byte ^ 1 for byte in data[40::64])
        with file.open("r+b") as opened:
            opened.write(data)


@pytest.mark.parametrize("ordinal", [0, 2])
def test_emptied_replica_is_rebuilt(found, ordinal):
    group = found()
    send(group.leader(), range(50))
    pod = group.pods[ordinal]
    pod.wipe()
    send(group.leader(), range(50, 60))
    group.start()
    assert_kept_by(group, pod, range(60))


def test_paged_backlog_passes_through_snapshots_until_no_first_copy_is_left(found):
    group = found(**SMALL_BUFFER)
    leader = group.leader()
    store = leader.status()["storeId"]
    send(leader, BACKLOG, BACKLOG_BYTES)
    wait_until(lambda: leader.status()["destinations"][0]["pagedMessages"] > len(BACKLOG) // 2, "paging")
    for pod in [*group.others(leader), leader]:
        pod.wipe()
        group.start()
    assert stored(group.leader()) == list(BACKLOG)
    assert group.leader().status()["storeId"] == store


def test_replica_that_fell_behind_the_log_catches_up(found):
    group = found(**SMALL_BUFFER)
    leader = group.leader()
    send(leader, range(10))
    pod = group.others(leader)[0]
    assert pod.stop() == 0
    leader.connect().receiver("orders").take(10)
    send(leader, BACKLOG, BACKLOG_BYTES)
    copies = leader.log().count("sending a checkpoint")
    group.start()
    assert leader.log().count("sending a checkpoint") > copies
    assert_kept_by(group, pod, BACKLOG, **SMALL_BUFFER)


def test_emptied_replica_does_not_help_a_stale_one_to_lead(found):
    group = found()
    keeper = group.leader()
    stale, emptied = group.others(keeper)
    stale.kill()
    send(keeper, range(20))
    keeper.kill()
    emptied.wipe()
    emptied.start()
    stale.start()
    assert nobody_leads(group)
    assert emptied.replica()["role"] == "Learner"
    assert stored(group.start()) == list(range(20))


def test_emptied_replica_does_not_count_toward_a_majority(found):
    group = found()
    leader = group.leader()
    away, emptied = group.others(leader)
    send(leader, range(20))
    away.kill()
    emptied.wipe()
    emptied.start()
    assert accepts_nothing([leader, emptied])
    assert stored(group.start()) == list(range(20))


def test_emptied_majority_does_not_found_an_empty_group(found):
    group = found()
    send(group.leader(), range(20))
    group.whole()
    group.pods[2].kill()
    for pod in group.pods[:2]:
        pod.wipe()
    for pod in group.pods[:2]:
        pod.start()
    assert nobody_leads(group)
    group.pods[2].start()
    assert nobody_leads(group)


@pytest.mark.parametrize(
    ("pattern", "content"), [("manifest", None), ("log-*", body_for(3, 100))], ids=["manifest", "log"]
)
def test_replica_that_is_damaged_at_its_start_is_rebuilt(found, pattern, content):
    group = found()
    leader = group.leader()
    for seq in range(20):  # One by one, so that later records show the damaged one to have been synced.
        send(leader, range(seq, seq + 1))
    pod = group.others(group.whole())[0]
    pod.kill()
    damage(pod, pattern, content)
    group.start()
    assert_kept_by(group, pod, range(20))


def test_damaged_replica_keeps_its_files_while_it_may_hold_the_last_copy(found):
    group = found()
    send(group.leader(), range(20))
    pod = group.others(group.whole())[0]
    for each in group.pods:
        each.kill()
    damage(pod, "manifest")
    before = {file: file.read_bytes() for file in [pod.data / "manifest", *pod.data.glob("log-*")]}
    pod.spawn()
    wait_until(lambda: "manifest" in pod.log(), "the damaged file to be named")
    assert stays(lambda: all(file.read_bytes() == content for file, content in before.items()), 2)
    assert stored(group.start()) == list(range(20))


def test_leader_that_meets_a_damaged_page_loses_no_message(found):
    group = found(**SMALL_BUFFER)
    send(group.leader(), BACKLOG, BACKLOG_BYTES)
    pod = group.leader()
    wait_until(lambda: list(pod.data.glob("segment-*")) and pod.status()["store"]["checkpoints"], "a checkpoint")
    damage(pod, "segment-*", body_for(3, BACKLOG_BYTES))
    taken = set()

    def take_more():
        try:
            with group.leader().connect() as client:
                receiver = client.receiver("orders")
                while batch := receiver.drain(20):
                    assert all(item.message.body == body_for(item.seq, BACKLOG_BYTES) for item in batch)
                    taken.update(seqs(batch))
                    for item in batch:
                        item.accept()
        except (AmqpError, ConnectionError):
            pass
        return set(BACKLOG) - taken

    wait_equal(take_more, set(), timeout=60)

    def damaged_files():
        # The leader may hand over at any moment, and then gives no status.
        return group.whole().control("GET", "/v1/status")[1].get("store", {}).get("damagedFiles")

    wait_equal(damaged_files, [])


def test_follower_finds_a_page_that_has_rotted_unread_and_is_rebuilt(found):
    group = found(**SMALL_BUFFER)
    send(group.leader(), BACKLOG, BACKLOG_BYTES)
    follower, body = group.others(group.whole())[0], body_for(3, BACKLOG_BYTES)
    wait_until(lambda: any(body in file.read_bytes() for file in follower.data.glob("segment-*")), "a checkpoint")
    # A scrub begins soon after a start. One that had just passed the page would not come back to it for minutes.
    assert follower.stop() == 0
    damage(follower, "segment-*", body)
    follower.start()
    wait_until(lambda: "will be emptied and rebuilt" in follower.log(), "the scrub to find it", timeout=60)
    assert_kept_by(group, follower, BACKLOG, **SMALL_BUFFER)


def test_follower_that_comes_back_on_an_older_copy_of_its_volume_is_rebuilt(found, tmp_path):
    group = found()
    leader = group.leader()
    send(leader, range(10))
    follower = group.others(group.whole())[0]
    follower.kill()
    shutil.copytree(follower.data, tmp_path / "copy")
    group.start()
    send(leader, range(10, 20))
    group.whole()
    follower.wipe()
    shutil.copytree(tmp_path / "copy", follower.data)
    follower.start()
    wait_until(lambda: "lacks entries that it has acknowledged" in follower.log(), "the leader to tell it", timeout=60)
    assert_kept_by(group, follower, range(20))


def tear(pod):
    """Ends the log as if the power had gone while its last entry was being written."""
    file = max(pod.data.glob("log-*"))
    data, offset, last = bytearray(file.read_bytes()), 32, None
    while data[offset + 4] in (1, 2, 3):
        length = int.from_bytes(data[offset : offset + 4], "little")
        last = offset if length else last
        offset += (40 + length + 7) // 8 * 8
    data[last + 40 : offset + 40] = bytes(offset - last)
    file.write_bytes(data)


def test_replica_that_cuts_its_log_keeps_the_bytes_and_rejoins_without_its_vote(found):
    group = found()
    send(group.leader(), range(10), 1000)
    follower = group.others(group.whole())[0]
    follower.kill()
    tear(follower)
    follower.start()
    group.whole()
    assert "has no vote until it has caught up" in follower.log()
    assert list(follower.data.glob("cut-*"))
    assert_kept_by(group, follower, range(10))


def test_replicas_that_all_cut_their_logs_still_elect_a_leader(found):
    group = found()
    send(group.leader(), range(10))
    send(group.leader(), range(10, 11))
    group.whole()
    for pod in group.pods:
        pod.kill()
    for pod in group.pods:
        tear(pod)
    assert stored(group.start()) == list(range(10))


def test_leader_whose_checkpoint_is_damaged_lets_a_sound_replica_rebuild_a_third(found):
    group = found(**SMALL_BUFFER)
    send(group.leader(), BACKLOG, BACKLOG_BYTES)
    leader = group.whole()
    wait_until(lambda: list(leader.data.glob("segment-*")) and leader.status()["store"]["checkpoints"], "a checkpoint")
    damage(leader, "segment-*", body_for(3, BACKLOG_BYTES))
    emptied = group.others(leader)[0]
    emptied.wipe()
    emptied.start()
    damaged = body_for(3, BACKLOG_BYTES)
    damaged = bytes([damaged[0] ^ 1]) + damaged[1:]

    def is_rebuilt():
        try:
            return all(damaged not in file.read_bytes() for file in leader.data.glob("segment-*"))
        except FileNotFoundError:
            return False

    wait_until(is_rebuilt, "the damaged replica to be emptied", timeout=120)
    assert stored(group.whole()) == list(BACKLOG)


def test_replica_that_needs_a_damaged_part_of_the_log_gets_a_checkpoint(found):
    group = found(volume_bytes=1024 * MIB)
    leader = group.whole()
    away = group.others(leader)[0]
    away.kill()
    # More than the leader keeps in memory, with the damage after the first entries that the replica will be sent.
    send(leader, range(300), BACKLOG_BYTES)
    damage(leader, "log-*", body_for(100, BACKLOG_BYTES))
    away.start()
    assert stored(group.whole()) == list(range(300))
