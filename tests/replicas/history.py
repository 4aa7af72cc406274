"""What the clients of a fault test did and saw. All times are on one monotonic clock."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path


class Outcome(StrEnum):
    # The broker accepted the send, or confirmed the commit.
    DONE = "done"
    # The broker refused it, or the client rolled back or never asked to commit.
    FAILED = "failed"
    # No answer came. A plain acknowledgement never has one.
    UNKNOWN = "unknown"


@dataclass
class Operation:
    """A plain send, a plain acknowledgement, or a transaction. Messages are named `address/number`, and sent once.

    Every transaction sends something, so that what is delivered shows whether it took effect.
    """

    client: str
    began: float
    ended: float = 0.0
    outcome: Outcome = Outcome.UNKNOWN
    transacted: bool = False
    sends: list[str] = field(default_factory=list)
    receives: list[str] = field(default_factory=list)


@dataclass
class Delivery:
    message: str
    # The broker sent it after `asked`, when the client gave credit for it, and before `arrived`.
    asked: float
    arrived: float
    redelivered: bool = False
    intact: bool = True


@dataclass
class Phase:
    """A time in which the group had all that it needs to serve."""

    name: str
    began: float
    ended: float


@dataclass
class History:
    """It ends with every queue drained."""

    operations: list[Operation] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=list)
    # The addresses that had a single consumer, whose deliveries are listed as they came.
    ordered: list[str] = field(default_factory=list)

    def save(self, file: Path) -> None:
        """One record a line, so that grep finds all about a message."""
        records = [*map(asdict, self.phases), *map(asdict, self.operations), *map(asdict, self.deliveries)]
        file.write_text("".join(json.dumps(record) + "\n" for record in records))
