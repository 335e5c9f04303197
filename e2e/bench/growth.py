"""Whether time and memory grow faster than the work does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from e2e.bench.contestants import Contestant, arena
from e2e.bench.fleet import Fleet, progress
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, verdict
from e2e.bench.usage import peak_mib, wait_until_idle

ROWS = ("growth-replicas",)
_NOISE = 1.2


@dataclass(frozen=True)
class Cost:
    seconds_per_pod: float
    mib: float


def measure(options: Options) -> Iterator[Row]:
    small = options.scaled(100)
    costs: dict[Who, dict[int, Cost]] = defaultdict(dict)
    # A sample of the turns: all of the large cluster's would take minutes.
    members = min(small, 50)
    for who in (Who.OPERATOR,) if options.operator_only else (Who.OPERATOR, Who.LIFTED):
        with arena(options) as place:
            contestant = place.operator if who is Who.OPERATOR else place.lifted
            for size in (small, small * 10):
                # The small cluster is still there for the large one's run, which errs against the controller.
                fleet = Fleet(place.namespace, contestant.kind, f"of{size}", size)
                with contestant.running(f"create-replicas-{size}") as pid:
                    fleet.grow(1)
                    wait_until_idle(pid)
                costs[who][size] = restart_cost(contestant, fleet, members, f"growth-replicas-{size}")
    yield from growth_rows(f"replicas in one cluster, {members} restarted", costs)


def restart_cost(contestant: Contestant, fleet: Fleet, members: int, label: str) -> Cost:
    with contestant.running(label) as pid:
        wait_until_idle(pid)
        cost = Cost(fleet.restart(members) / (members * len(fleet.names)), peak_mib(pid))
    progress(f"{label}: {cost}")
    return cost


def growth_rows(what: str, costs: Mapping[Who, Mapping[int, Cost]]) -> Iterator[Row]:
    """The whole grows linearly if the time for each pod stays the same."""
    (few, small), (many, large) = sorted(costs[Who.OPERATOR].items())
    sizes = f"{few:,} → {many:,} {what}"
    ratio = large.seconds_per_pod / small.seconds_per_pod
    yield Row(
        f"time per restarted pod, {sizes}",
        {
            who: f"{c[few].seconds_per_pod * 1000:.0f} → {c[many].seconds_per_pod * 1000:.0f} ms"
            for who, c in costs.items()
        },
        f"the same (within {_NOISE:g}x)",
        verdict(ratio <= _NOISE, f"{ratio:.2f}x"),
    )
    ratio = large.mib / small.mib
    yield Row(
        f"peak memory, {sizes}",
        {who: f"{c[few].mib:.0f} → {c[many].mib:.0f} MiB" for who, c in costs.items()},
        f"at most {many / few:.0f}x",
        verdict(ratio <= many / few, f"{ratio:.2f}x"),
    )
