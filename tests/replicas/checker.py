"""Judges a history against the broker's guarantees. It knows nothing of how the history came about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from replicas.history import Delivery, History, Operation, Outcome


@dataclass(frozen=True)
class Violation:
    kind: str
    detail: str


def check(history: History) -> list[Violation]:
    deliveries: dict[str, list[Delivery]] = defaultdict(list)
    for delivery in history.deliveries:
        deliveries[delivery.message].append(delivery)
    seen = dict(deliveries)
    effects = [
        (operation, at) for operation in history.operations if (at := _effective_by(operation, seen)) is not None
    ]
    return [
        *_invented(history, seen),
        *_lost(history, effects),
        *_repeated(effects, seen),
        *_reordered(history, seen),
        *_stalled(history),
    ]


def lacking_progress(operations: Iterable[Operation], began: float, ended: float) -> set[str]:
    """The kinds of work of which none both began and succeeded in this time."""
    lacking = {"send", "acknowledgement", "transacted send", "transacted receive"}
    for operation in operations:
        if began <= operation.began and operation.ended <= ended:
            if not operation.transacted and operation.receives:
                lacking.discard("acknowledgement")
            elif operation.outcome == Outcome.DONE and not operation.transacted:
                lacking.discard("send")
            elif operation.outcome == Outcome.DONE:
                lacking.discard("transacted receive" if operation.receives else "transacted send")
    return lacking


def _effective_by(operation: Operation, seen: dict[str, list[Delivery]]) -> float | None:
    """The earliest time at which the operation is known to have taken effect."""
    if operation.outcome == Outcome.FAILED:
        return None
    proofs = [delivery.arrived for message in operation.sends for delivery in seen.get(message, ())]
    if operation.outcome == Outcome.DONE:
        proofs.append(operation.ended)
    return min(proofs, default=None)


def _invented(history: History, seen: dict[str, list[Delivery]]) -> Iterator[Violation]:
    senders = {message: operation for operation in history.operations for message in operation.sends}
    for message, deliveries in seen.items():
        sender = senders.get(message)
        if not sender or any(delivery.arrived < sender.began for delivery in deliveries):
            yield Violation("invented", f"{message} was delivered, and had not been sent")
        elif sender.outcome == Outcome.FAILED:
            yield Violation("revived", f"{message} was delivered, though {sender} failed")
        if not all(delivery.intact for delivery in deliveries):
            yield Violation("corrupt", f"{message} was delivered with another body")
        if sum(not delivery.redelivered for delivery in deliveries) > 1:
            yield Violation("unmarked", f"{message} came again without being marked redelivered: {deliveries}")


def _lost(history: History, effects: list[tuple[Operation, float]]) -> Iterator[Violation]:
    """A delivery alone accounts for nothing: what a transaction received must come back unless it committed."""
    consumers = [operation for operation in history.operations if not operation.transacted]
    consumers += [operation for operation, _ in effects]
    consumed = {message for operation in consumers for message in operation.receives}
    for operation, _ in effects:
        if missing := [message for message in operation.sends if message not in consumed]:
            torn = operation.transacted and len(missing) < len(operation.sends)
            yield Violation("torn" if torn else "lost", f"nobody consumed {missing} of {operation}")


def _repeated(effects: list[tuple[Operation, float]], seen: dict[str, list[Delivery]]) -> Iterator[Violation]:
    consumers: dict[str, Operation] = {}
    for operation, effective_by in effects:
        for message in operation.receives:
            if (other := consumers.setdefault(message, operation)) is not operation:
                yield Violation("consumed twice", f"{message} by {other} and by {operation}")
            elif late := [delivery for delivery in seen.get(message, ()) if delivery.asked > effective_by]:
                yield Violation("delivered again", f"{late[0]} after {operation}")


def _reordered(history: History, seen: dict[str, list[Delivery]]) -> Iterator[Violation]:
    """A message that was confirmed before another was sent must be delivered first."""
    senders = {message: operation for operation in history.operations for message in operation.sends}
    for address in history.ordered:
        latest: Operation | None = None
        for message in seen:
            if message.startswith(address) and (sender := senders.get(message)):
                if latest and sender.outcome == Outcome.DONE and sender.ended < latest.began:
                    yield Violation("reordered", f"{message} of {sender} came after a message of {latest}")
                if not latest or sender.began > latest.began:
                    latest = sender


def _stalled(history: History) -> Iterator[Violation]:
    if not history.phases:
        yield Violation("stalled", "the history has no phase, so it shows no progress")
    for phase in history.phases:
        if lacking := lacking_progress(history.operations, phase.began, phase.ended):
            yield Violation("stalled", f"{phase} had no {', no '.join(sorted(lacking))}")
