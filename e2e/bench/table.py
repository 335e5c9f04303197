"""The rows of the result, their verdicts, and the machine that they were measured on."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from e2e.lab.host.binaries import control_plane_program
from e2e.lab.host.processes import run
from e2e.lab.host.versions import KUBERNETES_VERSION


class Who(StrEnum):
    OPERATOR = "Changeover"
    ENROLLED = "Changeover, enrolled"
    FLOOR = "its requests alone"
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


def verdicts(ratios: Figures, most: float) -> str:
    """Of Changeover's two forms and of the floor, as far as they were measured."""
    parts = [
        f"{label}: {verdict(ratios[who] <= most, f'{ratios[who]:.2f}x')}"
        for who, label in ((Who.OPERATOR, "template"), (Who.ENROLLED, "enrolled"))
        if who in ratios
    ]
    return "; ".join([*parts, f"floor: {ratios[Who.FLOOR]:.2f}x"] if Who.FLOOR in ratios else parts)


def against(rival: Who, work: str, figures: Figures, pattern: str, most: float) -> Row:
    ratios = {who: figure / figures[rival] for who, figure in figures.items()} if rival in figures else {}
    goal = f"at most {most:g}x the controller{' with its limit lifted' if rival is Who.LIFTED else ''}"
    return Row(work, shown(figures, pattern), goal, verdicts(ratios, most))


def markdown(rows: Iterable[Row]) -> str:
    lines = [["work", *Who, "goal", "result"], ["---"] * (len(Who) + 3)]
    lines += [[row.work, *(row.figures.get(who, "") for who in Who), row.goal, row.result] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    etcd = run(control_plane_program("etcd"), "--version").split()[2]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}, "
        f"Kubernetes {KUBERNETES_VERSION}, etcd {etcd}; load at the start {os.getloadavg()[0]:.1f}"
    )
