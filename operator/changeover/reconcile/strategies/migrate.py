"""Migrate: a successor with a new ordinal and empty claims joins, and only then does the old group leave."""

from dataclasses import replace
from itertools import count

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.api.status import Phase
from changeover.api.template import digest
from changeover.reconcile.checks import gate, hooks, preflight, waits
from changeover.reconcile.checks.answers import wait_for
from changeover.reconcile.checks.names_in_use import names_are_free
from changeover.reconcile.checks.needs import still_suits
from changeover.reconcile.checks.outages import is_already_down
from changeover.reconcile.identity.drift import changes_between
from changeover.reconcile.manifests.claims import (
    claim_name,
    missing_claims,
    retire,
    save_turn,
    set_in_records,
    update_records,
)
from changeover.reconcile.model import Kind, Outcome, Pod, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Patch, Report, Write
from changeover.reconcile.model.questions import Lookup
from changeover.reconcile.model.reports import REMOVE, turn_begins, turn_ends
from changeover.reconcile.model.survey import Survey
from changeover.reconcile.strategies.protocol import DataStrategy

_WARNING = "Migrate renumbers the groups, so `changeover release` cannot go back to a StatefulSet afterwards."


class Migrate(DataStrategy):
    makes_new_claims = True

    def check(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Turn | Wait:
        if wait := _requirements(snapshot, group):
            return wait
        if group.position is None:
            message = "it is being scaled away, so it gets no successor. Repair it with another strategy"
            return Wait(Reason.PREFLIGHT_FAILED, message, group.id)
        successor = replace(_next_member(snapshot), claims={}, is_successor=True)
        claims = missing_claims(snapshot, successor, turn.target, turn.requested, turn.admitted)
        # The pod outlives a turn that is withdrawn. Begun again after an edit, it must be reported again.
        turn = replace(turn, id=digest(turn.id, snapshot.cluster.generation))
        wait = preflight.extra_pod_admitted(snapshot, group, successor)
        return wait or preflight.claims_admitted(snapshot, group, claims) or turn

    def warning(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> str:
        return _WARNING

    def seconds_to_move(self, snapshot: Snapshot, survey: Survey) -> None:
        return None

    def successor(self, snapshot: Snapshot, turn: Turn) -> int:
        return _next_member(snapshot).ordinal if turn.successor is None else turn.successor

    def prepare(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
        successor = _next_member(snapshot)
        if successor.pod or successor.helper:
            return Wait(Reason.WAITING_FOR_TURN, f"{successor.id} is being scaled down", group.id)
        if successor.claims:
            # Claims that scaling down left hold stale data, and a successor must start empty.
            stale = (retire(claim, names.RETIRED_WITH_ORDINAL) for claim in successor.claims.values())
            return act(group.id, *stale, confirm=True)
        wanted = [
            Lookup(Kind.CLAIM, claim_name(name, successor, 0)) for name in snapshot.desired.claim_templates
        ]
        for question in (Lookup(Kind.POD, successor.id), *wanted):
            taken = (
                f"its successor needs the name {question.name}, which is taken. Remove that {question.kind}"
            )
            if wait := wait_for(snapshot, question, group.id, (Reason.NAME_CONFLICT, taken)):
                return wait
        return None

    def begin(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> tuple[Patch, list[Write]] | Wait:
        """No pod stops yet."""
        if wait := gate.may_begin(snapshot, group, turn):
            return wait
        if (
            group.available
            and not group.in_progress
            and (wait := hooks.healthy(snapshot, group, "before joining"))
        ):
            return wait
        if wait := gate.wait_in_queue(snapshot, group, turn):
            return wait
        turn = replace(turn, successor=self.successor(snapshot, turn), stage=Phase.JOINING, moves=())
        # Until the successor has claims, this may be the only lasting record of the ordinals that it skips.
        record = (
            holder.record.with_retired_ordinals(snapshot.retired) if (holder := group.turn_holder) else None
        )
        return save_turn(snapshot, group, turn, record), []

    def move_data(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
        successor = snapshot.successor_of(group)
        assert successor, "a turn of Migrate names one from its first write"
        if snapshot.problems:
            return waits.for_valid_spec(group)
        match turn.stage:
            case Phase.JOINING:
                outcome = _join(snapshot, group, turn, successor)
            case Phase.WITHDRAWING:
                outcome = _withdraw(snapshot, group, turn, successor)
            case Phase.LEAVING:
                outcome = _keep_up(snapshot, group, turn, successor) or _leave(
                    snapshot, group, turn, successor
                )
            case _:
                outcome = _keep_up(snapshot, group, turn, successor) or _retire(
                    snapshot, group, turn, successor
                )
        if isinstance(outcome, Wait) and outcome.group != group.id:
            return replace(outcome, group=group.id, message=f"for {outcome.group}, {outcome.message}")
        return outcome

    def withdraw_successor(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
        if turn.stage is not Phase.JOINING:
            return None
        return act(group.id, save_turn(snapshot, group, replace(turn, stage=Phase.WITHDRAWING)), confirm=True)


def _join(snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup) -> Outcome:
    # A successor that works outlasts an edit that leaves the data as it is, and is restarted later.
    is_wanted = snapshot.goal.digest == turn.goal.digest or (
        successor.available and still_suits(snapshot, turn, successor.claims.values())
    )
    if not is_wanted or turn.target not in snapshot.revisions:
        return act(group.id, save_turn(snapshot, group, replace(turn, stage=Phase.WITHDRAWING)))
    leaving = save_turn(snapshot, group, replace(turn, stage=Phase.LEAVING))
    return (
        waits.for_claims(successor)
        or _start_successor(snapshot, group, turn, successor)
        or _requirements(snapshot, group)
        or gate.may_make_way(snapshot, group, successor)
        or (gate.budget_allows(snapshot, group, group.pod) if group.pod and group.available else None)
        or hooks.has_joined(snapshot, successor)
        or (hooks.before_eviction(snapshot, group) if group.available else None)
        or act(group.id, *set_in_records(successor, served=True), leaving, confirm=True)
    )


def _keep_up(snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup) -> Outcome | None:
    """It is too late to withdraw the successor, so whatever has happened to it is put right first."""
    outcome = (
        waits.for_claims(successor)
        or _restart_on_fix(snapshot, group, turn, successor)
        or _start_successor(snapshot, group, turn, successor)
    )
    if outcome or all(claim.record.served for claim in successor.claims.values()):
        return outcome
    # It has lost a claim since it joined, and must get the data again.
    wait = gate.may_make_way(snapshot, group, successor) or hooks.has_joined(snapshot, successor)
    return wait or act(group.id, *set_in_records(successor, served=True))


def _leave(snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup) -> Outcome:
    # The hook may be tried for long, and each try may be the one that takes the member out.
    wait = gate.may_make_way(snapshot, group, successor) or hooks.leave(snapshot, group)
    return wait or act(group.id, save_turn(snapshot, group, replace(turn, stage=Phase.LEFT)))


def _retire(snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup) -> Outcome:
    if group.pod:
        return _remove_pod(snapshot, group, successor, group.pod)
    # Retired claims may be deleted at any time, so they must never be the only record.
    remembered = update_records(successor.claims.values(), lambda r: r.with_retired_ordinals([group.ordinal]))
    # Retiring the claim that keeps the turn ends the turn, so that one comes last.
    claims = sorted(group.claims.values(), key=lambda claim: claim is group.turn_holder)
    retired = [retire(claim, names.RETIRED_WITH_ORDINAL) for claim in claims]
    return act(group.id, *remembered, *retired, turn_ends(snapshot, group, turn, "Succeeded"))


def _remove_pod(snapshot: Snapshot, group: ProcessGroup, successor: ProcessGroup, pod: Pod) -> Outcome:
    if pod.deleted:
        return waits.for_termination(snapshot, group if pod is group.pod else successor, pod)
    removal = gate.remove_either(snapshot, group, successor, pod)
    return removal if isinstance(removal, Wait) else act(group.id, removal, confirm=True)


def _next_member(snapshot: Snapshot) -> ProcessGroup:
    """The ordinal that becomes a member when another is retired."""
    taken = snapshot.retired | {group.turn.successor for group in snapshot.in_progress if group.turn}
    last = snapshot.members[-1].ordinal if snapshot.members else -1
    ordinal = next(o for o in count(last + 1) if o not in taken)
    known = next((group for group in snapshot.groups if group.ordinal == ordinal), None)
    name = f"{snapshot.cluster.name}-{ordinal}"
    return known or ProcessGroup(name, ordinal, None, True, None, None, {}, (), (), None, None, False)


def _requirements(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    if not snapshot.hooks.healthy or not snapshot.hooks.leave:
        message = "Migrate needs spec.replacement.hooks.healthy and leave, to know when the data has moved"
        return Wait(Reason.PREFLIGHT_FAILED, message, group.id)
    if snapshot.partition:
        message = "Migrate gives groups new ordinals, so it cannot honour a partition. Remove the partition"
        return Wait(Reason.PREFLIGHT_FAILED, message, group.id)
    return None


def _start_successor(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup
) -> Outcome | None:
    if successor.pod:
        return None
    if wait := names_are_free(snapshot, successor):
        return wait
    # Its claims are made only after the join hook has passed, so they are the record that it has.
    if not successor.claims and (wait := hooks.join(snapshot, successor)):
        return wait
    claims = missing_claims(snapshot, successor, turn.target, turn.requested, turn.admitted)
    revision = snapshot.revisions.get(turn.target, snapshot.update_revision)
    return act(group.id, *claims, *snapshot.workload.start(snapshot, successor, revision))


def _restart_on_fix(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup
) -> Outcome | None:
    """A successor that fails takes a fix that keeps its identity."""
    update, pod = snapshot.update_revision, successor.pod
    if not snapshot.usable or (pod and (pod.ready or pod.deleted)):
        return None
    if turn.target != update.name and not changes_between(turn.requested, snapshot.identity(update)):
        mended = replace(turn, target=update.name, goal=snapshot.goal, requested=snapshot.identity(update))
        return act(group.id, save_turn(snapshot, group, mended))
    if pod and pod.revision != turn.target and turn.target in snapshot.revisions:
        restart = replace(turn, id=pod.uid, reason=Reason.TEMPLATE_CHANGED)
        return act(
            group.id, turn_begins(snapshot, successor, restart), gate.delete_unready(pod), confirm=True
        )
    return None


def _can_run_leave(snapshot: Snapshot, group: ProcessGroup, successor: ProcessGroup) -> bool:
    """Waiting for a pod to run it in that will never come would keep the old group from its repair."""
    if (hook := snapshot.hooks.leave) is None:
        return False
    if hook.run_in != "Peer":
        return bool(successor.pod and successor.pod.steady_at)
    others = (member for member in snapshot.members if member is not group)
    return not is_already_down(snapshot, group) or any(
        o.available or (o.record and o.record.served) for o in others
    )


def _withdraw(snapshot: Snapshot, group: ProcessGroup, turn: Turn, successor: ProcessGroup) -> Outcome:
    has_left = successor.record is not None and successor.record.departed == "Left"
    if not has_left and _can_run_leave(snapshot, group, successor):
        wait = (gate.may_withdraw_successor(snapshot, group) if successor.available else None) or hooks.leave(
            snapshot, successor
        )
        if wait:
            return wait
    if successor.claims and not has_left:
        report = Report(
            REMOVE, turn.reason, successor.id, {"strategy": turn.strategy}, "it is withdrawn", f"{turn.id}w"
        )
        return act(group.id, report, *set_in_records(successor, departed="Left"))
    if successor.pod:
        return _remove_pod(snapshot, group, successor, successor.pod)
    retired = [retire(claim, names.RETIRED_WITH_ORDINAL) for claim in successor.claims.values()]
    holder, record = group.turn_holder, None
    if holder and any(other.ordinal > successor.ordinal for other in snapshot.groups):
        # Scaling up has passed its ordinal. If that became a member's again, the highest would be removed.
        record = holder.record.with_retired_ordinals([successor.ordinal])
    ended = save_turn(snapshot, group, None, record)
    return act(group.id, *retired, ended, turn_ends(snapshot, group, turn, "Superseded"))
