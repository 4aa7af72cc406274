"""Any pod serves clients, and what they have done outlives its leader."""

import base64
import select

import pytest

from harness import AmqpError, Authority, message, messages, seqs, wait_equal, wait_until
from harness.configuration import queue, tls, topic, user
from harness.links import body_for
from harness.waiting import TIMEOUT_S, open_clients
from replicas.orders import accepts_nothing, send, stored


def test_every_pod_carries_amqp_and_admin_clients(found):
    group = found()
    for number, pod in enumerate(group.pods):
        send(pod, range(10 * number, 10 * number + 10))
    for pod in group.pods:
        assert stored(pod) == list(range(30))
        assert pod.admin("GET", "/v1/messages/count?address=orders")[1]["count"] == 30
    follower = group.others(group.leader())[0]
    assert follower.admin("POST", "/v1/messages/delete", {"address": "orders", "selector": "seq >= 5"})[0] == 200
    assert stored(follower) == list(range(5))
    assert not accepts_nothing([follower], 30), "the probe that other tests rely on cannot see an acceptance"


def test_every_pod_carries_tls_and_checks_logins(found, tmp_path):
    authority = Authority(tmp_path / "authority")
    group = found(3, user("ada", "secret"), tls=tls(authority.issue()), allowAnonymous=False)
    basic = "Basic " + base64.b64encode(b"ada:secret").decode()
    for number, pod in enumerate(group.pods):
        pod.connect("ada", "secret", trust=authority.file).sender("orders").send(message(2 * number))
        by_certificate = pod.connect(trust=authority.file, certificate=authority.issue("ada"))
        by_certificate.sender("orders").send(message(2 * number + 1))
        with pytest.raises(AmqpError):
            pod.connect("ada", "wrong", trust=authority.file)
        pod.admin_tls = True
        assert pod.admin("GET", "/v1/status")[0] == 401
        assert pod.admin("GET", "/v1/status", Authorization=basic)[1]["stored"]["messages"] == 2 * number + 2


def test_carried_client_keeps_its_own_address(network, found, tmp_path):
    group = found()
    leader = group.leader()
    follower = group.others(leader)[0]
    follower.connect(container="carried")
    (shown,) = leader.get("/v1/connections")["items"]
    assert network.client_host in str(shown)
    leader.configure(queue("orders"), tls=tls(Authority(tmp_path / "authority").issue()) | {"required": True})
    # Plain HTTP is then for loopback only, which being carried must not get around.
    assert [pod.admin("GET", "/v1/status")[0] for pod in group.pods] == [403] * 3


def test_clients_are_cut_when_the_leader_changes(found):
    group = found()
    leader = group.leader()
    clients = [pod.connect() for pod in group.others(leader)]
    leader.pause()  # Its sockets stay open, as those of a lost node do.
    for client in clients:
        client.wait_error()
    group.leader()
    for number, pod in enumerate(group.others(leader)):
        wait_until(lambda pod=pod: pod.replica()["leader"] not in (None, group.all.index(leader)))
        send(pod, range(number, number + 1))


STRICT = queue("strict", redelivery={"limit": 0}, errorDestination="orders")


def hold_three(pod):
    """A client that has received one message in a transaction, and prefetched two."""
    client = pod.connect()
    client.sender("strict").send_all(messages(3))
    first, *_ = client.receiver("strict").take(3, accept=False)
    transaction = client.transaction()
    first.accept(transaction)
    client.sender("strict").send(message(3), transaction)
    return client


@pytest.mark.parametrize("how", ["kill", "stop", "pause"])
@pytest.mark.parametrize("victim", ["carrier", "leader"])
def test_client_of_a_replica_that_goes_gives_its_messages_back_marked_and_not_failed(found, victim, how):
    group = found(3, STRICT)
    leader = group.leader()
    follower = group.others(leader)[0]
    hold_three(follower)
    gone = follower if victim == "carrier" else leader
    getattr(gone, how)()
    again = group.leader(group.others(gone)).connect().receiver("strict").take(3)
    assert [(item.seq, item.message.delivery_count) for item in again] == [(0, 1), (1, 1), (2, 1)]


@pytest.mark.parametrize("unread", [False, True], ids=["closed", "reset"])
def test_carried_client_that_dies_has_failed(found, unread):
    group = found(3, STRICT)
    leader = group.leader()
    client = group.others(leader)[0].connect()
    client.receiver("strict").flow(10)
    client.flush()
    if unread:
        # Closing a socket that has unread bytes resets it.
        open_clients.all.remove(client)
    leader.connect().sender("strict").send(message(0))
    wait_equal(lambda: leader.destination("strict")["delivered"], 1)
    if unread:
        assert select.select([client], [], [], TIMEOUT_S)[0]
        open_clients.all.append(client)
    client.cut()
    wait_equal(lambda: leader.depth("orders"), 1)


def test_failover_keeps_commits_undoes_open_transactions_and_marks_what_was_seen(found):
    group = found()
    leader = group.leader()
    send(leader, range(4))
    client = leader.connect()
    sender, receiver = client.sender("orders"), client.receiver("orders")
    committed, left_open = client.transaction(), client.transaction()
    first, second, _ = receiver.take(3, accept=False)
    first.accept(committed)
    sender.send(message(4), committed)
    second.accept(left_open)
    sender.send(message(5), left_open)
    committed.commit()
    leader.kill()
    after = group.leader().connect().receiver("orders").take_all()
    assert seqs(after) == [1, 2, 3, 4]
    assert all(item.message.delivery_count for item in after[:2])


def test_failover_keeps_users_subscriptions_and_large_messages(found):
    group = found(3, topic("prices"), user("ada", "secret"), allowAnonymous=False)
    leader = group.leader()
    large = body_for(5, 6 << 20)
    with group.others(leader)[0].connect("ada", "secret", container="till") as client:
        client.receiver("prices", subscription="all")
        client.sender("prices", kind="topic").send_all([*messages(5), message(5, large)])
    leader.kill()
    client = group.leader().connect("ada", "secret", container="till")
    received = client.receiver("prices", subscription="all").take(6)
    assert seqs(received) == list(range(6))
    assert received[5].message.body == large


def test_new_leader_runs_the_timers_and_counts_the_quotas(found):
    group = found(3, queue("brief"), queue("small", messages={"maximum": 2}))
    leader = group.leader()
    client = leader.connect()
    client.sender("small").send_all(messages(2))
    client.sender("brief").send(message(0, ttl=1.0))
    leader.kill()
    leader = group.leader()
    assert leader.connect().sender("small").refusal(message(2)).condition == "amqp:resource-limit-exceeded"
    wait_equal(lambda: leader.depth("brief"), 0)
