"""Bridges and listeners run on the leader alone, and keep their guarantees when it changes."""

import socket
import threading

import pytest

from harness import messages, seqs, wait_equal, wait_until
from harness.configuration import bridge, end, listener, queue
from harness.server import HOST
from harness.waiting import TIMEOUT_S
from replicas.orders import send

COUNT = 600
# Small batches, so that the transfer outlasts the faults.
SLOWLY = {
    "asyncEnabled": False,
    "batch": {"size": 2, "intervalMs": 10},
    "reconnect": {"minimumMs": 50, "increaseMs": 50, "maximumMs": 300},
}


def depth(group, address):
    """Nothing while the leader changes."""
    status, body = group.leader().control("GET", "/v1/status")
    found = [each for each in body["destinations"] if each["address"] == address] if status == 200 else []
    return found[0]["stored"]["messages"] if found else None


def fail_over(group, how):
    """Returns the old leader, which is down."""
    leader = group.leader()
    getattr(leader, how)()
    group.leader()
    return leader


@pytest.mark.parametrize("replicated", ["source", "target", "both ends"])
def test_bridge_is_exactly_once_through_failovers(found, replicated):
    group = found(3, queue("out"))
    lone = group if replicated == "both ends" else found(0, queue("out"))
    source, target = (lone, group) if replicated == "target" else (group, lone)
    # A bridge elsewhere knows one address of the group, as it would know a Service.
    remote = None if source is target else target.pods[0].url
    link = bridge("link", end("orders"), end("out", remote), **SLOWLY)
    source.leader().configure(queue("orders"), queue("out"), link)
    for turn, how in enumerate(["kill", "pause", "stop"]):
        first = turn * COUNT // 3
        group.whole()
        with source.leader().connect() as client:
            transaction, sender = client.transaction(), client.sender("orders")
            for each in [sender.start(item, transaction) for item in messages(COUNT // 3, first=first)]:
                each.wait()
            transaction.commit()
        wait_until(lambda first=first: (depth(target, "out") or 0) > first, "the bridge to be under way", 60)
        old = fail_over(group, how)
        old.resume() if old.paused else old.start()
    wait_equal(lambda: depth(source, "orders"), 0, timeout=90)
    assert seqs(target.whole().connect().receiver("out").take_all()) == list(range(COUNT))


@pytest.mark.parametrize("how", ["kill", "pause"])
def test_listener_runs_once_and_resumes_in_order_on_the_new_leader(found, endpoint, how):
    released = threading.Event()

    def hold_the_twentieth(request):
        if endpoint.requests.index(request) == 19:
            released.wait()
        return 204

    endpoint.reply = hold_the_twentieth
    group = found(3, listener("hook", "orders", endpoint.url))
    send(group.leader(), range(50))
    wait_equal(endpoint.seqs, list(range(20)))
    wait_equal(lambda: depth(group, "orders"), 31)
    send(group.leader(), range(50, 51))  # The acknowledgements before it are committed with it.
    old = fail_over(group, how)
    wait_equal(lambda: depth(group, "orders"), 0)
    released.set()
    old.resume() if old.paused else old.start()
    send(group.whole(), range(51, 52))
    # Only the delivery that had no answer comes twice, and the old leader adds none.
    wait_equal(endpoint.seqs, [*range(20), *range(19, 52)])


def test_deposed_leader_gives_up_its_listeners_request_at_once(found):
    with socket.create_server((HOST, 0)) as server:
        server.settimeout(TIMEOUT_S)
        endpoint = {"url": f"http://{HOST}:{server.getsockname()[1]}/", "timeoutMs": 3_600_000}
        group = found(3, listener("hook", "orders", "", endpoint=endpoint))
        leader = group.leader()
        send(leader, range(1))
        with server.accept()[0] as request:
            request.settimeout(TIMEOUT_S)
            assert request.recv(4) == b"POST"
            for pod in group.others(leader):
                pod.kill()
            assert b"ce-seq" in b"".join(iter(lambda: request.recv(4096), b""))
