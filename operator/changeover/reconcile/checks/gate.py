"""May this pod go down? Only this module makes the action that evicts or deletes a pod.

A member that serves goes down only past all of its checks. Which group goes next is in `turn/order.py`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from changeover.api.causes import Cause
from changeover.api.reasons import Reason
from changeover.reconcile.checks import hooks, scheduling, stop_all, waits
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.checks.needs import CLAIM_TEMPLATES, Need
from changeover.reconcile.checks.outages import counts_as_down_at, is_already_down
from changeover.reconcile.identity.drift import Change, changes_between
from changeover.reconcile.identity.identity import Identity
from changeover.reconcile.model import Kind, Pod, ProcessGroup, Snapshot, Turn, Wait
from changeover.reconcile.model.actions import Write
from changeover.reconcile.model.cluster import Cluster
from changeover.reconcile.model.objects import Object
from changeover.reconcile.model.pod_removal import RemovePod
from changeover.reconcile.model.questions import Answer, MayEvict
from changeover.reconcile.model.workload_objects import edition_of

FLAG = "--replace-on-security-context-change"
_BUDGET_REASONS: dict[Cause | None, Reason] = {
    Cause.DISRUPTION_BUDGET: Reason.DISRUPTION_BUDGET,
    Cause.BUDGETS_OVERLAP: Reason.BUDGETS_OVERLAP,
}


def take_down(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> list[Write] | Wait:
    """The writes that stop a group for its turn, or what forbids that now."""
    if stop_all.stopped_for(snapshot):
        return stop_with_the_others(snapshot, group)
    if wait := may_begin(snapshot, group, turn):
        return wait
    pod = group.pod
    if pod is None or pod.deleted:
        return []
    if not pod.ready and (group.in_progress or not pod.uid or is_already_down(snapshot, group)):
        return wait_in_queue(snapshot, group, turn) or snapshot.workload.stop(
            snapshot, group, delete_unready(pod)
        )
    if wait := budget_allows(snapshot, group, pod):
        return wait
    if group.available and not group.in_progress and (wait := hooks.before_eviction(snapshot, group)):
        return wait
    if wait := wait_in_queue(snapshot, group, turn):
        return wait
    return snapshot.workload.stop(snapshot, group, RemovePod(pod, "evict"))


def may_begin(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Wait | None:
    if group.turn and group.in_progress:
        hold = hold_on_repair(snapshot, group, group.turn, turn.requested, turn.changes)
    else:
        hold = hold_on(snapshot, group, Need(turn.reason))
    target, is_replacement = snapshot.revisions[turn.target], Need(turn.reason).is_replacement
    if together := stop_all.waits_for_the_others(snapshot, group, target, is_replacement=is_replacement):
        return hold or snapshot.workload.may_stop(snapshot, group) or together
    if not group.in_progress:
        hold = hold or scheduling.wait_for_other_workloads(snapshot, group)
    others = others_are_available(snapshot, group) if group.available else None
    return hold or others or snapshot.workload.may_stop(snapshot, group)


def wait_in_queue(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Wait | None:
    return scheduling.wait_in_queue(snapshot, group) if Need(turn.reason).is_replacement else None


def hold_on(snapshot: Snapshot, group: ProcessGroup, need: Need, *, has_begun: bool = False) -> Wait | None:
    """What the spec or the flag says against this group's turn, or a step of its Deployment's rollout."""
    if snapshot.cluster.deleting:
        return Wait(Reason.RELEASING, "the StatefulCluster is being deleted", group.id)
    is_requested = need.reason is Reason.REQUESTED
    if (group.position or 0) < snapshot.partition and not is_requested:
        return Wait(Reason.PARTITIONED, "it is below the partition", group.id)
    if snapshot.spec.replacement.paused:
        return _paused(group)
    if need.is_replacement and not snapshot.policy.replace:
        return flag_is_off(group)
    if snapshot.on_delete and group.pod and not is_requested:
        return waits_for_deletion(group)
    return None if has_begun else scheduling.wait_for_window(snapshot, group)


def hold_on_repair(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, identity: Identity, changes: Sequence[Change]
) -> Wait | None:
    """The flag and a pause guard a new identity and new claims. They never trap a group on broken ones."""
    known = {(change.field, value) for change in turn.changes for value in (change.live, change.desired)}
    wanted = {(c.field, c.desired) for c in changes if c.field.startswith(CLAIM_TEMPLATES)}
    is_new_work = not wanted <= known or group.request not in (None, turn.request_id)
    if not is_new_work and not changes_between(turn.origin_identity, identity):
        return None
    if not snapshot.policy.replace and (is_new_work or changes_between(turn.requested, identity)):
        return flag_is_off(group)
    return _paused(group) if snapshot.spec.replacement.paused else None


def others_are_available(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """Without this, an available group would go down while another is, and take the quorum with it."""
    for each in snapshot.all_workloads:
        for other in each.unsettled_groups:
            if other is not group and may_be_evicted_late(each, other):
                message = f"an earlier eviction of {other.id} has yet to be cancelled"
                return Wait(Reason.OTHER_GROUP_UNAVAILABLE, message, group.id)
    return _wait_for_any(group, (other for each in snapshot.all_workloads for other in each.members))


def may_be_evicted_late(snapshot: Snapshot, group: ProcessGroup) -> Pod | None:
    """Its turn was saved, so an earlier leader's eviction may be on its way."""
    is_saved = snapshot.policy.has_lease and group.turn and not group.in_progress
    return group.pod if is_saved and group.pod and group.pod.uid else None


