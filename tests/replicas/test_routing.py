"""Copies, deduplication ids, queues made on demand and an exclusive consumer's turn outlive the leader."""

from harness import message, seqs, stays
from harness.configuration import queue

BATCH = 300


def test_client_that_sends_everything_again_after_each_failover_is_stored_and_copied_once(found):
    inbox = queue(
        "in.*", addressPattern="in.*", deduplicationWindowMs=600_000, onDemand={"maximum": 5, "idleTimeMs": 1000}
    )
    copies = [queue(name, copyFrom=[{"address": "in.*"}]) for name in ("audit", "billing")]
    group = found(3, inbox, *copies)

    def numbered(count):
        return [message(seq, bytes(200), {"weir_deduplication_id": str(seq)}) for seq in range(count)]

    def browsed(address):
        with group.leader().connect() as client:
            return seqs(client.receiver(address, browse=True).drain(10 * BATCH))

    for turn, how in enumerate(["kill", "pause", "kill"], 1):
        leader = group.whole()
        client = leader.connect()
        sender = client.sender("in.shop")
        sends = [sender.start(item) for item in numbered(turn * BATCH)]
        sends[(turn - 1) * BATCH + 10].wait()
        getattr(leader, how)()
        client.cut()
        group.leader()
        stored = browsed("in.shop")
        assert len(stored) > (turn - 1) * BATCH + 10
        assert stored == browsed("audit") == browsed("billing") == list(range(len(stored)))
        leader.resume() if leader.paused else leader.start()


def test_next_exclusive_consumer_starts_with_what_the_last_leaders_had_not_finished(found):
    group = found(3, queue("jobs", exclusive=True))
    leader = group.leader()
    client = leader.connect()
    client.sender("jobs").send_all(message(seq) for seq in range(5))
    transaction = client.transaction()
    done, _unfinished = client.receiver("jobs").take(2, accept=False)
    done.accept(transaction)
    transaction.commit()
    leader.kill()
    first, second = (group.leader().connect().receiver("jobs", credit=10) for _ in range(2))
    assert seqs(first.take(4)) == [1, 2, 3, 4]
    assert stays(lambda: not second.poll())
