"""What one run of the benchmark is asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    rows: frozenset[str]
    scale: float = 1
    profile: Path | None = None
    operator_only: bool = False

    def wants(self, *rows: str) -> bool:
        return not self.rows.isdisjoint(rows)

    def scaled(self, count: int, *, at_least: int = 2) -> int:
        return max(round(count * self.scale), at_least)
