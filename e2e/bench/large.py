"""Ten thousand pods: memory, the first decision, pods that are not ours, and growth with the clusters."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from e2e.bench.contestants import SIDES, Arena, Contestant, arena, wanted_sides
from e2e.bench.fleet import Fleet, fleet_in, progress
from e2e.bench.growth import Cost, growth_rows, restart_cost
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, against, shown, verdict
from e2e.bench.usage import cpu_seconds, peak_mib, wait_until_idle

ROWS = ("memory", "first-decision", "foreign", "growth-clusters")
_REPLICAS = 10
_REPEATS = 3
_NOISE = 1.1


@dataclass(frozen=True)
class _Start:
    seconds: float
    listed_seconds: float
    mib: float


def measure(options: Options) -> Iterator[Row]:
    count = options.scaled(1000, at_least=10)
    starts: dict[Who, _Start] = {}
    starters = set(Who) - {Who.FLOOR} if options.wants("memory", "first-decision") else set()
    extras = {Who.OPERATOR: options.wants("growth-clusters"), Who.LIFTED: options.wants("foreign")}
    for side in (side for side in SIDES if side in wanted_sides(options, starters) or extras.get(side)):
        with arena(options, side, starters) as place:
            fleet, costs = fleet_in(place, "large", _REPLICAS), dict[int, Cost]()
            grows, has_own = (side is each and extras[each] for each in (Who.OPERATOR, Who.LIFTED))
            # The StatefulSets' pods are also the ones that are not ours.
            own = Fleet(place, "StatefulCluster", "own", options.scaled(20))
            alone = _own_work(place, own, "alone") if has_own else None
            for size in (count // 10, count) if grows else (count,):
                with place.builder.running(f"create-{size}") as pid:
                    fleet.grow(size)
                    fleet.prepare_to_lose_a_pod()
                    wait_until_idle(pid)
                if size == count:
                    starts |= {each.who: _median_start(each, fleet) for each in place.contestants}
                if grows:
                    costs[size] = restart_cost(place.operator, fleet, 1, f"growth-clusters-{size}")
            if costs:
                yield from growth_rows(
                    f"clusters of {_REPLICAS}, one pod of each restarted", {side: costs}, 1.2
                )
            if alone:
                yield _foreign_row(fleet.pods, alone, _own_work(place, own, "beside"))
    if options.wants("memory"):
        peaks = {who: start.mib for who, start in starts.items()}
        yield against(
            Who.DEFAULT, f"peak memory, {count:,} clusters of {_REPLICAS}", peaks, "{:.0f} MiB", 0.3
        )
    if options.wants("first-decision"):
        work, times = f"{count * _REPLICAS:,} pods", {who: start.seconds for who, start in starts.items()}
        yield against(Who.DEFAULT, f"from start to the first decision, {work}", times, "{:.1f} s", 2)
        times = {who: start.listed_seconds for who, start in starts.items()}
        yield Row(f"from start until everything is listed, {work}", shown(times, "{:.1f} s"))


def _median_start(contestant: Contestant, fleet: Fleet) -> _Start:
    starts = [astuple(_start(contestant, fleet)) for _ in range(_REPEATS)]
    return _Start(*map(statistics.median, zip(*starts, strict=True)))


def _start(contestant: Contestant, fleet: Fleet) -> _Start:
    """A new process finds everything settled but for one lost pod."""
    moment_of_return = fleet.lose_a_pod()
    began = time.monotonic()
    with contestant.running("memory") as pid:
        listed, returned = time.monotonic(), moment_of_return()
        wait_until_idle(pid)
        start = _Start(returned - began, listed - began, peak_mib(pid))
    progress(f"{contestant.who}: {start}")
    return start


def _own_work(place: Arena, own: Fleet, label: str) -> tuple[float, float, float]:
    """CPU seconds and peak MiB for a start and one cluster's restart, and how long that restart took."""
    if not own.names:
        with place.operator.running("foreign-set-up"):
            own.grow(1)
    with place.operator.running(f"foreign-{label}") as pid:
        wait_until_idle(pid)
        seconds = own.restart()
        return cpu_seconds(pid), peak_mib(pid), seconds


def _foreign_row(pods: int, alone: tuple[float, ...], beside: tuple[float, ...]) -> Row:
    patterns = ("{:.1f} → {:.1f} CPU s", "{:.0f} → {:.0f} MiB", "a restart {:.1f} → {:.1f} s")
    figure = ", ".join(map(str.format, patterns, alone, beside))
    worst = max(after / before for before, after in zip(alone, beside, strict=True))
    return Row(
        f"{pods:,} pods that are not ours, in our namespace",
        {Who.OPERATOR: figure},
        f"no measurable cost (within {_NOISE:g}x)",
        verdict(worst <= _NOISE, f"at worst {worst:.2f}x"),
    )
