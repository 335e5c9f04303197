"""Under replaceFailedAfterSeconds, times how long a member's node has been gone, and then begins its turn."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from changeover.api import names
from changeover.api.reasons import STALLING, Reason
from changeover.api.template import digest
from changeover.reconcile.checks import gate, lost_nodes, preflight
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.manifests.claims import annotate, save_turn
from changeover.reconcile.model import Kind, Outcome, Pod, ProcessGroup, Snapshot, Wait, act
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.objects import timestamp
from changeover.reconcile.model.questions import DryRun
from changeover.reconcile.model.records import encode
from changeover.reconcile.strategies import strategy_of
from changeover.reconcile.turn.begin import plan_rejoin, save_and_stop


def replace_failed_process_groups(snapshot: Snapshot) -> Iterator[Outcome]:
    is_on = snapshot.spec.replacement.replace_failed_after_seconds is not None
    locator = lost_nodes.locator_of(snapshot)
    if not (is_on or locator) or not snapshot.usable or (locator and locator.deleted):
        return
    if locator is None:
        # One is enough: while two members are down, neither is replaced.
        if group := next(filter(lost_nodes.is_unschedulable, snapshot.members), None):
            yield _create_locator(snapshot, group)
    elif not is_on or not (group := lost_nodes.located_by(snapshot, locator)):
        yield act(None, gate.delete_helper(locator))
    elif outcome := _set_clock(snapshot, group, locator):
        yield outcome
    elif failed := lost_nodes.failed_member(snapshot):
        yield from filter(None, [_replace(snapshot, *failed, locator)])
    elif (pod := group.pod or group.helper) and lost_nodes.is_unschedulable(group):
        message = (
            f"its pod {pod.activity.rstrip('.')}. If its node is gone for good, delete the Node. It is "
            f"replaced only once the pod {locator.name} shows that no Node can reach its volume"
        )
        yield Wait(Reason.GROUP_UNAVAILABLE, message, group.id)


def _create_locator(snapshot: Snapshot, group: ProcessGroup) -> Outcome:
    """With a request, any full node would hide the answer, but a LimitRange may demand one.

    OpenShift's anyuid refuses a seccomp profile. If no form is admitted, the first one's refusal is shown.
    """
    forms = [
        lost_nodes.locator_pod(snapshot, group, requests_nothing=requests_nothing, is_plain=is_plain)
        for requests_nothing, is_plain in product((True, False), (False, True))
    ]
    for body in forms:
        question = DryRun(f"locator {digest(body)}", Kind.POD, preflight.under_scratch_name(body))
        answer = ask(snapshot, question, group.id, lambda _: None, answer_lifetime(snapshot))
        if isinstance(answer, Wait):
            return answer
        if answer.ok:
            return act(group.id, Create(Kind.POD, body))
    return act(group.id, Create(Kind.POD, forms[0]))


def _set_clock(snapshot: Snapshot, group: ProcessGroup, locator: Pod) -> Outcome | None:
    """No timestamp of the scheduler's changes with its message."""
    assert locator.task
    if (is_gone := lost_nodes.finds_no_node(locator)) == (locator.task.no_node_since is not None):
        return None
    task = replace(locator.task, no_node_since=snapshot.now if is_gone else None)
    return act(group.id, annotate(locator, {names.HELPER_RECORD: encode(task)}))


def _replace(snapshot: Snapshot, group: ProcessGroup, due: float, locator: Pod) -> Outcome | None:
    gone = "no Node can reach its volume"
    if snapshot.now < due:
        message = f"{gone}. Unless one returns, it is replaced ({Reason.MEMBER_FAILED}) at {timestamp(due)}"
        return Wait(Reason.GROUP_UNAVAILABLE, message, group.id, due)
    stop = gate.give_up_on(snapshot, group)
    if isinstance(stop, Wait):
        # Whatever holds it, the member is down, and that must lead to a stall.
        reason = stop.reason if stop.reason in STALLING else Reason.GROUP_UNAVAILABLE
        message = f"{gone}, and its replacement ({Reason.MEMBER_FAILED}) waits: {stop.message}"
        return replace(stop, reason=reason, message=message)
    if group.turn and group.turn.successor is not None:
        # Its migration cannot be counted on: quorum software takes no successor beside a dead member.
        return strategy_of(group.turn).withdraw_successor(snapshot, group, group.turn)
    turn = plan_rejoin(snapshot, group, digest(Reason.MEMBER_FAILED, locator.uid))
    return (
        turn
        if isinstance(turn, Wait)
        else save_and_stop(snapshot, group, turn, save_turn(snapshot, group, turn), [stop])
    )
