"""Two sites, each pod in a network namespace of its own, with 50 ms for a round trip between them."""

import time
from contextlib import ExitStack, closing, suppress

import pytest

from harness import AmqpError, Authority, message, messages, seqs, stays, wait_equal, wait_until
from harness.configuration import bridge, configuration, end, queue, tls, user
from harness.pod import NotLeadingError
from replicas.network import Network
from sites.bank import ACCOUNTS, COINS, TOTAL, Teller, deposit, value_of
from sites.long_link import LongLink

PASSWORD = "between the sites"
QUEUES = [queue(name) for name in ("orders", "outbox", *ACCOUNTS)]


class Site:
    def __init__(self, group, link, certificate):
        self.group, self.link, self.certificate = group, link, certificate
        self.parts = [*QUEUES, user("standby", PASSWORD), user("clerk", PASSWORD, {"orders": ["Manage"]})]
        group.start()

    @property
    def pod(self):
        return self.group.leader()

    def remote(self, login="standby"):
        trust = {"authority": self.certificate.authority_file.read_text(), "serverName": "localhost"}
        return {"url": self.link.url, "credentials": {"username": login, "password": PASSWORD}, "tls": trust}

    def serve(self, **settings):
        self.pod.update({"configuration": configuration(*self.parts, tls=tls(self.certificate), **settings)})

    def follow(self, primary):
        self.serve(standbyOf=primary.remote())

    def promote(self):
        self.serve()
        self.wait_role("Serving")

    def wait_role(self, role):
        wait_equal(lambda: self.pod.status()["site"]["role"], role)

    def standby(self):
        with suppress(NotLeadingError):
            if status := self.pod.status()["site"]["standby"]:
                return status
        return {"state": None, "message": ""}

    def catch_up(self):
        """Returns once the standby shows that it has all that was accepted before this call."""
        began = time.monotonic()

        def is_current():
            asked, status = time.monotonic(), self.standby()
            return status["state"] == "Following" and asked - status["lagSeconds"] > began

        wait_until(is_current, "the standby to catch up")

    def send(self, count, first=0, address="orders"):
        with self.pod.connect() as client:
            client.sender(address).send_all(messages(count, 100, first))

    def take_all(self):
        with self.pod.connect() as client:
            return seqs(client.receiver("orders").take_all())


@pytest.fixture
def site(tmp_path):
    """`site(replicas)` gives a broker that has no configuration yet."""
    certificate, made = Authority(tmp_path / "authority").issue(), []

    def make(replicas=1):
        group = network.group(tmp_path / f"site-{len(made)}", replicas if replicas > 1 else 0, replicas)
        made.append(Site(group, stack.enter_context(closing(LongLink(network.client_host, group))), certificate))
        return made[-1]

    with Network() as network, ExitStack() as stack:
        yield make
    logs = [pod.log() for each in made for pod in each.group.all]
    print(*(log[-2500:] for log in logs), sep="\n---\n")
    assert not any("panicked at" in log or PASSWORD in log for log in logs)


@pytest.fixture
def pair(site):
    primary, standby = site(), site()
    primary.serve()
    standby.follow(primary)
    return primary, standby


def test_standby_survives_cuts_restarts_and_failovers_at_either_site(site):
    primary, standby = site(3), site(3)
    primary.serve()
    deposit(primary.pod.connect())
    standby.follow(primary)

    def cut():
        primary.link.cut()
        wait_until(lambda: standby.standby()["state"] == "Retrying")
        primary.link.mend()

    def fail_over(group):
        leader = group.whole()
        leader.kill()
        group.leader()
        leader.start()

    def restart(group):
        for pod in group.pods:
            pod.kill()
        group.start()

    faults = [cut, *(lambda f=f, it=it: f(it.group) for f in (fail_over, restart) for it in (primary, standby))]
    with Teller(lambda: primary.pod.connect(), 0) as teller, Teller(lambda: primary.pod.connect(), 1):
        for number, fault in enumerate(faults):
            fault()
            primary.send(100, first=100 * number)
            standby.catch_up()
        # The site is lost in the middle of its traffic.
        primary.link.cut()
    assert teller.commits > 50
    standby.promote()
    fail_over(standby.group)
    assert standby.take_all() == list(range(500))
    client = standby.pod.connect()
    coins = [coin for account in ACCOUNTS for coin in client.receiver(account).take_all()]
    assert (len(coins), value_of(coins)) == (COINS, TOTAL)


