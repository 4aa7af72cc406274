"""Peer traffic is authenticated and encrypted."""

import itertools
import random
import shutil
import socket
import ssl
from contextlib import suppress

import pytest

from harness import message, stays, wait_until
from harness.pod import control_secret
from replicas.orders import QUIET_S, accepts_nothing, send, stored


def holds(pod, content):
    return any(content in file.read_bytes() for file in pod.data.iterdir() if file.is_file())


@pytest.mark.parametrize("right", [["token"], ["tls.crt", "tls.key"]], ids=["certificate", "token"])
def test_peer_with_a_wrong_secret_gets_no_data_no_vote_and_no_client_through(found, tmp_path, right):
    group = found()
    leader = group.leader()
    stranger, other = group.others(leader)
    stranger.kill()
    shared, stranger.secret = stranger.secret, control_secret(tmp_path / "wrong")
    for name in right:
        shutil.copy(shared / name, stranger.secret)
    stranger.start()
    leader.connect().sender("orders").send(message(0, b"<0>" * 30))
    assert accepts_nothing([stranger])
    assert holds(other, b"<0>" * 30)
    assert not holds(stranger, b"<0>" * 30)
    assert stranger.replica()["leader"] is None
    other.kill()
    assert accepts_nothing([leader], 2)
    tokens = [(folder / "token").read_text() for folder in (shared, stranger.secret)]
    assert not any(token in pod.log() for token in tokens for pod in group.pods)
    stranger.kill()
    stranger.secret = shared
    assert stored(group.start()) == [0]


def test_neither_entries_nor_carried_clients_cross_the_network_in_the_clear(network, found):
    group = found()
    follower = group.others(group.leader())[0]
    marker = b"for the eyes of the broker only"
    with network.capture(follower) as packets:
        follower.connect().sender("orders").send(message(0, marker * 300))
        wait_until(lambda: holds(follower, marker), "the entry to reach the follower")
    between_pods = b"".join(data for hosts, data in packets if network.client_host not in hosts)
    from_client = b"".join(data for hosts, data in packets if network.client_host in hosts)
    assert marker in from_client
    # Out as a carried client, and back as an entry.
    assert len(between_pods) > 2 * 300 * len(marker)
    assert marker not in between_pods


def test_junk_and_silence_on_the_peer_port_disturb_nobody(found):
    group = found()
    leader = group.leader()
    sender = leader.connect().sender("orders")
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    junk = [b"GET / HTTP/1.1\r\n\r\n" * 2000, random.Random(0).randbytes(1 << 17)]
    # A peer's first byte says whether it comes for Raft or with a client. TLS follows, and then the token.
    for first, secure, content in itertools.product([b"", b"R", b"C"], [False, True], junk):
        with socket.create_connection((leader.host, leader.peer_port), 30) as plain:
            plain.sendall(first)
            with suppress(ConnectionError, ssl.SSLError), anonymous.wrap_socket(plain) if secure else plain as stream:
                stream.sendall(content)
                while stream.recv(4096):  # Until the pod hangs up.
                    pass
    silent = [socket.create_connection((pod.host, pod.peer_port), 30) for pod in group.pods for _ in range(20)]
    group.others(leader)[0].crash_and_restart()
    assert group.whole() is leader
    sender.send(message(0))
    for stream in silent:
        stream.close()


def test_replica_with_the_store_of_another_group_is_refused_and_keeps_it(found):
    group, foreign = found(), found()
    send(group.leader(), range(10))
    send(foreign.leader(), range(100, 130))
    foreign.whole()
    for pod in foreign.pods:
        pod.kill()
    leader = group.leader()
    pod = group.others(leader)[0]
    pod.kill()
    own, pod.data = pod.data, foreign.pods[group.all.index(pod)].data
    pod.start()
    wait_until(lambda: pod.replica()["fault"] or leader.replica()["fault"], "the fault to show")
    assert stays(lambda: leader.replica()["role"] == "Leader", QUIET_S)
    assert stored(leader) == list(range(10))
    pod.kill()
    pod.data = own
    assert stored(foreign.start()) == list(range(100, 130))
