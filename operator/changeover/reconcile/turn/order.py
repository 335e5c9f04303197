"""Chooses the next group: one that is down already, else the highest ordinal, and the leader last."""

from collections.abc import Sequence

from changeover.api.reasons import Reason
from changeover.api.status import Phase
from changeover.reconcile.checks import gate, hooks, scheduling, waits
from changeover.reconcile.checks.outages import is_already_down
from changeover.reconcile.model import Kind, ProcessGroup, Snapshot, Wait
from changeover.reconcile.turn.phases import phase_of


def next_turn(snapshot: Snapshot, outdated: Sequence[ProcessGroup]) -> ProcessGroup | Wait:
    """`outdated` are the groups that may go, those that were requested and then the highest ordinal first."""
    if lost := next((group for group in outdated if is_already_down(snapshot, group)), None):
        return wait_for_other_turns(snapshot, lost) or lost
    first = outdated[0]
    if snapshot.in_progress:
        return waits.for_turn_of(snapshot.in_progress[0], first)
    if wait := scheduling.wait_for_other_workloads(snapshot, first):
        return wait
    if wait := gate.others_are_available(snapshot, first):
        return wait
    if not first.available:
        # It is down and it is next, so it need not wait out the deadline. A lost pod comes back first.
        stays_down = (
            not first.pod.deleted if first.pod else ("create", Kind.POD, first.id) in snapshot.refusals
        )
        return first if stays_down else waits.for_availability(snapshot, first)
    if leaving := next((group for group in snapshot.surplus if group.pod), None):
        return Wait(Reason.WAITING_FOR_TURN, f"{leaving.id} is being scaled down", first.id)
    for group in outdated if len(outdated) > 1 and not first.request else ():
        leads = hooks.is_leader(snapshot, group)
        if isinstance(leads, Wait):
            return leads
        if not leads:
            return group
    return first


def wait_for_other_turns(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """A group that is down may follow one that runs, but never one that fails to start."""
    for other in snapshot.in_progress:
        has_this_goal = other.turn and other.turn.goal.digest == snapshot.goal.digest
        # One that was sent to an earlier goal is waiting for its own repair, and is no verdict on this goal.
        awaits_repair = group.in_progress and other.has_new_pod and not has_this_goal
        if other is group or awaits_repair or _needs_the_others(snapshot, other):
            continue
        # Running steadily is enough, since quorum software cannot be Ready alone.
        pod = other.pod if has_this_goal and other.has_new_pod else None
        moment = pod.steady_at if pod and not pod.deleted else None
        if moment is None or snapshot.now < moment:
            return waits.for_turn_of(other, group, moment)
    return None


def _needs_the_others(snapshot: Snapshot, group: ProcessGroup) -> bool:
    """A migration or a rejoin waits for the other members, so it must not hold up their repair."""
    if (successor := snapshot.successor_of(group)) is None:
        return bool(group.turn and group.turn.rejoin)
    return successor.available or phase_of(group) is not Phase.JOINING
