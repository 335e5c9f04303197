"""Rolling restarts: how long they take, what they write, and that nothing is written afterwards."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from e2e.bench.contestants import Arena, Contestant, arena
from e2e.bench.fleet import Fleet, progress
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, against_default, shown, verdict
from e2e.bench.usage import wait_until_idle

ROWS = ("restart-one", "restart-many", "writes", "settled")
_REPEATS = 3
_SETTLED_SECONDS = 10
_Results = dict[str, dict[Who, float]]


def measure(options: Options) -> Iterator[Row]:
    results: _Results = defaultdict(dict)
    replicas, clusters = options.scaled(20), options.scaled(200)
    with arena(options) as place:
        sides: list[list[Contestant]] = [[place.operator], [place.lifted, place.default]]
        for side in sides[: 1 if options.operator_only else 2]:
            one, many = (
                Fleet(place.namespace, side[0].kind, "one", replicas),
                Fleet(place.namespace, side[0].kind, "many", 5),
            )
            with side[0].running("restart-set-up"):
                one.grow(1)
                if options.wants("restart-many", "writes", "settled"):
                    many.grow(clusters)
            for contestant in side:
                for key, figure in _run(options, place, contestant, one, many):
                    progress(f"{contestant.who}: {key} {figure:.2f}")
                    results[key][contestant.who] = figure
    if options.wants("restart-one"):
        yield against_default(f"restart 1 cluster of {replicas}", results["one"], "{:.1f} s", 1)
    if options.wants("restart-many"):
        yield against_default(f"restart {clusters} clusters of 5", results["many"], "{:.1f} s", 0.25)
    if options.wants("writes"):
        yield against_default("writes per restarted pod, Events included", results["writes"], "{:.2f}", 1)
        yield Row("dry runs per restarted pod", shown(results["dry runs"], "{:.2f}"))
    if options.wants("settled"):
        work = f"writes on a restart of the controller, and in {_SETTLED_SECONDS} s settled"
        met = results["settled"][Who.OPERATOR] == 0
        yield Row(work, shown(results["settled"], "{:.0f}"), "0, the Lease aside", verdict(met))


def _run(
    options: Options, place: Arena, contestant: Contestant, one: Fleet, many: Fleet
) -> Iterator[tuple[str, float]]:
    if options.wants("restart-one"):
        with contestant.running("restart-one") as pid:
            times = []
            for _ in range(_REPEATS):
                # This also lets the default rate limit save up its burst again.
                wait_until_idle(pid)
                times.append(one.restart())
            yield "one", statistics.median(times)
    if options.wants("restart-many", "writes"):
        with contestant.running("restart-many") as pid:
            wait_until_idle(pid)
            mark = place.lab.audit.mark()
            yield "many", many.restart()
            real, dry_runs = _writes(place, contestant, mark)
            yield "writes", real / many.pods
            yield "dry runs", dry_runs / many.pods
    if options.wants("settled"):
        mark = place.lab.audit.mark()
        with contestant.running("settled") as pid:
            wait_until_idle(pid)
            time.sleep(_SETTLED_SECONDS)
            yield "settled", _writes(place, contestant, mark)[0]


def _writes(place: Arena, contestant: Contestant, mark: int) -> tuple[int, int]:
    """Real ones, refused or not, and dry runs. It waits for the last, since Events may lag."""
    counted = None
    while True:
        # The namespace leaves out the access reviews, which store nothing.
        found = place.lab.audit.writes(user=contestant.user, namespace=place.namespace.name, since=mark)
        dry_runs = [request.dry_run for request in found if request.resource != "leases"]
        if len(dry_runs) == counted:
            return dry_runs.count(False), dry_runs.count(True)
        counted = len(dry_runs)
        time.sleep(1.5)
