"""Which claims have to be surveyed before a replacement, and where the results are kept.

A group's own claim keeps its survey. Shared claims are not ours to annotate, so theirs are on a revision.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.reconcile.checks.needs import failure_of, outdated_groups
from changeover.reconcile.checks.preflight import check_key
from changeover.reconcile.identity.identity import ContainerIdentity, identity_of, key_of, named_claims
from changeover.reconcile.manifests.claims import annotate
from changeover.reconcile.model import Claim, Kind, Pod, ProcessGroup, Snapshot, Wait
from changeover.reconcile.model.actions import Patch
from changeover.reconcile.model.memo import per_snapshot
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.survey import Survey, write_surveys


@dataclass(frozen=True, slots=True)
class MountedClaim:
    """A claim, and a running member that mounts it."""

    name: str
    group: ProcessGroup
    pod: Pod
    owners: Sequence[ContainerIdentity]
    """The containers of that pod whose files are on it."""
    own: Claim | None
    """None for a shared claim."""


def survey_of(snapshot: Snapshot, claim_name: str) -> Survey | None:
    """This rollout's, or else the latest."""
    holders = (snapshot.objects.get((Kind.CLAIM, claim_name)), *snapshot.revisions.values())
    kept = (each.surveys for each in holders if isinstance(each, Claim | Revision) and each.surveys)
    surveys, rollout = (each[claim_name] for each in kept if claim_name in each), check_key(snapshot)
    return max(surveys, key=lambda each: (each.rollout == rollout, each.at), default=None)


def current_survey(snapshot: Snapshot, claim_name: str) -> Survey | None:
    """One that has run, for this rollout."""
    survey = survey_of(snapshot, claim_name)
    return survey if survey and not survey.problem and survey.rollout == check_key(snapshot) else None


def save_survey(snapshot: Snapshot, claim: MountedClaim, survey: Survey) -> Patch:
    holder = claim.own or snapshot.update_revision
    others = {} if claim.own else holder.surveys or {}
    return annotate(holder, {names.SURVEY: write_surveys({**others, claim.name: survey})})


def pending(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    """Every member is surveyed before the first goes down. One that is down already need not wait."""
    if not _is_surveyed(group) or not (waiting := due(snapshot)):
        return None
    return Wait(Reason.WAITING_FOR_TURN, f"the claim {waiting[0].name} is being surveyed", group.id)


@per_snapshot
def due(snapshot: Snapshot) -> list[MountedClaim]:
    """None during a turn: a survey could take the quota or the room that the old pod has freed."""
    request = snapshot.cluster.survey_request
    if not (request or snapshot.policy.replace) or not snapshot.usable or snapshot.cluster.deleting:
        return []
    if any(each.in_progress for each in snapshot.all_workloads):
        return []
    claims = {}
    for claim in mounted_claims(snapshot, snapshot.members[::-1]) if request else ():
        if not (survey := survey_of(snapshot, claim.name)) or survey.request != request:
            claims[claim.name] = claim
    for claim in mounted_claims(snapshot, to_be_replaced(snapshot)) if snapshot.policy.replace else ():
        if _is_out_of_date(snapshot, survey_of(snapshot, claim.name)):
            claims[claim.name] = claim
    return list(claims.values())


@per_snapshot
def to_be_replaced(snapshot: Snapshot) -> list[ProcessGroup]:
    if any(failure_of(snapshot, group) for group in snapshot.unsettled_members):
        return []
    needs = outdated_groups(snapshot)
    groups = (g for g in reversed(snapshot.members) if (need := needs.get(g.id)) and need.is_replacement)
    return [group for group in groups if (group.position or 0) >= snapshot.partition or group.request]


def mounted_claims(snapshot: Snapshot, groups: Sequence[ProcessGroup]) -> list[MountedClaim]:
    """Each once, with the first of these groups that is available and mounts it."""
    found: dict[str, MountedClaim] = {}
    for group in groups:
        for claim in _mounted_by(snapshot, group, group.pod) if _is_surveyed(group) and group.pod else ():
            if claim.owners and claim.pod.node and not (claim.own and claim.own.deleted):
                found.setdefault(claim.name, claim)
    return list(found.values())


def _is_surveyed(group: ProcessGroup) -> bool:
    """`changeover replace` is for a member that crashes, and only a survey tells who can read its files."""
    return group.available or bool(group.request and group.pod and not group.pod.deleted)


def _mounted_by(snapshot: Snapshot, group: ProcessGroup, pod: Pod) -> Iterator[MountedClaim]:
    for key, claim in group.claims.items():
        yield MountedClaim(claim.name, group, pod, pod.live.owners_of(key), claim)
    if revision := snapshot.revisions.get(pod.revision or ""):
        spec = revision.template["spec"]
        for name in named_claims(spec).values():
            asked = identity_of(spec, (), with_named=True).owners_of(key_of(name))
            yield MountedClaim(name, group, pod, [pod.live.container(c.name) or c for c in asked], None)


def _is_out_of_date(snapshot: Snapshot, survey: Survey | None) -> bool:
    key = check_key(snapshot)
    if survey is None or survey.rollout != key:
        return True
    return survey.image_was_missing and snapshot.update_revision.helper_checked == key
