"""Deletes pods that will never run again: members that failed, and helpers that nothing waits for."""

from collections.abc import Iterator

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.reconcile.checks import gate
from changeover.reconcile.checks.preflight import check_key
from changeover.reconcile.manifests.claims import annotate
from changeover.reconcile.model import Outcome, Pod, Snapshot, Wait, act
from changeover.reconcile.model.actions import Report
from changeover.reconcile.model.reports import RECREATE
from changeover.reconcile.strategies.helper_results import cancel_helper, clear_interrupted


def clear_ended_pods(snapshot: Snapshot) -> Iterator[Outcome]:
    for group in snapshot.unsettled_groups:
        pod, helper = group.pod, group.helper
        if pod and pod.ended and not pod.deleted:
            if snapshot.now < (moment := pod.may_be_recreated_at):
                yield Wait(Reason.GROUP_UNAVAILABLE, "its pod has failed", group.id, moment)
            else:
                report = Report(
                    RECREATE, Reason.POD_FAILED, group.id, {}, pod.trouble or pod.phase, pod.uid, warning=True
                )
                yield act(group.id, report, gate.delete_unready(pod))
        if helper and helper.task and not helper.deleted:
            stale = not group.turn or helper.task.key != group.turn.id
            if stale and helper.result:
                yield act(group.id, gate.delete_helper(helper))
            elif stale or helper.task.image != snapshot.policy.helper_image:
                yield from filter(None, [cancel_helper(snapshot, group, helper)])
    for pod in snapshot.unsettled_pods:
        if pod.task and pod.task.role == "check" and not pod.deleted and snapshot.usable:
            yield from _collect_check(snapshot, pod, pod.task.key)


def _collect_check(snapshot: Snapshot, pod: Pod, key: str) -> Iterator[Outcome]:
    result = pod.result
    if key != check_key(snapshot) or key == snapshot.update_revision.helper_checked:
        yield act(None, gate.delete_helper(pod))
    elif result and result.code == 0:
        yield act(
            None, annotate(snapshot.update_revision, {names.HELPER_CHECKED: key}), gate.delete_helper(pod)
        )
    elif result and pod.interrupted:
        yield clear_interrupted(snapshot, None, pod)
