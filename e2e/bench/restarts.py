"""Rolling restarts: how long they take, what they write, and that nothing is written afterwards."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from e2e.bench.contestants import Arena, Contestant, arena, wanted_sides
from e2e.bench.fleet import Fleet, fleet_in, progress
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, against, shown, verdict
from e2e.bench.usage import cpu_seconds, wait_until_idle

ROWS = ("restart-one", "restart-many", "writes", "settled")
_GOAL = 1.25
_REPEATS = 3
_SETTLED_SECONDS = 10
_SPENDERS = ("the API server and etcd", "the controller itself")
_Results = dict[str, dict[Who, float]]


def measure(options: Options) -> Iterator[Row]:
    results: _Results = defaultdict(dict)
    replicas, clusters = options.scaled(20), options.scaled(200)
    for side in wanted_sides(options):
        with arena(options, side) as place:
            one, many = fleet_in(place, "one", replicas), fleet_in(place, "many", 5)
            with place.builder.running("restart-set-up"):
                one.grow(1)
                if options.wants("restart-many", "writes", "settled"):
                    many.grow(clusters)
            for contestant in place.contestants:
                for key, figure in _run(options, place, contestant, one, many):
                    progress(f"{contestant.who}: {key} {figure:.2f}")
                    results[key][contestant.who] = figure
    if options.wants("restart-one"):
        yield against(Who.LIFTED, f"restart 1 cluster of {replicas}", results["one"], "{:.2f} s", _GOAL)
    if options.wants("restart-many"):
        yield against(Who.LIFTED, f"restart {clusters} clusters of 5", results["many"], "{:.1f} s", _GOAL)
        for whose in _SPENDERS:
            yield Row(f"CPU time of {whose} in that restart", shown(results[whose], "{:.1f} s"))
    if options.wants("writes"):
        yield against(
            Who.DEFAULT, "writes per restarted pod, Events included", results["writes"], "{:.2f}", 1
        )
        yield Row("dry runs per restarted pod", shown(results["dry runs"], "{:.2f}"))
    if options.wants("settled"):
        work = f"writes on a restart of the controller, and in {_SETTLED_SECONDS} s settled"
        met = not any(results["settled"].get(who) for who in (Who.OPERATOR, Who.ENROLLED))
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
            mark, before = place.lab.audit.mark(), _cpu_spent(place, pid)
            yield "many", many.restart()
            for whose, began, ended in zip(_SPENDERS, before, _cpu_spent(place, pid), strict=True):
                yield whose, ended - began
            real, dry_runs = _writes(place, contestant, mark)
            yield "writes", real / many.pods
            yield "dry runs", dry_runs / many.pods
    if options.wants("settled") and contestant.who is not Who.FLOOR:
        mark = place.lab.audit.mark()
        with contestant.running("settled") as pid:
            wait_until_idle(pid)
            time.sleep(_SETTLED_SECONDS)
            yield "settled", _writes(place, contestant, mark)[0]


def _cpu_spent(place: Arena, controller: int) -> tuple[float, float]:
    servers = map(place.lab.processes.pid, ("kube-apiserver", "etcd"))
    return sum(map(cpu_seconds, servers)), cpu_seconds(controller)


def _writes(place: Arena, contestant: Contestant, mark: int) -> tuple[int, int]:
    """Real ones, refused or not, and dry runs. It waits for the last, since Events may lag."""
    counted = None
    while True:
        found = place.lab.audit.writes(user=contestant.user, since=mark)
        # Access reviews have no namespace, and store nothing.
        dry_runs = [each.dry_run for each in found if each.namespace and each.resource != "leases"]
        if len(dry_runs) == counted:
            return dry_runs.count(False), dry_runs.count(True)
        counted = len(dry_runs)
        time.sleep(1.5)
