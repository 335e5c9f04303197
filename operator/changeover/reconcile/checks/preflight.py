"""Dry runs, and one run of the helper image, that find what would keep a group down while it is still up."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from changeover.api.causes import Cause
from changeover.api.names import HELPER, Json
from changeover.api.reasons import Reason
from changeover.api.template import digest
from changeover.reconcile.checks import waits
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.checks.needs import identities_of
from changeover.reconcile.identity.drift import as_admitted, overrides
from changeover.reconcile.identity.identity import Identity, identity_of
from changeover.reconcile.manifests.helpers import helper_container, helper_pod
from changeover.reconcile.model import Kind, Outcome, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.memo import per_snapshot
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.questions import Answer, DryRun

_NOBODY = 65534


def pod_dry_run(snapshot: Snapshot, group: ProcessGroup, revision: Revision) -> DryRun:
    body = under_scratch_name(snapshot.workload.pod(snapshot, group, revision))
    return DryRun(f"pod {group.id} {revision.name}", Kind.POD, body, snapshot.identity_in)


def template_dry_run(snapshot: Snapshot, revision: Revision) -> DryRun:
    """One dry run that stands for every group."""
    return replace(pod_dry_run(snapshot, snapshot.members[0], revision), key=f"template {revision.name}")


def admitted_identity(snapshot: Snapshot, group: ProcessGroup, revision: Revision) -> Identity | Wait:
    """Whom the group's new pod will run as, once admission has had its say."""
    question = pod_dry_run(snapshot, group, revision)
    answer = _dry_run(
        snapshot, group, question, "its new pod", "Fix the template or the policy", in_place=True
    )
    if isinstance(answer, Wait):
        return answer
    requested = snapshot.identity(revision)
    if answer.admitted:
        return snapshot.image_users.in_identity(answer.admitted.without_injected(requested), revision)
    # A quota that is full until the old pod goes leaves the dry run with no object to return.
    before, live = identities_of(snapshot, group) or (requested, requested)
    return as_admitted(requested, overrides(requested=before, live=live))


def helpers_admitted(
    snapshot: Snapshot,
    group: ProcessGroup,
    turn: Turn,
    build: Callable[[Turn], Sequence[Json]],
    way_out: str,
    harmless_fs_groups: Collection[int | None] = (),
) -> Turn | Wait:
    """The turn, with the form of helper that admission takes.

    OpenShift's anyuid lets a pod be root, but refuses the seccomp profile and the added capabilities.
    """
    refusals: list[Wait] = []
    for attempt in (turn, replace(turn, plain_helpers=True)):
        found = (
            _helper_refusal(snapshot, group, body, way_out, harmless_fs_groups) for body in build(attempt)
        )
        wait = next(filter(None, found), None)
        if wait is None:
            return attempt
        if wait.reason is Reason.CHECKING:
            return replace(wait, asks=(*wait.asks, *(q for each in refusals for q in each.asks)))
        refusals.append(wait)
    first, second = refusals
    return replace(first, asks=first.asks + second.asks)


def reown_helper_admitted(
    snapshot: Snapshot,
    group: ProcessGroup,
    turn: Turn,
    build: Callable[[Turn], Json],
    way_out: str,
    harmless_fs_groups: Collection[int | None] = (),
) -> Turn | Wait:
    """As `helpers_admitted`, with SETFCAP too if admission takes that. A policy may list only the rest."""
    without = replace(turn, has_setfcap=False)
    least = helpers_admitted(
        snapshot, group, without, lambda form: [build(form)], way_out, harmless_fs_groups
    )
    if isinstance(least, Wait):
        return least
    most = replace(least, has_setfcap=True)
    if wait := _helper_refusal(snapshot, group, build(most), way_out, harmless_fs_groups):
        return wait if wait.reason is Reason.CHECKING else least
    return most


