"""`python -m e2e.bench` measures the rows that are named, or all of them, and prints a Markdown table."""

import argparse
import sys
from pathlib import Path

from e2e.bench import copies, downtime, files, growth, large, manifests, restarts
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, machine, markdown
from e2e.lab.clusters.real import why_no_real_node
from e2e.lab.host.errors import LabError

# The rows of one module share a set-up.
_SCENES = (restarts, large, growth, manifests, files, downtime, copies)
_ROWS = [row for scene in _SCENES for row in scene.ROWS]
_NEED_ROOT = (*files.ROWS, *downtime.ROWS, *copies.ROWS)


def _options() -> Options:
    parser = argparse.ArgumentParser(prog="python -m e2e.bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(_ROWS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; try 0.02 (default: 1)")
    parser.add_argument("--operator-only", action="store_true", help="leave the StatefulSet controller out")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=[who.name.lower() for who in Who],
        help="leave one column of the operator's rows out; repeatable",
    )
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FOLDER",
        help="run the operator under cProfile, one file for each start",
    )
    given = parser.parse_args()
    if unknown := [row for row in given.rows if row not in _ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(_ROWS)}")
    if not 0 < given.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    profile = given.profile and given.profile.absolute()
    left_out = {*given.without, *(("default", "lifted") if given.operator_only else ())}
    who = frozenset(each for each in Who if each.name.lower() not in left_out)
    options = Options(frozenset(given.rows or _ROWS), given.scale, profile, who)
    if options.wants(*_NEED_ROOT) and (obstacle := why_no_real_node()):
        parser.error(f"{' and '.join(_NEED_ROOT)} need a real node, and {obstacle}: name other rows")
    return options


def main() -> None:
    options = _options()
    notes = [f"Machine: {machine()}."]
    if options.scale != 1:
        notes.append(f"Sizes are scaled by {options.scale:g}; the goals are set for the full sizes.")
    if options.profile:
        notes.append(
            f"The profiler slowed the operator. Read {options.profile}/*.prof with `python -m pstats`."
        )
    rows: list[Row] = []
    try:
        for scene in _SCENES:
            if options.wants(*scene.ROWS):
                rows.extend(scene.measure(options))
    except LabError as error:
        sys.exit(str(error))
    finally:
        # A long run that fails late still shows what it has measured.
        print(markdown(rows), *notes, sep="\n\n")


if __name__ == "__main__":
    main()
