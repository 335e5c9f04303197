"""Creates the pods that members lack: new groups on the newest revision, and lost pods as they were."""

from collections.abc import Iterator

from changeover.api.reasons import Reason
from changeover.api.status import Phase
from changeover.reconcile.checks import gate, hooks, image_check, preflight, waits
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.checks.names_in_use import names_are_free
from changeover.reconcile.checks.needs import failure_of, need_of
from changeover.reconcile.checks.stop_all import due_for, may_start
from changeover.reconcile.identity.drift import changes_between
from changeover.reconcile.manifests.claims import missing_claims, set_in_records
from changeover.reconcile.model import Act, Outcome, ProcessGroup, Snapshot, Wait, act
from changeover.reconcile.model.objects import Revision, seconds
from changeover.reconcile.model.questions import Answer
from changeover.reconcile.turn.begin import begin_turn, plan_turn
from changeover.reconcile.turn.phases import phase_of

_MEMBER_AS_USUAL = (None, Phase.JOINING, Phase.WITHDRAWING, Phase.LEAVING)
"""In any other phase, the group's turn decides whether it has a pod."""
_MAY_PASS = (Reason.CHECKING, Reason.HELPER_RUNNING, Reason.CLAIM_UNBOUND)


def create_pods(snapshot: Snapshot) -> Iterator[Outcome]:
    ordered = snapshot.spec.pod_management_policy == "OrderedReady"
    ahead: ProcessGroup | None = None
    for group in snapshot.unsettled_members if snapshot.workload.creates_pods else ():
        if phase_of(group) not in _MEMBER_AS_USUAL:
            continue
        if group.helper or (group.pod and (group.pod.deleted or not _has_departed(group))):
            if not group.available:
                yield waits.for_availability(snapshot, group)
        elif ahead and not group.pod:
            yield Wait(Reason.OTHER_GROUP_UNAVAILABLE, f"{ahead.id} is not available", group.id)
        elif wait := None if group.pod else waits.for_claims(group) or names_are_free(snapshot, group):
            yield wait
        else:
            outcome = _turn_by_deletion(snapshot, group) or _create(snapshot, group)
            yield outcome
            if isinstance(outcome, Act) and outcome.confirm and not snapshot.is_refused(outcome):
                # It begins a turn, and the next group must see that.
                return
            if _joins(snapshot, group):
                if not any(member.available for member in snapshot.members):
                    # It needs a peer, so it must not hold back the groups that could be one.
                    continue
                # Quorum software takes one new member at a time.
                ahead = ahead or group
        if ordered and not group.available:
            ahead = ahead or group


def _has_departed(group: ProcessGroup) -> bool:
    return any(claim.record.departed for claim in group.claims.values())


def _joins(snapshot: Snapshot, group: ProcessGroup) -> bool:
    """Whether it is new to a running cluster, or has left it."""
    if not snapshot.hooks.join or ((record := group.record) and record.departed in (None, "Stopped")):
        return False
    others = (other for other in snapshot.members if other is not group)
    return any(o.available or (o.record and o.record.served and o.record.departed != "Left") for o in others)


def _turn_by_deletion(snapshot: Snapshot, group: ProcessGroup) -> Outcome | None:
    """Under OnDelete this is the group's turn. If it cannot be taken now, the pod comes back as it was."""
    if not snapshot.on_delete or not snapshot.usable or group.pod or group.turn or _has_departed(group):
        return None
    need = need_of(snapshot, group)
    if (
        need is None
        or gate.hold_on(snapshot, group, need)
        or any(failure_of(snapshot, other) for other in snapshot.members)
    ):
        return None
    turn = plan_turn(snapshot, group, need, snapshot.update_revision)
    if not isinstance(turn, Wait) and turn.reason is not Reason.TEMPLATE_CHANGED and snapshot.in_progress:
        return None
    outcome = turn if isinstance(turn, Wait) else begin_turn(snapshot, group, turn)
    if isinstance(outcome, Act):
        return None if snapshot.is_refused(outcome) else outcome
    waiting = reported.waiting_for if (reported := snapshot.reported.get(group.id)) else None
    since = (waiting and seconds(waiting.since)) or snapshot.now
    return outcome if outcome.reason in _MAY_PASS and snapshot.now < since + snapshot.deadline else None


