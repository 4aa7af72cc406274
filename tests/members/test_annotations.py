"""What a consumer adds to a message's annotations stays with the message, whichever member it is on."""

import pytest

from harness import message, wait_equal
from harness.configuration import queue


def add(pod, key):
    with pod.connect() as client:
        receiver = client.receiver("orders")
        receiver.flow(1)
        receiver.receive().annotate(key, "added")


@pytest.mark.parametrize("unit", [None, "lent"], ids=["moved", "lent"])
def test_annotations_add_up_from_member_to_member(form, unit):
    broker = form(3, queue("orders", forwardDelayMs=0))
    broker[0].connect().sender("orders").send(message(1, group_id=unit))
    for member in range(3):
        add(broker[member], f"x-opt-{member}")
    received = broker[0].connect().receiver("orders").take(1)[0]
    assert dict(received.message.annotations) == {f"x-opt-{member}": "added" for member in range(3)}


def test_browser_on_another_member_sees_them_and_a_move_keeps_them(form):
    broker = form(2, queue("orders", forwardDelayMs=0), queue("later"))
    broker[0].connect().sender("orders").send(message(1))
    add(broker[0], "x-opt-note")
    (browsed,) = broker[1].connect().receiver("orders", browse=True).take_all()
    assert dict(browsed.message.annotations) == {"x-opt-note": "added"}
    assert broker[0].control("POST", "/v1/messages/move", {"address": "orders", "target": "later"})[0] == 200
    wait_equal(lambda: broker.depths("later"), [1, 0])
    assert dict(broker[0].connect().receiver("later").take(1)[0].message.annotations) == {"x-opt-note": "added"}
