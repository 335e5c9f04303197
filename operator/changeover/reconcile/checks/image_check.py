"""Tries new images on a member's node while the member still serves, and records whom they run as.

Only the kubelet's word that the new pod would not start stalls a rollout. A check that cannot run is
reported, and the member goes on without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from changeover.api import names
from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.api.template import digest
from changeover.reconcile.checks import gate, image_trials, surveys, waits
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.checks.needs import destination_of
from changeover.reconcile.checks.preflight import under_scratch_name
from changeover.reconcile.checks.scheduling import takes_a_member_down
from changeover.reconcile.identity.image_user import ImageUser
from changeover.reconcile.manifests.claims import annotate
from changeover.reconcile.manifests.helpers import Errand
from changeover.reconcile.manifests.image_check import Trial, image_check_pod
from changeover.reconcile.model import Act, Kind, Outcome, Pod, ProcessGroup, Snapshot, Wait, act
from changeover.reconcile.model.actions import Create, Patch, Report
from changeover.reconcile.model.image_users import images_on_claims
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.questions import DryRun
from changeover.reconcile.model.records import ImageRecord, encode

_MOST_CHECKS_REMEMBERED = 32
_LONGEST_PULL_SECONDS = 600
_LONGEST_TERMINATION_SECONDS = 20


@dataclass(frozen=True)
class _Check:
    """One stands for all the members that are on the same node and revision."""

    snapshot: Snapshot
    group: ProcessGroup
    old: Revision
    node: str
    key: str

    @cached_property
    def trials(self) -> list[Trial]:
        return image_trials.trials_for(self.snapshot, self.group, self.old, self.snapshot.update_revision)


def images_are_usable(snapshot: Snapshot, group: ProcessGroup) -> Outcome | None:
    """The next step of the check, or None once the member may go down."""
    if wait := spec_is_refused(snapshot, group):
        return wait
    if _is_being_scheduled(snapshot, group) and untried_changes(snapshot, group):
        return waits.for_availability(snapshot, group)
    check, pod = _due(snapshot, group), _check_pod(snapshot)
    if check and not pod:
        # A quota may have room for only one helper.
        return surveys.pending(snapshot, group) or _start(check)
    if not pod or not takes_a_member_down(snapshot, group):
        return None
    if pod.deleted:
        # It holds room, on the node and in the quota, that the member's new pod may need.
        if snapshot.now < (moment := pod.deleted + _LONGEST_TERMINATION_SECONDS):
            return Wait(Reason.CHECKING, f"the pod {pod.name} is terminating", group.id, moment)
        return _skip(check, f"an earlier pod named {pod.name} is still terminating") if check else None
    if not check or not (running := _check_of(snapshot, pod)):
        return None
    if refusal := _refusal(running, pod):
        return Wait(Reason.IMAGE_UNUSABLE, refusal, group.id)
    images = ", ".join(dict.fromkeys(trial.image for trial in running.trials if trial.must_start))
    message = f"the pod {pod.name} is pulling and trying {images} on the node {running.node}"
    return Wait(Reason.HELPER_RUNNING, message, group.id, _gives_up_at(snapshot, pod))


def spec_is_refused(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """What shows without a pod."""
    problem = image_trials.contradiction(snapshot.revision_of(group), destination_of(snapshot, group))
    blocks = problem and takes_a_member_down(snapshot, group)
    return Wait(Reason.PREFLIGHT_FAILED, problem, group.id) if problem and blocks else None


def untried_changes(snapshot: Snapshot, group: ProcessGroup) -> list[image_trials.ImageChange]:
    return image_trials.changes_to_try(snapshot, snapshot.revision_of(group), destination_of(snapshot, group))


def may_change_user(snapshot: Snapshot, group: ProcessGroup) -> list[image_trials.ImageChange]:
    """The containers that may turn out to run as another user, once their images have been tried."""
    old, new = snapshot.revision_of(group), snapshot.update_revision
    before, after = (snapshot.identity(each) for each in (old or new, new))

    def is_known(name: str) -> bool:
        sides = (identity.container(name) for identity in (before, after))
        return all(each.starts_as("user") is not None for each in sides if each)

    return [c for c in untried_changes(snapshot, group) if c.may_change_user and not is_known(c.container)]


def will_find_user(snapshot: Snapshot, group: ProcessGroup) -> bool:
    return bool(_due(snapshot, group) and may_change_user(snapshot, group))


def collect(snapshot: Snapshot) -> Iterator[Act]:
    """Record what the pod has shown and delete it. One that cannot start stays, for the kubelet to retry."""
    if (pod := _check_pod(snapshot)) is None or pod.deleted:
        return
    check, delete = _check_of(snapshot, pod), gate.delete_helper(pod)
    if check is None or (pod.interrupted and pod.exits):
        yield act(None, delete)
    elif _refusal(check, pod):
        return
    elif pod.interrupted:
        yield _skip(check, f"the node turned the pod {pod.name} away: {pod.trouble}", pod)
    elif all(image_trials.is_over(pod, trial) for trial in check.trials):
        found = {t.image: image_trials.user_found(pod, t) for t in check.trials if t.finds_user}
        reports = []
        # Where admission sets the user, the image's does not matter.
        asked = (t for t in check.trials if (live := pod.live.container(t.name)) and live.user is None)
        if unknown := [t.image for t in asked if t.finds_user and not found[t.image]]:
            cause = pod.trouble or "gave no answer"
            reports = [
                _not_checked(check, f"the USER of {', '.join(unknown)}", f"the pod {pod.name} {cause}")
            ]
        yield act(check.group.id, *reports, *_record(check, list(filter(None, found.values()))), delete)
    elif _gives_up_at(snapshot, pod) <= snapshot.now:
        yield _skip(check, f"the pod {pod.name} has not finished in time", pod)


def _due(snapshot: Snapshot, group: ProcessGroup) -> _Check | None:
    """Nothing is learnt during a turn, whose identities were fixed when it began."""
    old, new, node = snapshot.revision_of(group), snapshot.update_revision, group.pod and group.pod.node
    if not old or not node or old.hash == new.hash or not snapshot.usable or snapshot.cluster.deleting:
        return None
    # A rollout may wait for the flag for so long that the node has dropped the image again.
    goal, policy = snapshot.goal, snapshot.policy
    key = digest(goal.digest, goal.retry, new.number, old.name, node, policy.replace, policy.helper_image)
    if key in new.images.checks or snapshot.in_progress or not takes_a_member_down(snapshot, group):
        return None
    return _Check(snapshot, group, old, node, key) if untried_changes(snapshot, group) else None


def _is_being_scheduled(snapshot: Snapshot, group: ProcessGroup) -> bool:
    """A lost pod that has just come back would otherwise go on to an image that nobody has tried."""
    pod = group.pod
    return bool(pod and not pod.node and not pod.trouble and takes_a_member_down(snapshot, group))


def _check_of(snapshot: Snapshot, pod: Pod) -> _Check | None:
    """None if it is no longer wanted."""
    assert pod.task
    beside = (group for group in reversed(snapshot.members) if group.pod and group.pod.node == pod.node)
    checks = filter(None, (_due(snapshot, group) for group in beside))
    same = (check for check in checks if check.key == pod.task.key)
    return next((c for c in same if {trial.name for trial in c.trials} <= set(pod.task.containers)), None)


def _start(check: _Check) -> Outcome:
    snapshot, name, causes = check.snapshot, _pod_name(check.snapshot), []
    if (Kind.POD, name) in snapshot.objects:
        return _skip(check, f"another pod has the name {name}")
    for body in _pods_to_offer(check):
        question = DryRun(f"image check {digest(body)}", Kind.POD, under_scratch_name(body))
        answer = ask(snapshot, question, check.group.id, lambda _: None, answer_lifetime(snapshot))
        if isinstance(answer, Wait):
            return answer
        create = act(check.group.id, Create(Kind.POD, body))
        refusal = refused[1] if (refused := snapshot.is_refused(create)) else answer
        if refusal.ok:
            return create
        causes.append(refusal.text)
    return _skip(check, f"the pod {name} is refused: {causes[0]}")


def _pods_to_offer(check: _Check) -> Iterator[Json]:
    """Admission may refuse a seccomp profile, or have come to demand runAsNonRoot since the old pod began.

    An old image that the kubelet then refuses has shown itself to be root.
    """
    snapshot, new = check.snapshot, check.snapshot.update_revision
    strict = [
        t if t.must_start else replace(t, run_as=t.run_as | {"runAsNonRoot": True}) for t in check.trials
    ]
    for trials, plain in ((check.trials, False), (check.trials, True), (strict, False)):
        errand = Errand(check.key, new.name, snapshot.identity(new), check.node, plain)
        yield image_check_pod(snapshot, errand, _pod_name(snapshot), trials)


def _skip(check: _Check, cause: str, pod: Pod | None = None) -> Act:
    images = ", ".join(dict.fromkeys(trial.image for trial in check.trials if trial.must_start))
    report = _not_checked(check, f"{images} on the node {check.node}", cause)
    return act(check.group.id, report, *_record(check, ()), *([gate.delete_helper(pod)] if pod else []))


def _not_checked(check: _Check, what: str, cause: str) -> Report:
    detail = f"not checked: {what}, because {cause.rstrip('.')}. The rollout goes on"
    reason, fields = Reason.IMAGE_NOT_CHECKED, {"message": detail}
    return Report("Image not checked", reason, check.group.id, fields, detail, check.key, warning=True)


def _record(check: _Check, found: Sequence[ImageUser]) -> Iterator[Patch]:
    """Each revision keeps its own images' users, so that they last as long as a claim names it.

    The newest comes last, since it says that the check is over.
    """
    snapshot, old, new = check.snapshot, check.old, check.snapshot.update_revision
    in_use = {snapshot.revision_name(group) for group in snapshot.groups}
    fresh = [*image_trials.users_in_status(snapshot, check.group, old), *found]
    # StopAll needs every member's check at once.
    remembered = max(_MOST_CHECKS_REMEMBERED, len(snapshot.groups))
    for revision in (old, new):
        known = [user for _, user in snapshot.image_users.of(revision)]
        # A tag may have moved. But what files have been prepared for must not change under them.
        users = {u.image: u for u in ((*fresh, *known) if revision.name in in_use else (*known, *fresh))}
        own = images_on_claims(revision.template["spec"], snapshot.desired.claim_templates).values()
        checks = (*revision.images.checks, check.key) if revision is new else ()
        record = ImageRecord(
            tuple(users[image] for image in sorted(users.keys() & own)), checks[-remembered:]
        )
        if record != revision.images:
            yield annotate(revision, {names.IMAGES: encode(record)})


def _refusal(check: _Check, pod: Pod) -> str | None:
    return next(filter(None, (image_trials.refusal_of(pod, trial) for trial in check.trials)), None)


def _gives_up_at(snapshot: Snapshot, pod: Pod) -> float:
    """A pod whose sandbox cannot be made looks the same as one that pulls a large image."""
    return pod.created + max(snapshot.deadline, _LONGEST_PULL_SECONDS)


def _pod_name(snapshot: Snapshot) -> str:
    return f"{snapshot.desired.name}-image-check"


def _check_pod(snapshot: Snapshot) -> Pod | None:
    return next((pod for pod in snapshot.unsettled_pods if pod.task and pod.task.role == "image"), None)
