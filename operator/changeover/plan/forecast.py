"""What the operator would do about a cluster, group by group, if every turn before succeeded.

It calls the operator's own checks, on snapshots of how the groups will stand by then.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from changeover.api.reasons import STALLING, Reason
from changeover.api.spec import BY_CHOWN, BY_REPLICATION, NO_DATA_STEP, Strategy
from changeover.api.status import DataStatus
from changeover.api.template import changed_paths
from changeover.plan.shared_claims import Outage, outages
from changeover.reconcile.checks import gate, image_check, lost_nodes, preflight, waits
from changeover.reconcile.checks.names_in_use import names_are_free
from changeover.reconcile.checks.needs import Need, destination_of, outdated_groups
from changeover.reconcile.checks.shared_claims import would_be_locked_out
from changeover.reconcile.identity.drift import Change
from changeover.reconcile.model import ProcessGroup, Snapshot, Turn, Wait
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.questions import Question
from changeover.reconcile.status.conditions import summary_of
from changeover.reconcile.steps.check_cluster import check_cluster
from changeover.reconcile.steps.check_guard import check_guard
from changeover.reconcile.steps.create_pods import revision_to_start_on
from changeover.reconcile.steps.scale_down import is_leaving
from changeover.reconcile.strategies import strategy_of
from changeover.reconcile.turn import order
from changeover.reconcile.turn.begin import plan_rejoin, plan_turn
from changeover.reconcile.turn.estimate import data_of
from changeover.reconcile.turn.repair import repair_needed
from changeover.reconcile.turn.warnings import warnings_of

_MET_ONLY_BY_THE_OPERATOR = (
    Reason.HOOK_FAILED,
    Reason.IMAGE_UNUSABLE,
    Reason.OWNER_UNKNOWN,
    Reason.EXEC_FORBIDDEN,
    Reason.REQUEST_REFUSED,
    Reason.POD_STUCK_TERMINATING,
)


@dataclass(frozen=True, slots=True)
class Step:
    group: str
    action: Literal["Create", "Remove", "Restart", "Replace"]
    reason: Reason | None = None
    strategy: Strategy | None = None
    changes_no_file: bool = False
    runs_helpers: bool = False
    changes: tuple[Change, ...] = ()
    paths: tuple[str, ...] = ()
    successor: str | None = None
    in_progress: bool = False
    hold: Wait | None = None
    """What the spec holds it back by, on purpose."""
    blocker: Wait | None = None
    warnings: tuple[str, ...] = ()
    """Consequences that block nothing."""
    has_claims: bool = False
    data: DataStatus | None = None
    workload: str | None = None
    """Such as StatefulSet/db, in a cluster with workloadRefs."""
    stopped_for: tuple[str, ...] = ()
    """The shared claims for which it goes down together with the others that mount them."""


@dataclass(frozen=True, slots=True)
class Forecast:
    steps: tuple[Step, ...] = ()
    obstacles: tuple[Wait, ...] = ()
    """What blocks the whole cluster."""
    outages: tuple[Outage, ...] = ()

    @property
    def blockers(self) -> tuple[Wait, ...]:
        return (*self.obstacles, *(step.blocker for step in self.steps if step.blocker))

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(warning for step in self.steps for warning in step.warnings))

    @property
    def questions(self) -> tuple[Question, ...]:
        """The forecast holds only once there are none."""
        return tuple(dict.fromkeys(question for wait in self.blockers for question in wait.asks))


@dataclass(frozen=True)
class _Later(Snapshot):
    assumed: Mapping[int, ProcessGroup | None] = field(default_factory=dict)
    """By ordinal, the groups that will have changed by then. None is one that will be gone."""

    @cached_property
    def groups(self) -> tuple[ProcessGroup, ...]:
        groups = {group.ordinal: group for group in self.workload.groups(self)} | dict(self.assumed)
        return tuple(group for _, group in sorted(groups.items()) if group)

    def assuming(self, groups: Mapping[int, ProcessGroup | None]) -> "_Later":
        return replace(self, assumed={**self.assumed, **groups})


def forecast(snapshot: Snapshot) -> Forecast:
    """Workload by workload. The snapshot's orphans must have been adopted, and its revisions saved."""
    steps: list[Step] = []
    obstacles: list[Wait] = []
    for each in snapshot.all_workloads:
        own = _of_workload(replace(each, sources=()))
        steps += [replace(step, workload=each.workload_id) for step in own.steps]
        obstacles += own.obstacles
    stops = tuple(outages(snapshot))
    for outage in stops:
        steps = _stopped_together(steps, outage)
        obstacles += outage.obstacles
    if first := next((step for step in steps if step.action in ("Restart", "Replace")), None):
        # A member that is down, and that no step brings back, holds up the other workloads too.
        planned = {step.group for step in steps}
        others = (each for each in snapshot.all_workloads if each.workload_id != first.workload)
        down = (g for each in others for g in each.members if not g.available and g.id not in planned)
        obstacles += [
            Wait(Reason.OTHER_GROUP_UNAVAILABLE, f"{g.id} is not available", first.group) for g in down
        ]
    return Forecast(tuple(steps), tuple(dict.fromkeys(obstacles)), stops)


