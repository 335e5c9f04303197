"""Plans a group's turn, and begins it once everything has been checked."""

from dataclasses import replace

from changeover.api.reasons import Reason
from changeover.api.spec import BY_REPLICATION, NO_DATA_STEP
from changeover.reconcile.checks import gate, preflight, stop_all, surveys, waits
from changeover.reconcile.checks.init_containers import left_with_init_container
from changeover.reconcile.checks.needs import Need, identities_of, revision_for_request
from changeover.reconcile.checks.requests import request_of
from changeover.reconcile.checks.shared_claims import would_be_locked_out
from changeover.reconcile.identity.drift import changes_between
from changeover.reconcile.identity.identity import Identity
from changeover.reconcile.model import Act, Outcome, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Patch, Write
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.reports import turn_begins, turn_ends
from changeover.reconcile.strategies import STRATEGIES, chosen_strategy, method_for, strategy_of
from changeover.reconcile.strategies.ownership import user_changes
from changeover.reconcile.turn import modes, warnings


def plan_turn(snapshot: Snapshot, group: ProcessGroup, need: Need, target: Revision) -> Turn | Wait:
    """The turn that the group would take, or what would block it. Nothing changes."""
    if wait := waits.for_claims(group):
        return wait
    if need.moves and not chosen_strategy(snapshot).makes_new_claims and not group.in_progress:
        others = " or ".join(name for name, strategy in STRATEGIES.items() if strategy.makes_new_claims)
        message = (
            f"its claims cannot be changed in place ({', '.join(map(str, need.changes))}). "
            f"Set spec.replacement.strategy to {others}, or revert the claim template"
        )
        return Wait(Reason.CLAIM_CHANGE_NEEDS_NEW_CLAIMS, message, group.id)
    admitted = preflight.admitted_identity(snapshot, group, target)
    if isinstance(admitted, Wait):
        return admitted
    if not need.is_replacement and (record := group.record) and user_changes(group, admitted):
        # Admission gives the new pod another user than the old one. A mere restart would lock it out.
        need = Need(Reason.FILE_SECURITY_CONTEXT_CHANGED, changes_between(record.owners, admitted))
        if not snapshot.policy.replace:
            return gate.flag_is_off(group)
    request = request_of(snapshot, group, target, admitted)
    if isinstance(request, Wait):
        return request
    if wait := would_be_locked_out(snapshot, group, target, admitted):
        return wait
    draft = replace(_draft(snapshot, group, need, target, admitted), request=request)
    turn = _with_data_step(snapshot, group, draft, need)
    is_handed_over = chosen_strategy(snapshot).runs_helpers and group.available and not group.in_progress
    if is_handed_over and not turn.moves and (wait := left_with_init_container(snapshot, group, turn)):
        return wait
    return strategy_of(turn).check(snapshot, group, modes.with_modes_to_save(snapshot, group, turn))


def plan_rejoin(snapshot: Snapshot, group: ProcessGroup, turn_id: str) -> Turn | Wait:
    """The same for a failed member. Like any group with empty claims, it takes the newest revision it may."""
    target = revision_for_request(snapshot, group)
    if stop_all.may_start(snapshot, group, target):
        target = snapshot.revision_of(group) or target
    admitted = waits.for_claims(group) or preflight.admitted_identity(snapshot, group, target)
    if isinstance(admitted, Wait):
        return admitted
    turn = Turn(
        id=turn_id,
        goal=snapshot.goal,
        started=snapshot.now,
        reason=Reason.MEMBER_FAILED,
        changes=(),
        strategy=BY_REPLICATION,
        method=BY_REPLICATION,
        target=target.name,
        requested=snapshot.identity(target),
        admitted=admitted,
        origin=target.name,
        origin_identity=snapshot.identity(target),
        origin_admitted=admitted,
        rejoin="Leaving",
    )
    return strategy_of(turn).check(snapshot, group, turn)


def begin_turn(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
    """Do what the strategy can do while the pod is up, then pass the gate and save the turn."""
    strategy = strategy_of(turn)
    if outcome := surveys.pending(snapshot, group) or strategy.prepare(snapshot, group, turn):
        return outcome
    first = strategy.begin(snapshot, group, turn)
    return first if isinstance(first, Wait) else save_and_stop(snapshot, group, turn, *first)


def save_and_stop(snapshot: Snapshot, group: ProcessGroup, turn: Turn, save: Patch, stop: list[Write]) -> Act:
    """The first writes of a turn that has passed the gate, in the order that survives a crash."""
    report = turn_begins(snapshot, group, turn)
    if group.turn and group.in_progress:
        # A turn whose pod is not its own counts as not begun, so the old one stays until the pod is going.
        ended = [] if group.turn.returning else [turn_ends(snapshot, group, group.turn, "Superseded")]
        return act(group.id, report, *stop, save, *ended, confirm=True)
    return act(group.id, *warnings.reports(snapshot, group, turn), report, save, *stop, confirm=True)


def _draft(snapshot: Snapshot, group: ProcessGroup, need: Need, target: Revision, admitted: Identity) -> Turn:
    """A repair keeps the origin of the turn that it replaces."""
    requested, claim = snapshot.identity(target), group.first_claim
    if earlier := group.turn if group.in_progress else None:
        origin, identity, owners = earlier.origin, earlier.origin_identity, earlier.origin_owners
    else:
        origin, identity = snapshot.revision_name(group), (identities_of(snapshot, group) or (requested,))[0]
        owners = claim.record.owners if claim else identity
    return Turn(
        id=snapshot.turn_id(group, target),
        goal=snapshot.goal,
        started=snapshot.now,
        reason=need.reason,
        changes=need.changes,
        strategy=snapshot.strategy,
        method=NO_DATA_STEP,
        in_place=snapshot.enrolled is not None,
        target=target.name,
        requested=requested,
        admitted=admitted,
        origin=origin,
        origin_identity=identity,
        origin_admitted=None if owners == identity else owners,
        node=(group.pod and group.pod.node) or (earlier and earlier.node) or (claim and claim.node) or None,
    )


def _with_data_step(snapshot: Snapshot, group: ProcessGroup, turn: Turn, need: Need) -> Turn:
    """The chosen strategy does the work only if some claim has to change."""
    if not need.is_replacement and not group.in_progress:
        return turn
    method = method_for(snapshot, group)
    strategy = strategy_of(replace(turn, method=method))
    changing = strategy.claims_with_old_owners(snapshot, group, turn)
    changing |= set(dict(turn.request.receivers)) if turn.request else set()
    moves = tuple(sorted({*changing, *need.moves})) if strategy.makes_new_claims else ()
    if not changing and not moves:
        return turn
    reason = need.reason if need.is_replacement else Reason.FILE_SECURITY_CONTEXT_CHANGED
    return replace(turn, method=method, moves=moves, reason=reason)