def _create(snapshot: Snapshot, group: ProcessGroup) -> Outcome:
    revision = revision_to_start_on(snapshot, group)
    if revision is None:
        cause = "its claims are prepared for no known revision" if group.claims else "the spec cannot be used"
        return Wait(Reason.GROUP_UNAVAILABLE, f"it cannot start: {cause}", group.id)
    if (earlier := snapshot.revision_of(group)) and earlier.hash != revision.hash:
        # A StatefulSet would have refused a bad template at apply, so it must not keep a pod from coming
        # back.
        question = preflight.template_dry_run(snapshot, revision)
        answer = ask(snapshot, question, group.id, lambda _: None, answer_lifetime(snapshot))
        if isinstance(answer, Wait):
            return answer
        revision = revision if answer.ok else earlier
    if not group.pod and (wait := may_start(snapshot, group, revision)):
        return wait
    owners = requested = snapshot.identity(revision)
    if record := group.record:
        requested, owners = record.requested, record.owners
    elif snapshot.desired.claim_templates:
        # Claims tie a group to its revision, so none are made for a pod that cannot be.
        question = preflight.template_dry_run(snapshot, revision)
        answer = ask(snapshot, question, group.id, _refusal, answer_lifetime(snapshot))
        if isinstance(answer, Wait):
            return answer
        owners = answer.admitted.without_injected(requested) if answer.admitted else requested
    if _joins(snapshot, group):
        others = (o for o in snapshot.members if o is not group and not (o.record and o.record.served))
        starting = (other for other in others if other.pod and other.pod.never_ready)
        if other := next(starting, None):
            return Wait(Reason.OTHER_GROUP_UNAVAILABLE, f"{other.id} is still joining", group.id)
        if wait := hooks.join(snapshot, group):
            return wait
    returns = set_in_records(group, departed=None, expendable=False, revision=revision.name)
    if group.pod:
        return act(group.id, *returns)
    claims = missing_claims(snapshot, group, revision.name, requested, owners)
    return act(group.id, *returns, *claims, *snapshot.workload.start(snapshot, group, revision))


def _refusal(answer: Answer) -> tuple[Reason, str]:
    return Reason.REQUEST_REFUSED, f"its pod would be refused: {answer.text}"


def revision_to_start_on(snapshot: Snapshot, group: ProcessGroup) -> Revision | None:
    update, record = snapshot.update_revision, group.record
    newest = snapshot.usable and (group.position or 0) >= snapshot.partition
    is_new = record is None and snapshot.revision_of(group) is None
    if is_new and due_for(snapshot) and any(member.available for member in snapshot.members):
        # Until StopAll has handed the shared claims over, their files are those of the members that serve.
        newest = False
    if record is None and snapshot.desired.claim_templates:
        return None if not snapshot.usable else update if newest else snapshot.current_revision
    if record is None:
        return _revision_without_claims(snapshot, group, newest)
    if group.half_prepared:
        return None
    own = snapshot.revision_of(group)
    # Only a lost pod must come back as it was. One that was scaled away keeps just its identity.
    free = own is None or (
        not group.pod and record.departed and newest and not snapshot.spec.replacement.paused
    )
    if free and snapshot.usable and not changes_between(record.requested, snapshot.identity(update)):
        return own if image_check.may_change_user(snapshot, group) else update
    return own


def _revision_without_claims(snapshot: Snapshot, group: ProcessGroup, newest: bool) -> Revision | None:
    """StatefulSet's rule, except under a pause, and that a lost pod takes a new identity only in its turn."""
    earlier = snapshot.revision_of(group)
    if not snapshot.usable:
        return earlier
    before = earlier or snapshot.current_revision
    if not newest:
        return snapshot.current_revision
    changed = changes_between(snapshot.identity(before), snapshot.identity(snapshot.update_revision))
    held = snapshot.spec.replacement.paused or (
        changed and (earlier or not snapshot.policy.replace or snapshot.in_progress)
    )
    return before if held else snapshot.update_revision
