"""Whether time and memory grow faster than the work does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from e2e.bench.contestants import Contestant, arena, wanted_sides
from e2e.bench.fleet import Fleet, fleet_in, progress
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, verdicts
from e2e.bench.usage import peak_mib, wait_until_idle

ROWS = ("growth-replicas",)
_COMPARED = (Who.OPERATOR, Who.ENROLLED, Who.FLOOR, Who.LIFTED)


@dataclass(frozen=True)
class Cost:
    seconds_per_pod: float
    mib: float


def measure(options: Options) -> Iterator[Row]:
    small = options.scaled(100)
    costs: dict[Who, dict[int, Cost]] = defaultdict(dict)
    # A sample of the turns: all of the large cluster's would take minutes.
    members = min(small, 50)
    for side in wanted_sides(options, _COMPARED):
        with arena(options, side, _COMPARED) as place:
            for size in (small, small * 10):
                # The small cluster is still there for the large one's run, which errs against the controller.
                fleet = fleet_in(place, f"of{size}", size)
                with place.builder.running(f"create-replicas-{size}") as pid:
                    fleet.grow(1)
                    wait_until_idle(pid)
                for each in place.contestants:
                    costs[each.who][size] = restart_cost(each, fleet, members, f"growth-replicas-{size}")
    yield from growth_rows(f"replicas in one cluster, {members} restarted", costs, 1.8)


def restart_cost(contestant: Contestant, fleet: Fleet, members: int, label: str) -> Cost:
    with contestant.running(label) as pid:
        wait_until_idle(pid)
        cost = Cost(fleet.restart(members) / (members * len(fleet.names)), peak_mib(pid))
    progress(f"{contestant.who}, {label}: {cost}")
    return cost


def growth_rows(what: str, costs: Mapping[Who, Mapping[int, Cost]], most: float) -> Iterator[Row]:
    """The whole grows linearly if the time for each pod stays the same."""
    few, many = sorted(next(iter(costs.values())))
    sizes, pairs = f"{few:,} → {many:,} {what}", {who: (c[few], c[many]) for who, c in costs.items()}
    yield Row(
        f"time per restarted pod, {sizes}",
        {
            who: f"{small.seconds_per_pod * 1000:.0f} → {large.seconds_per_pod * 1000:.0f} ms"
            for who, (small, large) in pairs.items()
        },
        f"at most {most:g}x",
        verdicts({who: b.seconds_per_pod / a.seconds_per_pod for who, (a, b) in pairs.items()}, most),
    )
    pairs.pop(Who.FLOOR, None)
    yield Row(
        f"peak memory, {sizes}",
        {who: f"{small.mib:.0f} → {large.mib:.0f} MiB" for who, (small, large) in pairs.items()},
        f"at most {many / few:.0f}x",
        verdicts({who: large.mib / small.mib for who, (small, large) in pairs.items()}, many / few),
    )
