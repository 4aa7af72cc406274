"""Which of a message's fields cross a bridge."""

import time

from bridging import at, bridge
from proton import int32, symbol

from harness import message, queue, secret, user

ALWAYS = {"correlation_id": "asked-1", "subject": "order", "reply_to": "answers", "content_type": "text/csv"}
ANNOTATIONS = {symbol("x-opt-jms-msg-type"): int32(5), symbol("x-opt-own"): "kept"}
LOGIN = secret("login", {"username": "guest", "password": "guest-password"})


def original():
    now = int(time.time())
    fields = {"id": "ID:1", "creation_time": now - 60, "user_id": b"carol", "durable": False, "priority": 8}
    fields |= {"expiry_time": now + 600, "group_id": "unit", "group_sequence": 3, "annotations": ANNOTATIONS}
    return message(1, "text", {"colour": "red", "weir_redelivery_limit": 2}, **fields, **ALWAYS)


def cross(start, sent, **spec):
    target = start(queue("out"), user("guest", "guest-password", {"out": ["Send", "Impersonate"]}))
    link = bridge("in", at(target, "out", credentialsSecretRef={"name": "login"}), **spec)
    source = start(queue("in"), LOGIN, user("carol", "carol-password"), link)
    source.connect("carol", "carol-password").sender("in").send(sent)
    arrived = target.connect().receiver("out").receive().message
    assert {name: getattr(arrived, name) for name in ALWAYS} == ALWAYS
    assert (arrived.body, arrived.address, arrived.delivery_count) == ("text", "out", 0)
    assert ANNOTATIONS.items() <= arrived.annotations.items()
    return arrived


def test_message_keeps_its_identity_by_default(start):
    sent = original()
    arrived = cross(start, sent)
    for name in "id creation_time user_id durable priority expiry_time group_id group_sequence properties".split():  # noqa: SIM905
        assert getattr(arrived, name) == getattr(sent, name), name


def test_message_that_is_not_preserved_is_sent_as_a_new_one(start):
    sent = original()
    arrived = cross(start, sent, preserveMessageProperties=False)
    assert arrived.id.startswith("ID:")
    assert arrived.id != sent.id
    assert arrived.creation_time >= sent.creation_time + 60
    assert (arrived.durable, arrived.priority, arrived.expiry_time, arrived.ttl) == (True, 4, 0, 0)
    assert not arrived.user_id
    assert arrived.group_id is None
    assert arrived.properties == {"seq": 1, "colour": "red"}


def test_fresh_ids_differ_across_restarts(start):
    weir = start(queue("in"), queue("out"), bridge("in", "out", preserveMessageProperties=False))
    ids = []
    for _ in range(2):
        with weir.connect() as client:
            client.sender("in").send_all([message(0), message(1)])
            ids += [item.message.id for item in client.receiver("out").take(2)]
        weir.restart()
    assert len(set(ids)) == 4


def test_anothers_user_id_crosses_only_while_the_login_may_impersonate(start):
    def guest(*actions):
        return user("guest", "guest-password", {"out": ["Send", *actions]})

    target = start(queue("out"), guest("Impersonate"))
    link = bridge("in", at(target, "out", credentialsSecretRef={"name": "login"}))
    source = start(queue("in"), LOGIN, user("carol", "carol-password"), user("guest", "other-password"), link)
    receiver = target.connect().receiver("out")

    def user_id_after_crossing(login, password):
        source.connect(login, password).sender("in").send(message(1, user_id=login.encode()))
        return receiver.take(1)[0].message.user_id or b""

    assert user_id_after_crossing("carol", "carol-password") == b"carol"
    target.apply(guest())
    assert user_id_after_crossing("carol", "carol-password") == b""
    assert user_id_after_crossing("guest", "other-password") == b"guest"


def test_user_id_crosses_on_the_bridges_own_broker(start):
    weir = start(queue("in"), queue("out"), user("carol", "carol-password"), bridge("in", "out"))
    weir.connect("carol", "carol-password").sender("in").send(message(1, user_id=b"carol"))
    assert weir.connect().receiver("out").receive().message.user_id == b"carol"
