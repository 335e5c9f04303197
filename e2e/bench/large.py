"""Ten thousand pods: memory, the first decision, pods that are not ours, and growth with the clusters."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from e2e.bench.contestants import Arena, Contestant, arena
from e2e.bench.fleet import Fleet, progress
from e2e.bench.growth import Cost, growth_rows, restart_cost
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, against_default, shown, verdict
from e2e.bench.usage import cpu_seconds, peak_mib, wait_until_idle

ROWS = ("memory", "first-decision", "foreign", "growth-clusters")
_REPLICAS = 10
_NOISE = 1.1


@dataclass(frozen=True)
class _Start:
    seconds: float
    mib: float


def measure(options: Options) -> Iterator[Row]:
    count = options.scaled(1000, at_least=10)
    starts: dict[Who, _Start] = {}
    wants_starts = options.wants("memory", "first-decision")
    if wants_starts or options.wants("growth-clusters"):
        with arena(options) as place:
            fleet, costs = Fleet(place.namespace, place.operator.kind, "large", _REPLICAS), dict[int, Cost]()
            for size in (count // 10, count) if options.wants("growth-clusters") else (count,):
                with place.operator.running(f"create-{size}") as pid:
                    fleet.grow(size)
                    wait_until_idle(pid)
                if wants_starts and size == count:
                    starts[Who.OPERATOR] = _start(place.operator, fleet)
                if options.wants("growth-clusters"):
                    costs[size] = restart_cost(place.operator, fleet, 1, f"growth-clusters-{size}")
            if costs:
                yield from growth_rows(
                    f"clusters of {_REPLICAS}, one pod of each restarted", {Who.OPERATOR: costs}
                )
    rivals = wants_starts and not options.operator_only
    if rivals or options.wants("foreign"):
        # The StatefulSets' pods are also the ones that are not ours.
        with arena(options) as place:
            own = Fleet(place.namespace, place.operator.kind, "own", options.scaled(20))
            alone = _own_work(place, own, "alone") if options.wants("foreign") else None
            fleet = Fleet(place.namespace, place.lifted.kind, "large", _REPLICAS)
            with place.lifted.running("create"):
                fleet.grow(count)
            for rival in (place.lifted, place.default) if rivals else ():
                starts[rival.who] = _start(rival, fleet)
            if alone:
                yield _foreign_row(fleet.pods, alone, _own_work(place, own, "beside"))
    if options.wants("memory"):
        peaks = {who: start.mib for who, start in starts.items()}
        yield against_default(f"peak memory, {count:,} clusters of {_REPLICAS}", peaks, "{:.0f} MiB", 0.35)
    if options.wants("first-decision"):
        times = {who: start.seconds for who, start in starts.items()}
        yield Row(f"from start to the first decision, {count * _REPLICAS:,} pods", shown(times, "{:.1f} s"))


def _start(contestant: Contestant, fleet: Fleet) -> _Start:
    """A new process finds everything settled but for one lost pod."""
    wait_for_its_return = fleet.lose_a_pod()
    began = time.monotonic()
    with contestant.running("memory") as pid:
        wait_for_its_return()
        seconds = time.monotonic() - began
        wait_until_idle(pid)
        start = _Start(seconds, peak_mib(pid))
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
