"""An absent resource never means "destroy"."""

import pytest

from harness import AmqpError, message, messages, queue, seqs, topic, wait_until


def addresses(weir):
    return [entry["address"] for entry in weir.status()["destinations"]]


def test_deleted_queue_keeps_its_messages_out_of_service_until_it_is_applied_again(backlog):
    weir = backlog.start(queue("orders"))
    client = weir.connect()
    sender, receiver = client.sender("orders"), client.receiver("orders")
    sender.send_all(messages(50, 1000))
    receiver.receive()
    weir.delete("Queue", "orders")
    assert [link.wait_error().condition for link in (sender, receiver)] == ["amqp:resource-deleted"] * 2
    backlog.shelve(weir, "orders")
    assert (weir.destination("orders")["retained"], weir.depth("orders")) == (True, 50)
    client = weir.connect()
    for attach in (client.sender, client.receiver):
        with pytest.raises(AmqpError, match="amqp:not-found"):
            attach("orders")
    weir.apply(queue("orders"))
    assert not weir.destination("orders")["retained"]
    assert seqs(client.receiver("orders").take(50)) == list(range(50))


def test_purge_of_a_retained_queue_is_counted(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send_all(messages(5))
    weir.delete("Queue", "orders")
    status, _ = weir.request("POST", "/v1/messages/delete", body={"address": "orders", "retained": True, "all": True})
    assert status == 200
    assert weir.metric("weir_destroyed_messages_total") == 5


def test_deleted_topic_keeps_its_durable_subscriptions(backlog):
    weir = backlog.start(topic("prices"))
    with weir.connect(container="shop") as client:
        client.receiver("prices", subscription="all")
        client.sender("prices").send_all(messages(5, 1000))
    weir.delete("Topic", "prices")
    backlog.shelve(weir, "prices")
    weir.apply(topic("prices"))
    assert seqs(weir.connect(container="shop").receiver("prices", subscription="all").drain()) == [0, 1, 2, 3, 4]


def test_delete_policy_destroys_the_messages_for_good(backlog):
    weir = backlog.start(queue("orders", deletionPolicy="Delete"))
    weir.connect().sender("orders").send_all(messages(50, 1000))
    backlog.shelve(weir, "orders")
    weir.delete("Queue", "orders")
    assert "orders" not in addresses(weir)
    weir.crash_and_restart()
    weir.apply(queue("orders"))
    assert weir.connect().receiver("orders").drain() == []


def test_destroyed_queue_gives_its_disk_back(start):
    weir = start(queue("orders", deletionPolicy="Delete"))
    weir.connect().sender("orders").send_all(messages(100, 100_000))
    weir.restart()
    weir.delete("Queue", "orders")
    weir.stop()
    assert sum(file.stat().st_size for file in weir.data.glob("segment-*")) < 1_000_000


def test_delete_policy_of_an_earlier_owner_does_not_bind_the_next(start):
    weir = start(queue("old", address="orders", deletionPolicy="Delete"))
    weir.delete("Queue", "old")
    weir.apply(queue("new", address="orders"))
    weir.connect().sender("orders").send(message(0))
    weir.apply(queue("other"))
    weir.delete("Queue", "new")
    assert weir.depth("orders") == 1


def test_rival_for_an_address_destroys_nothing_when_it_is_deleted(start):
    weir = start(queue("orders"))
    weir.connect().sender("orders").send(message(0))
    weir.write(queue("rival", address="orders", deletionPolicy="Delete"))
    wait_until(lambda: "rival" in weir.log().replace(str(weir.folder), ""), "the complaint")
    weir.write(queue("other"))
    weir.delete("Queue", "rival")
    wait_until(lambda: "other" in addresses(weir), "the edit")
    assert seqs(weir.connect().receiver("orders").drain()) == [0]


@pytest.mark.parametrize("text", ["", "kind: [unclosed"], ids=["emptied", "garbled"])
def test_spoilt_manifest_destroys_nothing(start, text):
    weir = start(queue("orders", deletionPolicy="Delete"))
    weir.connect().sender("orders").send(message(0))
    log = weir.log()
    weir.write_file("weir.yaml", text)
    wait_until(lambda: weir.log() != log, "the complaint")
    weir.apply(queue("other"))
    assert seqs(weir.connect().receiver("orders").drain()) == [0]
