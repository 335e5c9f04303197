"""What one run of the benchmark is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from e2e.bench.table import Who


@dataclass(frozen=True)
class Options:
    rows: frozenset[str]
    scale: float = 1
    profile: Path | None = None
    who: frozenset[Who] = frozenset(Who)

    def wants(self, *rows: str) -> bool:
        return not self.rows.isdisjoint(rows)

    @property
    def operator_only(self) -> bool:
        return self.who.isdisjoint((Who.DEFAULT, Who.LIFTED))

    def scaled(self, count: int, *, at_least: int = 2) -> int:
        return max(round(count * self.scale), at_least)
