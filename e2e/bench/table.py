"""The rows of the result, their verdicts, and the machine that they were measured on."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from e2e.lab.host.versions import KUBERNETES_VERSION


class Who(StrEnum):
    OPERATOR = "Changeover"
    DEFAULT = "StatefulSet controller"
    LIFTED = "the same, limit lifted"


Figures = Mapping[Who, float]


@dataclass(frozen=True)
class Row:
    work: str
    figures: Mapping[Who, str]
    goal: str = ""
    result: str = ""


def shown(figures: Figures, pattern: str) -> dict[Who, str]:
    return {who: pattern.format(figure) for who, figure in figures.items()}


def verdict(met: bool, detail: str = "") -> str:
    return ("met" if met else "**missed**") + (f": {detail}" if detail else "")


def against_default(work: str, figures: Figures, pattern: str, most: float) -> Row:
    result = ""
    if Who.DEFAULT in figures:
        ours = figures[Who.OPERATOR]
        ratios = f"{ours / figures[Who.DEFAULT]:.2f}x; {ours / figures[Who.LIFTED]:.2f}x lifted"
        result = verdict(ours <= most * figures[Who.DEFAULT], ratios)
    return Row(work, shown(figures, pattern), f"at most {most:g}x its default", result)


def markdown(rows: Iterable[Row]) -> str:
    lines = [["work", *Who, "goal", "result"], ["---"] * (len(Who) + 3)]
    lines += [[row.work, *(row.figures.get(who, "") for who in Who), row.goal, row.result] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}, "
        f"Kubernetes {KUBERNETES_VERSION}; load at the start {os.getloadavg()[0]:.1f}"
    )
