"""Members that come and go under load."""

import json

import pytest
from rig import SLOW_S, CommandError, Flow, Load

from harness import message, messages, seqs, stays, wait_equal, wait_until
from members.replies import temporary

pytestmark = pytest.mark.timeout(900)

PODS = [f"main-m{member}-0" for member in range(3)]


def served_by(namespace):
    """The pods that the Service sends clients to."""
    slices = namespace.cluster.read(f"/apis/discovery.k8s.io/v1/namespaces/{namespace.name}/endpointslices")["items"]
    ours = (it for it in slices if it["metadata"]["labels"]["kubernetes.io/service-name"] == "main")
    return sorted(
        end["targetRef"]["name"] for it in ours for end in it["endpoints"] or [] if end["conditions"]["ready"]
    )


def first_at(namespace, *pods):
    """Connects to each of `pods` once, and from then on to whichever the Service gives."""
    routes = iter(pods)
    return lambda: namespace.connect(pod=next(routes, ""))


def take(namespace, address, count):
    with namespace.connect() as client:
        receiver = client.receiver(address)
        return sorted(seqs(receiver.take(count) + receiver.take_all()))


def test_members_go_from_one_to_three_and_back_and_every_message_is_there_once(site):
    queues = [site.manifest("Queue", name) for name in ("spare", "work", "more")]
    site.start_broker(site.manifest("Queue", "parts", forwardDelay="Never"), *queues)
    process = site.process()
    # The new members must have these too, although the operator can no longer resolve them.
    site.patch("Queue", "spare", templateRef={"name": "none"})
    site.wait_reason("Queue", "spare", "TemplateNotFound")
    site.kubectl("annotate", "wu/app", "weir.dev/paused=true")
    site.wait_reason("User", "app", "Paused")
    with Load(site.connect) as load, Flow(site.connect):
        site.patch("Broker", "main", members=3)
        site.wait_whole(1, members=3)
        wait_equal(lambda: served_by(site), PODS, SLOW_S)
        for member, pod in enumerate(PODS):
            with site.connect(pod=pod) as client:
                client.sender("parts").send_all(messages(10, first=10 * member))
                client.sender("spare").send_all(messages(2, first=2 * member))
        site.wait_status("Queue", "parts", depth=30)

        # A consumer on one member gets what was sent to the others, unless the queue says Never.
        with site.connect(pod=PODS[1]) as client:
            stranded = client.receiver("parts")
            held = stranded.take(10, accept=False)
            stranded.flow(10)
            assert sorted(seqs(client.receiver("spare").take(6))) == list(range(6))
            assert (seqs(held), stays(lambda: stranded.poll() is None, 1)) == (list(range(10, 20)), True)
        check_the_command_line(site)
        with site.connect(pod=PODS[2]) as client:
            address = temporary(client, "temporary-queue").link.remote_source.address
            client.sender(address, kind="temporary-queue").send(message(7))
            assert [it["properties"]["seq"] for it in json.loads(site.weir("messages", address, "-o", "json"))] == [7]

        with Load(first_at(site, PODS[2]), "spare") as moved, Flow(first_at(site, *PODS[1:]), "more") as flow:
            site.patch("Broker", "main", members=1)
            site.wait_whole(1)
            wait_until(lambda: moved.connections > 1 and flow.connections > 1, "the clients to reconnect", SLOW_S)
    assert (site.process(), site.names("StatefulSet")) == (process, ["main-m0"])
    assert take(site, "parts", 30) == list(range(30))
    for sent, address in [(load, "orders"), (moved, "spare")]:
        sent.assert_complete(take(site, address, len(sent.accepted)))


def check_the_command_line(site):
    def read(*words):
        return json.loads(site.weir(*words, "-o", "json"))

    listed = read("messages", "parts")
    assert [(it["member"], it["properties"]["seq"]) for it in listed] == [(seq // 10, seq) for seq in range(30)]
    assert len(read("messages", "parts", "--member", "2")) == 10
    assert {it["address"]: it["stored"]["messages"] for it in read("destinations")}["parts"] == 30
    assert "3, summed below" in site.weir("status")
    assert site.weir("why", "parts").count("Member 2: ") >= 2
    assert "MEMBER" in site.weir("connections")
    with pytest.raises(CommandError, match="choose one with --member"):
        site.weir("show", "parts", "0")
    for member in ("0", "2"):
        site.weir("send", "spare", "hello", "--member", member)
    assert site.weir("export", "spare", "-").count('"amqp"') == 2
    assert site.weir("purge", "spare", "--yes") == "Deleted 2 messages.\n"


def test_broker_made_again_with_fewer_members_drains_the_volumes_it_finds_and_shows_what_remains(site):
    site.start_broker(site.manifest("Queue", "small", messages={"maximum": 3}), members=2)
    site.wait_whole(1, members=2)
    for member, pod in enumerate(PODS[:2]):
        with site.connect(pod=pod) as client:
            client.sender("small").send_all(messages(3, first=3 * member))
            client.sender("small").refusal(message(99))

    site.delete("Broker", "main", "--cascade=foreground")
    site.apply(site.manifest("Broker", "main", members=1))
    # The home member's part is full, so the other's has nowhere to go.
    wait_until(lambda: "with 3 remaining" in site.wait_reason("Broker", "main", "Draining"), "what remains", SLOW_S)
    wait_equal(lambda: served_by(site), PODS[:1], SLOW_S)
    site.wait_status("Broker", "main", remaining=3, servingMembers=1, messages=6)
    assert [it["state"] for it in site.status("Broker", "main")["members"]] == ["Serving", "Draining"]

    assert take(site, "small", 6) == list(range(6))
    site.wait_whole(1)

    # Its successor starts on a new volume, and restarts when kubectl asks although Kubernetes would not do that itself.
    site.patch("Broker", "main", members=2)
    site.wait_whole(1, members=2)
    process = site.process(PODS[1])
    site.kubectl("rollout", "restart", "statefulset/main-m1")
    wait_until(lambda: site.process(PODS[1]) not in ("", process), "a new pod", SLOW_S)
    with site.connect(pod=PODS[1]) as client, site.connect(pod=PODS[0]) as home:
        client.sender("small").send(message(6))
        assert seqs(home.receiver("small").take(1)) == [6]
    assert "StoreReplaced" not in site.events("Broker", "main")


def test_members_grow_to_three_replicas_and_drain_through_the_loss_of_a_leader(site):
    site.start_broker(members=2)
    site.wait_whole(1, members=2)
    site.patch("Broker", "main", replicas=3)
    site.wait_whole(3, members=2)
    for budget in ("main-m0", "main-m1"):
        site.wait_status("PodDisruptionBudget", budget, expectedPods=3, disruptionsAllowed=1)
    with Load(site.connect) as load:
        with site.connect(pod="main-m1-2") as client:
            client.sender("orders").send_all(messages(100, first=-100))
        site.delete("Pod", site.leader(), "--force", "--grace-period=0")
        site.patch("Broker", "main", members=1)
        site.wait_whole(3)
    site.wait_gone("PodDisruptionBudget", "main-m1")
    received = take(site, "orders", 100 + len(load.accepted))
    assert received[:100] == list(range(-100, 0))
    load.assert_complete(received[100:])
