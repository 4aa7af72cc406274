"""The checker finds each kind of violation, and objects to nothing that a correct broker may do."""

import pytest

from replicas.checker import check
from replicas.history import Delivery, History, Operation, Outcome, Phase

DONE, FAILED, UNKNOWN = Outcome.DONE, Outcome.FAILED, Outcome.UNKNOWN

Record = Operation | Delivery | Phase


def send(at: float, message: str, outcome: Outcome = DONE) -> list[Record]:
    return [Operation("producer", at, at + 1, outcome, sends=[message])]


def take(at: float, message: str, *, again: bool = False, until: float = 0, intact: bool = True) -> list[Record]:
    """A delivery and its plain acknowledgement."""
    ended = until or at + 1
    return [Delivery(message, at, ended, again, intact), Operation("consumer", at, ended, receives=[message])]


def transact(at: float, outcome: Outcome, sends: str, receives: str = "", *, again: bool = False) -> list[Record]:
    """Each letter is a message."""
    deliveries = [Delivery(message, at, at, again) for message in receives]
    return [*deliveries, Operation("transactor", at, at + 1, outcome, True, list(sends), list(receives))]


def kinds(*steps: list[Record]) -> set[str]:
    """What the checker finds when these steps follow a sound phase."""
    sound = [send(-9, "x"), transact(-7, DONE, "y"), transact(-5, DONE, "z", "x"), take(-3, "y"), take(-2, "z")]
    records = [record for step in [*sound, [Phase("sound", -9, 0)], *steps] for record in step]
    history = History(
        [record for record in records if isinstance(record, Operation)],
        [record for record in records if isinstance(record, Delivery)],
        [record for record in records if isinstance(record, Phase)],
        ordered=["kept"],
    )
    return {violation.kind for violation in check(history)}


GOOD = {
    "send in doubt vanishes": [send(0, "a", UNKNOWN)],
    "send in doubt arrives": [send(0, "a", UNKNOWN), take(2, "a")],
    "sends at one time arrive in any order": [
        send(0, "kept/1"),
        send(0.5, "kept/2"),
        take(4, "kept/2"),
        take(6, "kept/1"),
    ],
    "refused send vanishes": [send(0, "a", FAILED)],
    "plain acknowledgement is forgotten": [send(0, "a"), take(2, "a"), take(4, "a", again=True)],
    "rolled back receive returns": [send(0, "a"), transact(2, FAILED, "r", "a"), take(4, "a", again=True)],
    "commit in doubt happened": [send(0, "a"), transact(2, UNKNOWN, "rs", "a"), take(4, "r"), take(4, "s")],
    "commit in doubt did not happen": [send(0, "a"), transact(2, UNKNOWN, "r", "a"), take(4, "a", again=True)],
    "delivery from before a commit is read after it": [
        send(0, "a"),
        take(2, "a", until=9),
        transact(4, DONE, "r", "a", again=True),
        take(6, "r"),
    ],
}

BAD = {
    "accepted send vanishes": ("lost", [send(0, "a")]),
    "committed sends vanish": ("lost", [transact(0, DONE, "ab")]),
    "rolled back receive vanishes": ("lost", [send(0, "a"), transact(2, FAILED, "r", "a")]),
    "send in doubt is seen and then vanishes": ("lost", [send(0, "a", UNKNOWN), transact(2, FAILED, "r", "a")]),
    "commit in doubt keeps only its receive": ("lost", [send(0, "a"), transact(2, UNKNOWN, "r", "a")]),
    "commit keeps one send of two": ("torn", [transact(0, DONE, "ab"), take(2, "a")]),
    "commit in doubt keeps one send of two": ("torn", [transact(0, UNKNOWN, "ab"), take(2, "b")]),
    "message that nobody sent": ("invented", [take(0, "a")]),
    "message before its send": ("invented", [take(0, "a"), send(5, "a")]),
    "refused send arrives": ("revived", [send(0, "a", FAILED), take(2, "a")]),
    "rolled back send arrives": ("revived", [transact(0, FAILED, "a"), take(2, "a")]),
    "later send passes an earlier": (
        "reordered",
        [send(0, "kept/1"), send(2, "kept/2"), take(4, "kept/2"), take(6, "kept/1")],
    ),
    "body changes": ("corrupt", [send(0, "a"), take(2, "a", intact=False)]),
    "message is stored twice": ("unmarked", [send(0, "a"), take(2, "a"), take(4, "a")]),
    "committed receive returns": (
        "delivered again",
        [send(0, "a"), transact(2, DONE, "r", "a"), take(4, "a", again=True), take(6, "r")],
    ),
    "commit in doubt keeps only its send": (
        "delivered again",
        [send(0, "a"), transact(2, UNKNOWN, "r", "a"), take(4, "r"), take(6, "a", again=True)],
    ),
    "two commits take one message": (
        "consumed twice",
        [
            send(0, "a"),
            transact(2, UNKNOWN, "r", "a"),
            transact(4, DONE, "s", "a", again=True),
            take(6, "r"),
            take(6, "s"),
        ],
    ),
    "nothing happens after a fault": ("stalled", [[Phase("after", 0, 9)]]),
    "only plain clients get on": ("stalled", [[Phase("after", 0, 9)], send(1, "a"), take(3, "a")]),
    "all sends are in doubt": (
        "stalled",
        [
            [Phase("after", 0, 9)],
            send(0, "a", UNKNOWN),
            transact(2, DONE, "b"),
            transact(4, DONE, "r", "b"),
            take(6, "r"),
        ],
    ),
}


@pytest.mark.parametrize("name", GOOD)
def test_correct_history_passes(name: str) -> None:
    assert kinds(*GOOD[name]) == set()


@pytest.mark.parametrize("name", BAD)
def test_bad_history_is_found_out(name: str) -> None:
    kind, steps = BAD[name]
    assert kinds(*steps) == {kind}


def test_empty_history_proves_nothing() -> None:
    assert [violation.kind for violation in check(History())] == ["stalled"]