def _stopped_together(steps: list[Step], outage: Outage) -> list[Step]:
    """They take the place of the first among them. Those that would otherwise stay up get a step too."""
    own = {(step.workload, step.group): step for step in steps if step.action in ("Restart", "Replace")}
    together = []
    for each, group in outage.members:
        step = own.get((each.workload_id, group.id)) or Step(group.id, "Replace", Reason.SHARED_CLAIM)
        is_in_turn = step.blocker and step.blocker.reason is Reason.OTHER_GROUP_UNAVAILABLE
        together.append(
            replace(
                step,
                workload=each.workload_id,
                strategy=step.strategy if group.claims and step.strategy else BY_CHOWN,
                changes_no_file=False,
                runs_helpers=True,
                blocker=None if is_in_turn else step.blocker,
                stopped_for=outage.claims,
            )
        )
    stopped = {(step.workload, step.group) for step in together}
    rest = [step for step in steps if (step.workload, step.group) not in stopped]
    at = next((number for number, step in enumerate(steps) if step not in rest), len(rest))
    return [*rest[:at], *together, *rest[at:]]


def _of_workload(snapshot: Snapshot) -> Forecast:
    outcomes = (*check_cluster(snapshot), *check_guard(snapshot))
    obstacles = [wait for wait in outcomes if isinstance(wait, Wait)]
    if not snapshot.usable:
        return Forecast((), tuple(obstacles))
    obstacles += waits.failed_groups(snapshot)
    steps: list[Step] = []
    later = _Later(**{name: getattr(snapshot, name) for name in Snapshot.__dataclass_fields__})
    failed = _failed(snapshot)
    for group in reversed(snapshot.groups):
        if group.id not in failed and not group.in_progress:
            continue
        steps.append(failed.get(group.id) or _begun(snapshot, group))
        later = _after(later, group, steps[-1])

    new = [g for g in later.members if not g.pod and not g.available and (not g.record or g.record.departed)]
    steps += [_creation(later, group) for group in new]
    leaving = [group for group in reversed(later.surplus) if is_leaving(group)]
    steps += [Step(group.id, "Remove", Reason.SCALED_DOWN) for group in leaving]
    later = later.assuming({group.ordinal: replace(group, available=True) for group in new})
    later = later.assuming({group.ordinal: replace(group, pod=None) for group in leaving})

    # A group that is created on the newest revision needs no restart after that.
    updated = {g.id for g in new if revision_to_start_on(snapshot, g) is snapshot.update_revision}
    updated.update(failed)
    needs = {name: need for name, need in outdated_groups(snapshot).items() if name not in updated}
    result = Forecast((*steps, *_turns(later, needs)), tuple(obstacles))
    is_current = snapshot.status_is_current
    return _with_blockers(result, reported_blockers(snapshot)) if is_current else result


