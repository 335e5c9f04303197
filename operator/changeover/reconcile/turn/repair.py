"""Puts a new turn in the place of one that has begun, after the spec was fixed or reverted."""

from dataclasses import replace

from changeover.api.reasons import Reason
from changeover.api.spec import NO_DATA_STEP
from changeover.reconcile.checks import gate, stop_all, waits
from changeover.reconcile.checks.needs import Need, failure_of, need_to_reach
from changeover.reconcile.checks.outages import is_already_down
from changeover.reconcile.manifests.claims import save_turn
from changeover.reconcile.model import Outcome, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.reports import turn_ends
from changeover.reconcile.strategies import chosen_strategy
from changeover.reconcile.turn.begin import begin_turn, plan_turn
from changeover.reconcile.turn.order import wait_for_other_turns


def repair_needed(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> tuple[Revision, Need | None] | None:
    """Where the group should go instead, and what that takes. None if its turn is still the right one."""
    if turn.targets:
        # The turns of shared claims are planned anew together, in `stop_all/`.
        return None
    if turn.rejoin:
        # No other turn could do anything with claims that are out of reach.
        return None
    target = stop_all.target_of(snapshot) or _target(snapshot, group, turn)
    # A turn with a successor leaves the group's own pod and claims as they were, and is withdrawn instead.
    if not snapshot.usable or turn.successor is not None or not _is_outdated(snapshot, group, turn, target):
        return None
    # A claim change that the strategy cannot make is left for a later turn.
    return target, need_to_reach(
        snapshot, group, target, with_claims=chosen_strategy(snapshot).makes_new_claims
    )


def repair(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
    if not (needed := repair_needed(snapshot, group, turn)):
        return None
    if failure := failure_of(snapshot, group):
        return waits.after_failure(snapshot, group, failure)
    target, need = needed
    changes = need.changes if need else ()
    hold = gate.hold_on_repair(snapshot, group, turn, snapshot.identity(target), changes)
    if hold and not stop_all.stopped_for(snapshot):
        return hold
    new = plan_turn(snapshot, group, need or Need(Reason.TEMPLATE_CHANGED), target)
    if isinstance(new, Wait):
        return new
    is_there = need is None or (not group.pod and new.target == turn.target)
    if not stop_all.stopped_for(snapshot) and stop_all.may_start(snapshot, group, target):
        # Until its shared claims are handed over, it can start only where it was going.
        is_there = False
    if is_there and new.method is NO_DATA_STEP and not group.half_prepared:
        # Nothing more has to go down or be prepared: the same turn ends at the new target.
        gives_up = new.target != turn.target and not turn.returning
        reports = [turn_ends(snapshot, group, turn, "Superseded")] if gives_up else []
        same = replace(new, id=turn.id, started=turn.started, reason=turn.reason, changes=turn.changes)
        same = replace(same, returning=gives_up or turn.returning)
        return act(group.id, save_turn(snapshot, group, same), *reports)
    return (wait_for_other_turns(snapshot, group) if group.pod else None) or begin_turn(snapshot, group, new)


def _target(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Revision:
    """A group that the partition has overtaken goes back to where it came from, not on to a new revision."""
    if (
        group.position is not None
        and group.position < snapshot.partition
        and turn.target != snapshot.update_revision.name
    ):
        return snapshot.revisions.get(turn.origin or "", snapshot.update_revision)
    return snapshot.update_revision


def _is_outdated(snapshot: Snapshot, group: ProcessGroup, turn: Turn, target: Revision) -> bool:
    present = snapshot.revisions.get(turn.target)
    if present is None or not snapshot.goal.covers(turn.goal) or group.request not in (None, turn.request_id):
        return True
    # The partition that sent it back has been lowered. One that is going back anyway may finish first.
    return present.hash != target.hash and (not turn.returning or is_already_down(snapshot, group))
