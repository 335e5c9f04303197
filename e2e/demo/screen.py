"""How the demo looks: numbered steps, lines stamped with the time so far, and checks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

_MARGIN = " " * 7


class Screen:
    """`failed` says whether any check did not hold."""

    def __init__(self) -> None:
        self.failed = False
        self._console = Console(markup=False, highlight=False, soft_wrap=True)
        self._began = time.monotonic()
        self._steps = 0

    @property
    def seconds(self) -> int:
        return round(time.monotonic() - self._began)

    def headline(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def step(self, title: str) -> None:
        self._steps += 1
        self.headline(f"{self._steps}. {title}")

    def event(self, text: str, style: str = "") -> None:
        self._console.print(Text.assemble((f"{self.seconds:4} s ", "dim"), (text, style)))

    def note(self, text: str, style: str = "") -> None:
        self._console.print(_MARGIN + text, style=style)

    def check(self, holds: bool, text: str) -> None:
        self.failed |= not holds
        mark = ("    ok ", "green") if holds else ("FAILED ", "bold red")
        self._console.print(Text.assemble(mark, text))

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """A spinner on a terminal, and nothing elsewhere."""
        with self._console.status(Text(what, "dim")):
            yield
