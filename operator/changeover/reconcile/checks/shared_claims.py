"""Claims that a pod template names. One that something else mounts too is in no member's turn."""

from collections.abc import Iterator, Mapping, Sequence

from changeover.api.reasons import Reason
from changeover.reconcile.checks.access import locked_out
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.checks.needs import need_of
from changeover.reconcile.checks.requests import way_back
from changeover.reconcile.checks.stop_all import left_alone_by
from changeover.reconcile.checks.surveys import current_survey
from changeover.reconcile.identity.identity import Identity, identity_of, key_of, named_claims
from changeover.reconcile.manifests.claims import save_record
from changeover.reconcile.model.actions import Act, Wait, act
from changeover.reconcile.model.cluster import Cluster, Enrollment
from changeover.reconcile.model.groups import ProcessGroup
from changeover.reconcile.model.objects import Claim, Kind, Object, Revision
from changeover.reconcile.model.questions import Answer, WhoMounts
from changeover.reconcile.model.records import ALL_WORKLOADS
from changeover.reconcile.model.snapshot import Snapshot
from changeover.reconcile.model.workload_objects import WorkloadObject


def is_named(claim: Claim) -> bool:
    return claim.record.template == key_of(claim.name)


def is_shared(
    cluster: Cluster, enrollment: Enrollment, objects: Mapping[tuple[Kind, str], Object], name: str
) -> bool:
    claim = objects.get((Kind.CLAIM, name))
    if claim and claim.cluster not in (None, cluster.name):
        return True
    if not isinstance(claim, Claim):
        return False
    if claim.record.workload == ALL_WORKLOADS:
        return True
    if claim.record.workload in (None, enrollment.id):
        return claim.record.shared_with is not None
    holders = (objects.get(each.key) for each in cluster.enrollments if each.id == claim.record.workload)
    return any(_still_uses(holder, claim) for holder in holders)


def _still_uses(workload: Object | None, claim: Claim) -> bool:
    desired = workload.desired if isinstance(workload, WorkloadObject) else None
    if not desired or not is_named(claim) or claim.turn or claim.record.preparing:
        return True
    return claim.name in named_claims(desired.template["spec"]).values()


def who_mounts(workloads: Sequence[Snapshot], group: str | None, claim: str) -> Answer | Wait:
    """Besides these workloads. A pod that is on its way out does not count, and is waited for."""
    snapshot = workloads[0]
    owners = (owner for each in workloads for owner in (each.enrolled, *each.revisions.values()) if owner)
    question = WhoMounts(claim, frozenset((snapshot.cluster.uid, *(owner.uid for owner in owners))))

    def leaving(answer: Answer) -> tuple[Reason, str]:
        return Reason.POD_TERMINATING, f"{answer.text} still mounts its claim {claim}"

    return ask(snapshot, question, group, leaving, answer_lifetime(snapshot))


def mounted_by_others(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """The last word before a replacement. Files that are between two owners have to be finished anyway."""
    need = need_of(snapshot, group)
    if not need or not need.is_replacement or group.half_prepared:
        return None
    for claim in filter(is_named, group.claims.values()):
        answer = who_mounts([snapshot], group.id, claim.name)
        if isinstance(answer, Wait):
            return answer
        if answer.text:
            other = way_back(group) if group.request else ", or revert the last change of user or group"
            message = (
                f"{answer.text} mounts its claim {claim.name} too, so the files cannot change owner. "
                f"Stop that{other}"
            )
            until = answer.at + answer_lifetime(snapshot) + 1
            return Wait(Reason.PREFLIGHT_FAILED, message, group.id, until)
    return None


def would_be_locked_out(
    snapshot: Snapshot, group: ProcessGroup, target: Revision, new: Identity
) -> Wait | None:
    """Only while `sharedClaims` is unset, and only where a survey shows it."""
    if snapshot.spec.replacement.shared_claims or not group.pod or group.in_progress:
        return None
    spec, old = target.template["spec"], group.pod.live
    mounts = identity_of(spec, (), with_named=True)
    groups = spec.get("securityContext", {}).get("supplementalGroups", ())
    recorded = {claim.name for claim in snapshot.shared_claims}
    for name in (name for name in left_alone_by(snapshot) if name not in recorded):
        survey = current_survey(snapshot, name)
        for mounting in mounts.owners_of(key_of(name)):
            before, after = old.container(mounting.name), new.container(mounting.name)
            if not survey or not before or not after:
                continue
            # Only private files keep out a container that just reads.
            is_exposed = key_of(name) in mounting.writes or any(
                each.private for each in survey.owners if each.user == before.user
            )
            if is_exposed and (why := locked_out(survey, before.user, after, old, new, groups)):
                message = (
                    f"the claim {name} is shared, so its files keep their owner, and {why}. Set "
                    "spec.replacement.sharedClaims to StopAll to stop every member and hand it over, or to "
                    "Keep to go on all the same"
                )
                return Wait(Reason.SHARED_CLAIM, message, group.id)
    return None


def follow_pods(snapshot: Snapshot) -> Iterator[Act]:
    """Notes who writes to a shared claim, so that a Reown finds all its owners once it is shared no more."""
    pods = [group.pod for group in snapshot.groups if group.pod]
    if len({pod.revision for pod in pods}) != 1 or not (pod := pods[0]).ready or not pod.revision:
        return
    labelled = (
        each for each in snapshot.unsettled_objects if isinstance(each, Claim) and snapshot.owns(each)
    )
    for claim in filter(is_named, labelled):
        key = claim.record.template
        if key not in snapshot.desired.named_claims and pod.requested.owners_of(key):
            record = claim.record.with_new_owners(pod.revision, pod.requested, pod.live)
            yield from (act(None, patch) for patch in save_record(claim, record))