def reported_blockers(snapshot: Snapshot) -> list[Wait]:
    """What the status says holds a group, and a dry run cannot find. It may be of an earlier spec."""
    return [
        Wait(Reason(wait.reason), summary_of(wait), group.id)
        for group in snapshot.reported.values()
        if (wait := group.waiting_for) and (wait.blocked or wait.reason in _MET_ONLY_BY_THE_OPERATOR)
        # The forecast has just asked the budget itself, unless the turn has begun.
        if wait.reason != Reason.DISRUPTION_BUDGET or group.state == "InFlight"
    ]


def _with_blockers(result: Forecast, reported: list[Wait]) -> Forecast:
    """A group that the forecast has found blocked keeps that cause."""
    known = {wait.group for wait in result.obstacles} | {step.group for step in result.steps if step.blocker}
    added = {wait.group: wait for wait in reported if wait.group not in known}
    steps = tuple(replace(step, blocker=added.pop(step.group, step.blocker)) for step in result.steps)
    return Forecast(steps, (*result.obstacles, *added.values()))


def _turns(later: _Later, needs: Mapping[str, Need]) -> Iterator[Step]:
    holds = {g.id: gate.hold_on(later, g, needs[g.id]) for g in later.members if g.id in needs}
    below = [name for name in needs if (hold := holds[name]) and hold.reason is Reason.PARTITIONED]
    waiting = set(needs) - set(below)
    for group in reversed(later.members):
        if group.id in waiting and not later.workload.takes_turn(later, group):
            # A Deployment's own strategy rolls it out: with no hook, no eviction and no data step.
            step, target = _step(later, group, needs[group.id]), later.update_revision
            refused = image_check.spec_is_refused(later, group)
            blocker = refused or would_be_locked_out(later, group, target, later.identity(target))
            yield replace(
                step, strategy=step.strategy and NO_DATA_STEP, hold=holds[group.id], blocker=blocker
            )
            waiting.remove(group.id)
    while outdated := [group for group in reversed(later.members) if group.id in waiting]:
        outdated.sort(key=lambda group: not group.request)
        group, wait = (outdated[0], None) if later.on_delete else _next(later, outdated)
        step = _planned(later, group, needs[group.id], destination_of(later, group))
        # Both may have questions. Whose turn it is comes first, since its checks depend on it.
        blocker = wait if wait and wait.asks else step.blocker or wait
        yield replace(step, hold=holds[group.id], blocker=blocker)
        waiting.remove(group.id)
        later = _after(later, group, step)
    for group in reversed(later.members):
        if group.id in below:
            yield replace(_step(later, group, needs[group.id]), hold=holds[group.id])


def _next(snapshot: Snapshot, outdated: list[ProcessGroup]) -> tuple[ProcessGroup, Wait | None]:
    chosen = order.next_turn(snapshot, outdated)
    if not isinstance(chosen, Wait):
        return chosen, None
    group = next(group for group in outdated if group.id == chosen.group)
    # A group that is yet to be created has no pod for a hook, and does not lead.
    return group, None if group.available and not group.pod else chosen


def _failed(snapshot: Snapshot) -> dict[str, Step]:
    """The member whose node the operator has found to be gone, whether or not its time is up."""
    if not (found := lost_nodes.failed_member(snapshot)):
        return {}
    group, _ = found
    step = Step(group.id, "Replace", Reason.MEMBER_FAILED, BY_REPLICATION, has_claims=True)
    stop, turn = gate.give_up_on(snapshot, group), plan_rejoin(snapshot, group, "")
    wait = stop if isinstance(stop, Wait) else None
    hold = wait if wait and wait.reason in (Reason.PAUSED, Reason.REPLACEMENT_DISABLED) else None
    blocker = turn if isinstance(turn, Wait) else None if hold else wait
    return {group.id: replace(step, hold=hold, blocker=blocker)}


