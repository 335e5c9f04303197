"""Runs a read-only helper beside each member that is going to be replaced, and keeps what it finds."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api.names import Json
from changeover.api.template import digest
from changeover.reconcile.checks import gate, surveys, waits
from changeover.reconcile.checks.optional_helpers import MOST_AT_ONCE, NotRun, first_admitted, result_of
from changeover.reconcile.checks.preflight import check_key
from changeover.reconcile.checks.surveys import MountedClaim
from changeover.reconcile.manifests.helpers import Errand, helper_container, helper_pod, mount_path
from changeover.reconcile.model import Act, Outcome, Pod, Snapshot, Wait, act
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.pod import Exit
from changeover.reconcile.model.survey import Survey, read_report
from changeover.reconcile.turn import modes

_VOLUME = "surveyed"
_LONGEST_PROBLEM = 300


def survey_claims(snapshot: Snapshot) -> Iterator[Outcome]:
    wanted = {_pod_name(snapshot, claim): claim for claim in surveys.due(snapshot)}
    pods = {pod.name: pod for pod in snapshot.unsettled_pods if pod.task and pod.task.role == "inventory"}
    for pod in pods.values():
        claim = wanted.get(pod.name)
        if pod.deleted:
            yield from [waits.for_termination(snapshot, claim.group, pod)] if claim else ()
        elif claim and pod.task and pod.task.key == _key(snapshot):
            outcome = _collect(snapshot, claim, pod)
            yield outcome
            if isinstance(outcome, Act) and not claim.own:
                # The next shared claim's survey goes into the same annotation.
                return
        else:
            yield act(None, gate.delete_helper(pod))
    waiting = [claim for name, claim in wanted.items() if name not in pods]
    running = sum(not pod.deleted for pod in pods.values())
    for claim in waiting[: max(MOST_AT_ONCE - running, 0)]:
        start = first_admitted(snapshot, claim.group, _helpers(snapshot, claim), None)
        if not isinstance(start, NotRun):
            yield act(claim.group.id, start) if isinstance(start, Create) else start
            continue
        # A quota may have room again once the surveys that are running have ended.
        if not (start.for_quota and running):
            yield _save(snapshot, claim, Survey(problem=start.why))
        return


def _collect(snapshot: Snapshot, claim: MountedClaim, pod: Pod) -> Outcome:
    result = result_of(snapshot, claim.group, pod)
    if isinstance(result, Wait):
        return result
    exits = pod.exits or {}
    if (counted := exits.get("inventory")) and not counted.code:
        listed = exits.get("modes", Exit(1, ""))
        survey = replace(read_report(counted.message), modes=None if listed.code else listed.message or None)
    elif isinstance(result, NotRun):
        was_missing = pod.cannot_pull and snapshot.update_revision.helper_checked != check_key(snapshot)
        survey = Survey(problem=result.why, image_was_missing=was_missing)
    else:
        survey = Survey(problem=f"its helper failed: {result.message}")
    return act(claim.group.id, *_save(snapshot, claim, survey).actions, gate.delete_helper(pod))


def _save(snapshot: Snapshot, claim: MountedClaim, survey: Survey) -> Act:
    survey = replace(
        survey,
        rollout=check_key(snapshot),
        request=snapshot.cluster.survey_request,
        at=int(snapshot.now),
        problem=survey.problem and survey.problem[:_LONGEST_PROBLEM],
    )
    return act(claim.group.id, surveys.save_survey(snapshot, claim, survey))


def _key(snapshot: Snapshot) -> str:
    return digest(check_key(snapshot), snapshot.cluster.survey_request)


def _pod_name(snapshot: Snapshot, claim: MountedClaim) -> str:
    return f"{snapshot.desired.name}-survey-{digest(snapshot.workload_id, claim.name)}"


def _helpers(snapshot: Snapshot, claim: MountedClaim) -> Iterator[Json]:
    """As the claim's one user. Root comes first only where that is unknown, or there are several."""
    users = {container.user: container.group for container in claim.owners if container.user}
    if len(users) != 1 or any(container.user is None for container in claim.owners):
        users = {0: 0, **users}
    revision = snapshot.revisions.get(claim.pod.revision or "", snapshot.update_revision)
    groups = [*revision.template["spec"].get("securityContext", {}).get("supplementalGroups", ())]
    groups += [] if claim.pod.live.fs_group is None else [claim.pod.live.fs_group]
    commands = {"inventory": ["inventory", mount_path(_VOLUME)]}
    if claim.own and modes.may_be_widened(claim.pod.live, snapshot.identity(snapshot.update_revision)):
        commands = {"modes": ["modes", "list", mount_path(_VOLUME)], **commands}
    # With the volume read-only, and not just the mount, the kubelet neither walks nor relabels it.
    volume = {"name": _VOLUME, "persistentVolumeClaim": {"claimName": claim.name, "readOnly": True}}
    for user, group in users.items():
        containers = [
            helper_container(
                name,
                command,
                user=user,
                group=group,
                capabilities=() if user else ("DAC_OVERRIDE",),
                mounts={_VOLUME: _VOLUME},
                read_only=True,
            )
            for name, command in commands.items()
        ]
        for is_plain in (False, True):
            errand = Errand(_key(snapshot), revision.name, claim.pod.requested, claim.pod.node, is_plain)
            name, context = _pod_name(snapshot, claim), {"supplementalGroups": groups}
            yield helper_pod(
                snapshot, errand, name, "inventory", containers, volumes=[volume], context=context
            )
