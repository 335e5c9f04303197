"""Puts into words what a group is waiting for."""

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.reconcile.checks.needs import failure_of, need_of
from changeover.reconcile.model import Pod, ProcessGroup, Snapshot, Wait
from changeover.reconcile.model.records import Failure

_OVERDUE_SECONDS = 60


def for_availability(snapshot: Snapshot, group: ProcessGroup) -> Wait:
    pod = group.pod or group.helper
    if pod is None:
        return Wait(Reason.GROUP_UNAVAILABLE, "it has no pod", group.id)
    if pod.deleted:
        return for_termination(snapshot, group, pod)
    if pod.ready:
        message = "its pod is Ready, but not yet for minReadySeconds"
        return Wait(Reason.GROUP_UNAVAILABLE, message, group.id, group.available_at)
    message = f"its pod {pod.trouble or 'is not Ready'}"
    if pod.crashes and group.claims and not group.turn and snapshot.usable and not need_of(snapshot, group):
        message += f". If its files were restored as another user, run `changeover replace {pod.name}`"
    return Wait(Reason.GROUP_UNAVAILABLE, message, group.id)


def for_termination(snapshot: Snapshot, group: ProcessGroup, pod: Pod) -> Wait:
    """Nothing is force-deleted: a pod on a node that cannot be reached may still be writing."""
    overdue = (pod.deleted or snapshot.now) + min(_OVERDUE_SECONDS, snapshot.deadline)
    if snapshot.now < overdue:
        return Wait(Reason.POD_TERMINATING, "its pod is terminating", group.id, overdue)
    which = f"the helper {pod.name}" if pod.task else "its pod"
    message = (
        f"{which} is still terminating after its grace period. The node {pod.node} may be unreachable, or "
        "a finalizer may hold the pod. It is never force-deleted: bring the node back, or delete the Node "
        "once it is powered off"
    )
    return Wait(Reason.POD_STUCK_TERMINATING, message, group.id)


def for_helper_to_go(snapshot: Snapshot, group: ProcessGroup, helper: Pod) -> Wait:
    """It has another name than the next helper, or than the member, so nothing else keeps them apart."""
    wait = for_termination(snapshot, group, helper)
    if wait.reason is Reason.POD_STUCK_TERMINATING:
        return wait
    return Wait(Reason.HELPER_RUNNING, f"the helper {helper.name} is being removed", group.id, wait.until)


def for_claims(group: ProcessGroup) -> Wait | None:
    """Only its pod keeps a deleted claim alive, so taking the pod down would destroy the data."""
    if claim := next((claim for claim in group.claims.values() if claim.deleted), None):
        if not group.pod:
            return Wait(Reason.GROUP_UNAVAILABLE, f"its claim {claim.name} is terminating", group.id)
        message = (
            f"its claim {claim.name} has been deleted, and the data goes when the pod does. "
            "Save what you need, then delete the pod to start the group on an empty claim"
        )
        return Wait(Reason.CLAIM_TERMINATING, message, group.id)
    return None


def for_valid_spec(group: ProcessGroup) -> Wait:
    """A misspelt hook must not count as one that was removed."""
    return Wait(Reason.WAITING_FOR_TURN, "the spec is invalid", group.id)


def for_turn_of(other: ProcessGroup, group: ProcessGroup, until: float | None = None) -> Wait:
    return Wait(Reason.WAITING_FOR_TURN, f"{other.id} is still being updated", group.id, until)


def for_helper(group: ProcessGroup, helper: Pod) -> Wait:
    role = helper.task.role if helper.task else ""
    return Wait(Reason.HELPER_RUNNING, f"its {role} helper {helper.activity}", group.id)


def after_failure(snapshot: Snapshot, group: ProcessGroup, failure: Failure) -> Wait:
    turn = group.turn
    scratch = ", ".join(c.record.scratch.claim for c in group.claims.values() if c.record.scratch)
    if turn and turn.stuck and scratch:
        advice = (
            f"It stays down until its claims have been rewritten. Its data is whole on {scratch}: keep that"
        )
    elif turn and turn.stuck:
        advice = "It stays down, with files of two owners. To start it on them anyway, set the strategy Keep"
    elif turn and not (turn.returning and turn.target in snapshot.revisions):
        advice = "It has nowhere to go back to. Choose another strategy or change the spec"
    else:
        advice = "It goes back to its old revision. Choose another strategy or revert the change"
    retry = f"to try again, give the annotation {names.RETRY} a new value"
    message = f"{failure.message.rstrip('.')}. {advice}; {retry}"
    return Wait(Reason.HELPER_FAILED, message, group.id)


def failed_groups(snapshot: Snapshot) -> list[Wait]:
    """Any of these halts the rollout."""
    members = snapshot.unsettled_members
    return [after_failure(snapshot, g, found) for g in members if (found := failure_of(snapshot, g))]
