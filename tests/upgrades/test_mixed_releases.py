"""Until an upgrade is final, the two releases share logs, messages and volumes in either direction."""

import pytest

from harness import seqs, wait_equal, wait_until
from harness.configuration import bridge, end, queue, topic
from harness.releases import last_release
from upgrades.releasing import send, switch

LARGE_BYTES = 700_000


@pytest.mark.parametrize("crash", [False, True])
def test_lone_broker_goes_up_and_back_with_all_that_either_release_stored(old_broker, crash):
    broker = old_broker()
    broker.apply(*broker.parts, topic("news"))
    pod = broker[0]
    for turn, release in enumerate(["new", "old", "new", "old"]):
        send(pod, 50 * turn, 49)
        send(pod, 50 * turn + 49, 1, size=LARGE_BYTES)
        with pod.connect() as client:
            client.receiver("orders").take(1, accept=False)[0].fail()
        switch(pod, release, crash=crash)
        broker.push()
    received = pod.connect().receiver("orders").take_all()
    assert seqs(received) == list(range(200))
    assert received[0].message.delivery_count >= 4
    assert [len(item.message.body) for item in received[49::50]] == [LARGE_BYTES] * 4


@pytest.mark.parametrize(("leading", "following"), [("old", "new"), ("new", "old")])
def test_leader_of_either_release_feeds_rebuilds_and_hands_over_to_followers_of_the_other(
    old_broker, leading, following
):
    broker = old_broker(replicas=3)
    (group,) = broker.groups
    leader = group.all[0]
    for pod in group.all:
        group.whole()
        switch(pod, leading if pod is leader else following)
    group.promote(leader, broker.configuration(0))
    send(leader, 0)

    # Each follower gets a copy of the leader's store, so whichever leads next serves only what came from there.
    for follower in group.others(leader):
        follower.wipe()
        follower.start()
        assert group.whole() is leader
    send(leader, 50)
    leader.kill()
    heir = group.leader()
    send(heir, 100)
    assert seqs(heir.connect().receiver("orders").take_all()) == list(range(150))


def test_replica_that_was_rebuilt_on_the_new_release_can_still_go_back(old_broker):
    broker = old_broker(replicas=3)
    (group,) = broker.groups
    send(group.whole(), 0)
    for release in ["new", "old"]:
        for pod in group.all:
            group.whole()
            if release == "new":
                pod.wipe()
            switch(pod, release)
        send(group.whole(), 50 if release == "new" else 100)
    assert seqs(group.whole().connect().receiver("orders").take_all()) == list(range(150))


@pytest.mark.parametrize("upgraded", [0, 1])
def test_members_of_the_two_releases_forward_and_subscribe_both_ways(old_broker, upgraded):
    broker = old_broker(members=2)
    broker.apply(queue("orders", forwardDelayMs=0), topic("news"))
    switch(broker[upgraded], "new")
    broker.wait_linked()
    for source, target in [(0, 1), (1, 0)]:
        with broker[target].connect() as client:
            subscriber = client.receiver("news")
            send(broker[source], 0)
            send(broker[source], 0, address="news")
            assert seqs(client.receiver("orders").take(50)) == list(range(50))
            assert seqs(subscriber.take(50)) == list(range(50))
        wait_equal(lambda: broker.depths("orders"), [0, 0])


@pytest.mark.parametrize("runs_at", ["source", "target"])
@pytest.mark.parametrize("upgraded", ["source", "target"])
def test_bridge_between_the_two_releases_is_exactly_once(old_broker, upgraded, runs_at):
    ends = {"source": old_broker(), "target": old_broker()}
    source, target = ends["source"][0], ends["target"][0]
    urls = [None if name == runs_at else broker[0].url for name, broker in ends.items()]
    slowly = {"batch": {"size": 2, "intervalMs": 10}, "reconnect": {"minimumMs": 50, "increaseMs": 0, "maximumMs": 50}}
    link = bridge("link", end("orders", urls[0]), end("out", urls[1]), asyncEnabled=False, **slowly)
    ends[runs_at].apply(*ends[runs_at].parts, link)
    for turn, release in enumerate(["new", "old", "new"]):
        send(source, 200 * turn, 200)
        wait_until(lambda turn=turn: target.depth("out") > 200 * turn, "the bridge to be under way")
        switch(ends[upgraded][0], release, crash=True)
    send(source, 600)
    wait_equal(lambda: (source.depth("orders"), target.depth("out")), (0, 650), timeout=60)
    assert ends[runs_at][0].status_of("bridges", "link")["effectiveQualityOfService"] == "ExactlyOnce"
    assert seqs(target.connect().receiver("out").take_all()) == list(range(650))
    assert last_release().version in [pod.status()["version"] for pod in (source, target)]