def before_scaling_step(
    snapshot: Snapshot, group: ProcessGroup, need: Need, *, has_begun: bool, stops_serving_pod: bool
) -> Wait | None:
    """For a Deployment that rolls out by its own strategy, which says how many of its pods may be down."""
    others = (other for each in snapshot.all_workloads if each is not snapshot for other in each.members)
    if has_begun:
        wait = _wait_for_any(group, others) if stops_serving_pod else None
    else:
        wait = scheduling.wait_for_other_workloads(snapshot, group) or _wait_for_any(group, others)
    return wait or (scheduling.wait_in_queue(snapshot, group) if need.is_replacement else None)


def _wait_for_any(group: ProcessGroup, members: Iterable[ProcessGroup]) -> Wait | None:
    down = next((other for other in members if not other.available and other is not group), None)
    return Wait(Reason.OTHER_GROUP_UNAVAILABLE, f"{down.id} is not available", group.id) if down else None


def budget_allows(snapshot: Snapshot, group: ProcessGroup, pod: Pod) -> Wait | None:
    """The eviction has the last word. Asking first keeps hooks from running for a turn that cannot begin."""
    answer = ask(snapshot, MayEvict(pod.name, pod.uid), group.id, eviction_refusal, answer_lifetime(snapshot))
    return answer if isinstance(answer, Wait) else None


def eviction_refusal(answer: Answer) -> tuple[Reason, str]:
    reason = _BUDGET_REASONS.get(answer.cause, Reason.REQUEST_REFUSED)
    return reason, f"its eviction is refused: {answer.text}"


def is_still_safe(
    snapshot: Snapshot, write: Write, cluster: Cluster | None, objects: Mapping[tuple[Kind, str], Object]
) -> bool:
    """Asked at the last moment: during earlier writes, the spec may have changed or another pod gone down."""
    if write.key[0] not in ("delete", "evict", "scale"):
        return True
    if edition_of(cluster, objects) != edition_of(snapshot.cluster, snapshot.objects):
        return False
    serving = (each for each in snapshot.all_workloads if not stop_all.stopped_for(each))
    were_up = (g.pod for each in serving for g in each.members if g.pod and g.available)
    return write.key[0] == "delete" or all(
        isinstance(pod := objects.get((Kind.POD, was.name)), Pod)
        and (pod.uid, pod.ready, pod.deleted) == (was.uid, True, None)
        for was in were_up
    )


# StopAll: the members that mount a shared claim pass their checks together, and then go down together.


def before_stopping_all(snapshot: Snapshot, group: ProcessGroup, stopped: Sequence[Snapshot]) -> Wait | None:
    """The cluster's other workloads count as they do for any turn."""
    others = [each for each in snapshot.all_workloads if not any(each is own for own in stopped)]
    return scheduling.wait_for_other_workloads(snapshot, group, together_with=stopped) or _wait_for_any(
        group, (other for each in others for other in each.members)
    )


