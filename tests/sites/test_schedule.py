"""Scheduled backups to a bucket, and brokers that start from them."""

from contextlib import ExitStack

import pytest

from harness import AmqpError, message, messages, resource, seqs, wait_until
from harness.configuration import queue
from harness.minio import BUCKET, CREDENTIALS, SECRET_KEY, Minio
from members.broker import Broker
from sites.bank import ACCOUNTS, TOTAL, Teller, deposit, value_of, withdraw_all

EVERY_SECOND = "* * * * * *"


@pytest.fixture
def minio(tmp_path):
    with Minio(tmp_path / "minio") as server:
        yield server


@pytest.fixture
def form(tmp_path):
    brokers = []

    def make(members, *parts, **settings):
        brokers.append(stack.enter_context(Broker(tmp_path / f"broker-{len(brokers)}", *parts, **settings)))
        brokers[-1].resize(members)
        return brokers[-1]

    with ExitStack() as stack:
        yield make
    logs = [pod.log() for broker in brokers for pod in broker.pods]
    print(*(log[-2000:] for log in logs), sep="\n---\n")
    assert not any("panicked at" in log or SECRET_KEY in log for log in logs)


def backup_status(broker):
    return broker[0].status()["site"]["backup"] or {"last": None, "fault": None}


def next_backup(broker):
    """The name of a backup that began after this call."""
    seen = {(backup_status(broker)["last"] or {}).get("name")}
    wait_until(lambda: seen.add((backup_status(broker)["last"] or {}).get("name")) or len(seen - {None}) > 2, "backups")
    return max(seen - {None})


def in_namespace(namespace, part):
    section, entry = part
    return section, {**entry, "id": {**entry["id"], "namespace": namespace, "uid": f"{namespace}-{entry['id']['uid']}"}}


def wait_serving(broker):
    wait_until(lambda: all(broker[n].status()["site"]["role"] == "Serving" for n in range(len(broker.groups))))


@pytest.mark.parametrize(("members", "replicas"), [(1, 3), (3, 1)])
def test_backup_under_transactions_is_one_instant(form, minio, members, replicas):
    accounts, schedule = [queue(it) for it in ACCOUNTS], {"schedule": EVERY_SECOND, "to": minio.location(), "keep": 100}
    bank = form(members, *accounts, replicas=replicas, backup=schedule)
    bank.wait_linked()
    deposit(bank[0].connect())
    with ExitStack() as stack:
        # With members, each coin crosses from one teller's member to the other's.
        tellers = [stack.enter_context(Teller(lambda n=n: bank[(n + 1) % members].connect(), n)) for n in range(2)]
        wait_until(lambda: all(teller.commits > 10 for teller in tellers), "traffic")
        names = [next_backup(bank)]
        leader = bank[members - 1]
        leader.crash_and_restart()
        commits = [teller.commits for teller in tellers]
        wait_until(lambda: all(it.commits > before for it, before in zip(tellers, commits, strict=True)), "traffic")
        names.append(next_backup(bank))
    bank.__exit__()

    moved = [in_namespace("drill", part) for part in accounts]
    for name in names:
        source = {"from": minio.location(), "backup": name}
        with form(members, *moved, replicas=replicas, name="copy", namespace="drill", restoreFrom=source) as copy:
            wait_serving(copy)
            if replicas > 1:
                copy.groups[0].whole().kill()
            assert value_of(withdraw_all(copy[0].connect())) == TOTAL
            wait_until(lambda copy=copy: sum(sum(copy.depths(it)) for it in ACCOUNTS) == 0, "no coin to be left")


def test_bucket_that_is_away_stops_only_the_backup(form, minio):
    broker = form(1, queue("orders"), backup={"schedule": EVERY_SECOND, "to": minio.location(), "keep": 2})
    next_backup(broker)
    minio.kill()
    wait_until(lambda: backup_status(broker)["fault"], "the backup to fail", timeout=90)
    assert broker[0].metric("weir_backup_failing") == 1
    assert backup_status(broker)["last"]
    wait_until(lambda: broker[0].metric("weir_backup_age_seconds") >= 2)
    broker[0].connect().sender("orders").send_all(messages(3))

    minio.start()
    name = next_backup(broker)
    assert (broker[0].metric("weir_backup_failing"), backup_status(broker)["last"]["messages"]) == (0, 3)
    broker[0].kill()
    assert 2 <= len(list((minio.data / BUCKET).glob("weir/backups/*/summary"))) <= 3, name


def test_restore_waits_for_its_bucket_takes_no_clients_and_happens_once(form, minio, start, monkeypatch):
    weir = start(resource("Queue", "orders"))
    weir.connect().sender("orders").send_all(messages(3))
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    server = f"http://{weir.host}:{weir.admin_port}"
    result = weir.command("backup", "--to", minio.location()["url"], "--endpoint", minio.endpoint, "--server", server)
    assert "has 3 messages" in result.stdout

    wrong = {**minio.location(), "credentials": {"accessKeyId": "nobody", "secretAccessKey": "wrong"}}
    copy = form(1, queue("orders"), restoreFrom={"from": wrong})
    assert "Access Key Id" in wait_until(lambda: copy[0].status()["site"]["restore"]["fault"])
    with pytest.raises(AmqpError, match="being restored"):
        copy[0].connect()
    copy[0].crash_and_restart()
    copy.settings["restoreFrom"] = {"from": minio.location()}
    copy.push()
    wait_serving(copy)
    with copy[0].connect() as client:
        client.receiver("orders").take(2)
        client.sender("orders").send(message(3))
    copy[0].crash_and_restart()
    copy.push()
    assert seqs(copy[0].connect().receiver("orders").take_all()) == [2, 3]