def test_promoted_standby_has_every_message_older_than_the_lag_that_it_showed(pair):
    primary, standby = pair
    standby.catch_up()
    with pytest.raises(AmqpError, match="is a standby"):
        standby.pod.connect()
    sender, accepted_at = primary.pod.connect().sender("orders"), []

    def send_for(seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            sender.send(message(len(accepted_at)))
            accepted_at.append(time.monotonic())

    send_for(3)
    primary.link.cut()
    send_for(1.5)
    asked, lag = time.monotonic(), standby.standby()["lagSeconds"]
    assert standby.pod.metric("weir_standby_lag_seconds") >= lag >= 2
    assert standby.pod.metric("weir_standby_following") == 0
    standby.promote()
    found = standby.take_all()
    assert found == list(range(len(found)))
    assert len(accepted_at) > len(found) >= sum(at < asked - lag for at in accepted_at)


def test_old_primary_is_taken_out_of_service_rejoins_and_says_what_it_alone_has(pair):
    first, second = pair
    first.send(10)
    second.catch_up()
    first.link.cut()
    first.send(3, first=10)
    second.promote()
    second.send(2, first=100)
    assert first.link.url in wait_until(lambda: second.pod.status()["site"]["formerPrimaryFault"])
    assert second.pod.metric("weir_former_primary_unreachable") == 1
    second.pod.crash_and_restart()
    # For a while the old site's name leads to the new one.
    first.link.group = second.group
    first.link.mend()
    wait_until(lambda: "promoted standby" in (second.pod.status()["site"]["formerPrimaryFault"] or ""))

    client = first.pod.connect()
    first.link.group = first.group
    first.wait_role("Superseded")
    assert "has been promoted" in client.wait_error().description
    first.pod.crash_and_restart()
    first.serve()
    with pytest.raises(AmqpError, match="has been promoted"):
        first.pod.connect()

    first.follow(second)
    first.catch_up()
    assert first.standby()["unsharedMessages"] == first.pod.metric("weir_standby_unshared_messages") == 3
    listed = first.pod.get("/v1/messages", address="orders")["messages"]
    assert [it["properties"]["seq"] for it in listed] == [10, 11, 12]
    (finding,) = first.pod.get("/v1/why", address="orders")["findings"]
    assert "weir export orders" in finding["command"]

    first.serve()
    wait_equal(lambda: first.standby()["state"], "PromotionHeld")
    status, body = first.pod.control("POST", "/v1/messages/delete", {"address": "orders", "all": True})
    assert status == 200, body
    first.wait_role("Serving")
    second.wait_role("Superseded")
    assert first.take_all() == [*range(10), 100, 101]


def test_planned_switch_loses_nothing(pair):
    first, second = pair
    second.catch_up()
    first.send(50)
    first.follow(second)
    second.catch_up()
    second.promote()
    first.catch_up()
    assert first.standby()["unsharedMessages"] == 0
    assert second.take_all() == list(range(50))


def test_standby_keeps_its_copy_when_the_primary_comes_back_empty(pair):
    primary, standby = pair
    primary.send(5)
    standby.catch_up()
    pod = primary.pod
    pod.wipe()
    pod.start()
    primary.serve()
    wait_until(lambda: "other data" in standby.standby()["message"])
    standby.promote()
    assert standby.take_all() == list(range(5))


@pytest.mark.parametrize("other_follows", [False, True])
def test_broker_that_is_made_a_standby_by_mistake_serves_its_messages_again(site, other_follows):
    own, other = site(), site()
    own.serve()
    own.send(5)
    own.link.cut()
    other.serve(standbyOf=own.remote() if other_follows else None)
    own.follow(other)
    wait_until(lambda: ("a standby itself" if other_follows else "remove standbyOf") in own.standby()["message"])
    own.promote()
    assert own.take_all() == list(range(5))


def test_standby_needs_manage_on_everything(site):
    primary, standby = site(), site()
    primary.serve(allowAnonymous=False)
    standby.serve(standbyOf=primary.remote("clerk"))
    assert "Manage" in wait_until(lambda: standby.standby()["message"])
    standby.follow(primary)
    standby.catch_up()
    primary.parts.remove(user("standby", PASSWORD))
    primary.serve(allowAnonymous=False)
    wait_equal(lambda: standby.standby()["state"], "Retrying")
    assert stays(lambda: standby.standby()["state"] == "Retrying", 2)


def test_bridge_into_the_promoted_site_neither_drops_new_messages_nor_stalls(pair, site):
    (primary, standby), shop = pair, site()

    def bridge_to(target):
        into = {**end("orders"), "remote": target.remote()}
        shop.parts = [*QUEUES, bridge("out", end("outbox"), into)]
        shop.serve()

    def send(count, first, target, depth):
        shop.send(count, first, "outbox")
        wait_equal(lambda: (shop.pod.depth("outbox"), target.pod.depth("orders")), (0, depth))

    bridge_to(primary)
    send(10, 0, primary, 10)
    standby.catch_up()
    pod = standby.pod
    pod.kill()
    send(5, 10, primary, 15)
    primary.pod.kill()
    pod.start()
    standby.promote()
    # The site's name now leads to the other broker.
    primary.link.group = standby.group
    send(10, 100, standby, 20)
    assert standby.take_all() == [*range(10), *range(100, 110)]