def stop_with_the_others(snapshot: Snapshot, group: ProcessGroup) -> list[Write] | Wait:
    assert stop_all.stopped_for(snapshot)
    if wait := snapshot.workload.may_stop(snapshot, group):
        return wait
    if (pod := group.pod) is None or pod.deleted:
        return []
    return snapshot.workload.stop(
        snapshot, group, RemovePod(pod, "evict") if pod.ready else delete_unready(pod)
    )


# A group that has a successor: either of the two is removed once the other can stand in for it.


def may_make_way(snapshot: Snapshot, group: ProcessGroup, successor: ProcessGroup) -> Wait | None:
    if not successor.available:
        return waits.for_availability(snapshot, successor)
    return others_are_available(snapshot, group) if group.pod and group.pod.ready else None


def may_withdraw_successor(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """An old group that is down already is not waited for: it cannot be repaired until this has ended."""
    if group.position is not None and not group.available and not is_already_down(snapshot, group):
        wait = waits.for_availability(snapshot, group)
        return replace(wait, until=wait.until or counts_as_down_at(snapshot, group))
    return others_are_available(snapshot, group)


def remove_either(snapshot: Snapshot, group: ProcessGroup, successor: ProcessGroup, pod: Pod) -> Write | Wait:
    if not pod.ready:
        return delete_unready(pod)
    if pod is group.pod:
        return may_make_way(snapshot, group, successor) or RemovePod(pod, "evict")
    return may_withdraw_successor(snapshot, group) or RemovePod(pod, "evict")


# A member whose node is gone. It is down already, so no window, queue, partition or budget holds it.


def give_up_on(snapshot: Snapshot, group: ProcessGroup) -> Write | Wait:
    """The deletion of its unscheduled pod, which fails if a node has taken that pod meanwhile."""
    pod = group.pod or group.helper
    assert pod and not pod.node
    if not snapshot.policy.replace:
        return flag_is_off(group)
    if snapshot.spec.replacement.paused:
        return _paused(group)
    if claim := stop_all.stopped_for(snapshot):
        return Wait(Reason.WAITING_FOR_TURN, f"the shared claim {claim.name} is being handed over", group.id)
    # Other turns are not waited for: their healthy hook may fail for as long as this member is missing.
    for other in snapshot.in_progress:
        if other.turn and other.turn.reason is Reason.MEMBER_FAILED:
            return waits.for_turn_of(other, group)
    return others_can_stand_in(snapshot, group) or delete_unready(pod)


def others_can_stand_in(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """The healthy hook is not asked: it may well fail because of this very member."""
    if all(member is group for member in snapshot.members):
        return Wait(Reason.GROUP_UNAVAILABLE, "no other member has the data", group.id)
    successors = (snapshot.successor_of(other) for other in snapshot.in_progress if other is not group)
    return _wait_for_any(group, (*snapshot.members, *filter(None, successors)))


# Deletions that no budget is asked about. Each asserts what makes that safe.


def delete_unready(pod: Pod) -> Write:
    """A budget would refuse for as long as it is broken. If it has become Ready since, the deletion fails."""
    assert not pod.ready
    return RemovePod(pod, "delete")


def delete_from_emptied_claim(group: ProcessGroup) -> Write:
    """Even a Ready pod: it serves without its data, and what it writes would be lost."""
    assert group.pod and group.is_emptied
    return RemovePod(group.pod, "delete")


def delete_helper(helper: Pod) -> Write:
    assert helper.task
    return RemovePod(helper, "delete")


def delete_scaled_away(group: ProcessGroup) -> Write:
    """As a StatefulSet does it."""
    assert group.pod and group.position is None and not group.is_successor and not group.in_progress
    return RemovePod(group.pod, "delete")


def flag_is_off(group: ProcessGroup) -> Wait:
    message = (
        f"it needs a replacement, and the operator's {FLAG} is off for this cluster. Turn "
        "it on (and check --replacement-selector), or revert the change"
    )
    return Wait(Reason.REPLACEMENT_DISABLED, message, group.id)


def waits_for_deletion(group: ProcessGroup) -> Wait:
    return Wait(Reason.WAITING_FOR_DELETION, "delete its pod to begin its turn", group.id)


def _paused(group: ProcessGroup) -> Wait:
    return Wait(Reason.PAUSED, "spec.replacement.paused is set, or its Deployment is paused", group.id)
