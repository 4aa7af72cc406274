"""What the command line tells each benchmark."""

from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Settings:
    # An empty folder, removed afterwards.
    folder: Path
    scale: float
    rounds: int
    only: list[str] | None

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def duration_ms(self, full_ms: int) -> int:
        """Less than a third of a second would measure little but the start."""
        return max(300, self.scaled(full_ms))