def _helper_refusal(
    snapshot: Snapshot,
    group: ProcessGroup,
    helper: Json,
    way_out: str,
    harmless_fs_groups: Collection[int | None],
) -> Wait | None:
    question = DryRun(f"helper {digest(helper)}", Kind.POD, under_scratch_name(helper))
    mounts_data = helper["metadata"]["name"] == group.id
    advice = f"{way_out}. If a LimitRange is the cause, set spec.replacement.helperResources"
    answer = _dry_run(snapshot, group, question, "its helper", advice, in_place=mounts_data)
    if isinstance(answer, Wait) or not (admitted := answer.admitted):
        return answer if isinstance(answer, Wait) else None
    problems = [
        f"admission would run its helper as user {given.user}, not {asked.user}. {way_out}"
        for asked in identity_of(helper["spec"], ()).containers
        if (given := admitted.container(asked.name)) and given.user != asked.user
    ]
    if mounts_data and admitted.fs_group not in (None, *harmless_fs_groups):
        problems.append(
            f"admission would give its helper the fsGroup {admitted.fs_group}, and the kubelet would "
            f"change the group and mode of every file. Exempt pods with the label {HELPER} from that policy"
        )
    again = answer.at + answer_lifetime(snapshot) + 1
    return Wait(Reason.PREFLIGHT_FAILED, problems[0], group.id, again) if problems else None


def claims_admitted(snapshot: Snapshot, group: ProcessGroup, claims: Sequence[Create]) -> Wait | None:
    for claim in claims:
        question = DryRun(f"claim {digest(claim.body)}", Kind.CLAIM, under_scratch_name(claim.body))
        answer = _dry_run(snapshot, group, question, "its new claim", "Make room for it", in_place=False)
        if isinstance(answer, Wait):
            return answer
    return None


def extra_pod_admitted(snapshot: Snapshot, group: ProcessGroup, extra: ProcessGroup) -> Wait | None:
    question = pod_dry_run(snapshot, extra, snapshot.update_revision)
    answer = _dry_run(
        snapshot, group, question, "its successor", "Make room for one more group", in_place=False
    )
    return answer if isinstance(answer, Wait) else None


@per_snapshot
def check_key(snapshot: Snapshot) -> str:
    """Names this rollout with this helper image."""
    goal = snapshot.goal
    return digest(goal.digest, goal.retry, snapshot.update_revision.number, snapshot.policy.helper_image)


def helper_image_has_run(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
    key = check_key(snapshot)
    if snapshot.update_revision.helper_checked == key:
        return None
    name = f"{snapshot.desired.name}-check"
    pod = next((pod for pod in snapshot.pods if pod.name == name), None)
    if pod is None:
        # Where admission confines users to a range, the workload's own is the one that is known to pass.
        user = next((c.user for c in turn.admitted.containers if c.user), _NOBODY)
        container = helper_container("check", ["check"], user=user)
        body = helper_pod(snapshot, replace(turn, id=key), name, "check", [container])
        return act(group.id, Create(Kind.POD, body))
    if pod.deleted:
        return waits.for_helper_to_go(snapshot, group, pod)
    failed = next((ended for ended in (pod.exits or {}).values() if ended.code), None)
    is_current = pod.task and pod.task.key == key and not pod.interrupted
    if is_current and (failed or pod.cannot_pull):
        cause = f"fails its check: {failed.message}" if failed else "cannot be pulled"
        advice = "Set --helper-image" if failed else "Give the workload a pull secret, or set --helper-image"
        message = f"the helper image {snapshot.policy.helper_image} {cause}. {advice}"
        return Wait(Reason.HELPER_IMAGE_UNUSABLE, message, group.id)
    message = f"the pod {name}, which tries the helper image, {pod.activity}"
    return Wait(Reason.HELPER_RUNNING, message, group.id)


def _dry_run(
    snapshot: Snapshot, group: ProcessGroup, question: DryRun, what: str, way_out: str, *, in_place: bool
) -> Answer | Wait:
    """`in_place` says that the pod is created only once the group's old one has freed its quota."""

    def refusal(answer: Answer) -> tuple[Reason, str] | None:
        text: str | None = answer.text
        if in_place and answer.quotas and (old := group.pod or group.helper):
            text = next(answer.quotas.exceeded_without(old.usage), None)
        if text is None:
            return None
        advice = "Raise the quota" if answer.cause is Cause.QUOTA_EXCEEDED else way_out
        return Reason.PREFLIGHT_FAILED, f"{what} would be refused: {text.rstrip('.')}. {advice}"

    return ask(snapshot, question, group.id, refusal, answer_lifetime(snapshot))


def under_scratch_name(body: Json) -> Json:
    """Under the name of a live object, a dry run fails and returns nothing."""
    return body | {"metadata": body["metadata"] | {"name": f"{body['metadata']['name']}-dry-run"}}