def _begun(snapshot: Snapshot, group: ProcessGroup) -> Step:
    assert group.turn
    target, need = repair_needed(snapshot, group, group.turn) or (None, None)
    if target and need:
        return replace(_planned(snapshot, group, need, target), in_progress=True)
    step = _of_turn(snapshot, group, group.turn)
    stall = snapshot.cluster.status.condition("Stalled")
    if stall and stall.reason == Reason.PROGRESS_DEADLINE_EXCEEDED and snapshot.goal.covers(group.turn.goal):
        step = replace(step, blocker=Wait(Reason.PROGRESS_DEADLINE_EXCEEDED, stall.message))
    return replace(step, in_progress=True)


def _planned(snapshot: Snapshot, group: ProcessGroup, need: Need, target: Revision) -> Step:
    turn = image_check.spec_is_refused(snapshot, group) or plan_turn(snapshot, group, need, target)
    if isinstance(turn, Wait):
        may_be_found = turn.reason is Reason.OWNER_UNKNOWN and image_check.will_find_user(snapshot, group)
        return replace(_step(snapshot, group, need), blocker=None if may_be_found else turn)
    step = _of_turn(snapshot, group, turn)
    wait = strategy_of(turn).prepare(snapshot, group, turn)
    if isinstance(wait, Wait) and (wait.asks or wait.reason in STALLING):
        return replace(step, blocker=wait)
    # Today's budget says nothing about a group whose turn comes after the others have recovered, nor about
    # one that leaves only once its successor has joined.
    is_whole = all(member.pod and member.pod.ready and not member.pod.deleted for member in snapshot.members)
    if group.pod and is_whole and not snapshot.on_delete:
        wait = gate.budget_allows(snapshot, group, group.pod)
        if wait and not (step.successor and wait.reason is Reason.DISRUPTION_BUDGET):
            return replace(step, blocker=wait)
    return step


def _of_turn(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Step:
    step, strategy = _step(snapshot, group, Need(turn.reason, turn.changes, turn.moves)), strategy_of(turn)
    if step.action == "Restart":
        return step
    successor = strategy.successor(snapshot, turn)
    return replace(
        step,
        strategy=turn.strategy,
        changes_no_file=turn.method is NO_DATA_STEP and turn.strategy is not NO_DATA_STEP,
        runs_helpers=strategy.runs_helpers,
        successor=None if successor is None else f"{snapshot.cluster.name}-{successor}",
        warnings=tuple(warnings_of(snapshot, group, turn).values()),
    )


def _creation(snapshot: Snapshot, group: ProcessGroup) -> Step:
    found = names_are_free(snapshot, group) or preflight.admitted_identity(
        snapshot, group, snapshot.update_revision
    )
    return Step(group.id, "Create", blocker=found if isinstance(found, Wait) else None)


def _step(snapshot: Snapshot, group: ProcessGroup, need: Need) -> Step:
    if need.is_replacement:
        step = Step(group.id, "Replace", need.reason, snapshot.strategy, changes=need.changes)
        return replace(step, has_claims=bool(group.claims), data=data_of(snapshot, group, need))
    old = snapshot.revision_of(group)
    paths = changed_paths(old.template, snapshot.update_revision.template) if old else ()
    return Step(group.id, "Restart", need.reason, paths=paths)


def _after(later: _Later, group: ProcessGroup, step: Step) -> _Later:
    well = replace(group, turn=None, available=True)
    if step.successor:
        ordinal = int(step.successor.rpartition("-")[2])
        # It keeps the old pod as a stand-in, so that a hook that runs in a peer still has somewhere to run.
        return later.assuming(
            {group.ordinal: None, ordinal: replace(well, id=step.successor, ordinal=ordinal)}
        )
    return later if well == group else later.assuming({group.ordinal: well})
