"""Whether a group needs a restart, a replacement or larger claims in order to match the spec."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from changeover.api.causes import Cause
from changeover.api.quantity import size_of
from changeover.api.reasons import Reason
from changeover.reconcile.identity.drift import Change, changes_between, drift
from changeover.reconcile.identity.identity import Identity
from changeover.reconcile.model import Claim, Kind, ProcessGroup, Snapshot, Turn
from changeover.reconcile.model.memo import per_settled_member, per_snapshot
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.questions import Answer
from changeover.reconcile.model.records import ClaimRecord, Failure

CLAIM_TEMPLATES = "volumeClaimTemplates"
_drift = lru_cache(maxsize=1024)(drift)


@dataclass(frozen=True, slots=True)
class Need:
    reason: Reason
    changes: tuple[Change, ...] = ()
    moves: tuple[str, ...] = ()
    """The claim templates whose claims cannot be changed in place."""

    @property
    def is_replacement(self) -> bool:
        return self.reason is not Reason.TEMPLATE_CHANGED


@per_settled_member
def need_of(snapshot: Snapshot, group: ProcessGroup) -> Need | None:
    """None for a group that is up to date, or that does not exist yet."""
    return need_to_reach(snapshot, group, destination_of(snapshot, group))


def need_to_reach(
    snapshot: Snapshot, group: ProcessGroup, target: Revision, *, with_claims: bool = True
) -> Need | None:
    if not (identities := identities_of(snapshot, group)):
        return None
    requested, live = identities
    changes = _drift(requested=requested, live=live, desired=snapshot.identity(target))
    claims = group.claims if with_claims and snapshot.workload.manages_storage else {}
    moves = {name: found for name, claim in claims.items() if (found := _claim_changes(snapshot, claim))}
    claim_changes = tuple(change for found in moves.values() for change in found)
    if group.request:
        return Need(Reason.REQUESTED, changes + claim_changes, tuple(moves))
    if changes or group.half_prepared:
        return Need(Reason.FILE_SECURITY_CONTEXT_CHANGED, changes + claim_changes, tuple(moves))
    if moves:
        return Need(Reason.CLAIM_TEMPLATE_CHANGED, claim_changes, tuple(moves))
    revision = snapshot.revision_of(group)
    return None if revision and revision.hash == target.hash else Need(Reason.TEMPLATE_CHANGED)


def destination_of(snapshot: Snapshot, group: ProcessGroup) -> Revision:
    """The revision that a group's next turn goes to."""
    return revision_for_request(snapshot, group) if group.request else snapshot.update_revision


def revision_for_request(snapshot: Snapshot, group: ProcessGroup) -> Revision:
    """`changeover replace` reaches below the partition too, where a member keeps its revision."""
    own = snapshot.revision_of(group)
    return own if own and (group.position or 0) < snapshot.partition else snapshot.update_revision


@per_snapshot
def outdated_groups(snapshot: Snapshot) -> dict[str, Need]:
    """By group, highest ordinal first: the members whose turn is still to come."""
    waiting = (group for group in reversed(snapshot.members) if not group.in_progress)
    return {group.id: need for group in waiting if (need := need_of(snapshot, group))}


def identities_of(snapshot: Snapshot, group: ProcessGroup) -> tuple[Identity, Identity] | None:
    """The identity that was requested for a group, and the one that it has."""
    if group.pod and not group.unprepared:
        return group.pod.requested, group.pod.live
    if record := group.record:
        return record.requested, record.owners
    revision = snapshot.revision_of(group)
    return (snapshot.identity(revision),) * 2 if revision else None


def failure_of(snapshot: Snapshot, group: ProcessGroup) -> Failure | None:
    """The failure of a helper at the present goal. It is not tried again."""
    failures = (claim.record.failure for claim in group.claims.values())
    return next((failure for failure in failures if failure and snapshot.goal.covers(failure.goal)), None)


def grows_to(snapshot: Snapshot, claim: Claim) -> str | None:
    """The size to expand a claim to: its template has grown past it, or corrects an unfinished expansion."""
    text = _wanted_size(snapshot, claim)
    wanted, recorded, requested = map(size_of, (text, claim.record.size, claim.size))
    corrects = claim.is_expanding and size_of(claim.capacity) < wanted < requested
    return text if corrects or wanted > max(recorded, requested) else None


def fits_template(snapshot: Snapshot, record: ClaimRecord) -> bool:
    """Whether a claim with this record was made for the size and class that the spec asks for now."""
    spec = snapshot.desired.claim_templates[record.template]["spec"]
    wanted = size_of(spec["resources"]["requests"]["storage"]), spec.get("storageClassName")
    return wanted == (size_of(record.size), record.storage_class)


def still_suits(snapshot: Snapshot, turn: Turn, new_claims: Iterable[Claim]) -> bool:
    """Whether the spec asks the same of the data as when the turn began."""
    return (
        snapshot.strategy is turn.method
        and turn.target in snapshot.revisions
        and not changes_between(turn.requested, snapshot.identity(snapshot.update_revision))
        and all(fits_template(snapshot, claim.record) for claim in new_claims)
    )


def cannot_grow(snapshot: Snapshot, claim: Claim) -> Answer | None:
    """The server's word that its class does not allow it."""
    refusal = snapshot.refusals.get(("expand", Kind.CLAIM, claim.name))
    return refusal if refusal and refusal.cause is Cause.NOT_EXPANDABLE else None


def changes_class(snapshot: Snapshot, claim: Claim) -> str | None:
    wanted: str | None = snapshot.desired.claim_templates[claim.record.template]["spec"].get(
        "storageClassName"
    )
    return wanted if wanted not in (claim.record.storage_class, claim.storage_class) else None


def _wanted_size(snapshot: Snapshot, claim: Claim) -> str:
    template = snapshot.desired.claim_templates[claim.record.template]
    return str(template["spec"]["resources"]["requests"]["storage"])


def _claim_changes(snapshot: Snapshot, claim: Claim) -> list[Change]:
    """Only an edit of the template counts: a claim that was made or expanded by hand is left as it is."""
    changes = []
    at = f"{CLAIM_TEMPLATES}[{claim.record.template}]"
    if (storage_class := changes_class(snapshot, claim)) is not None:
        changes.append(Change(f"{at}.storageClassName", None, claim.storage_class, storage_class))
    wanted, sizes = _wanted_size(snapshot, claim), [claim.record.size, claim.size]
    if wanted != claim.record.size:
        # Taking back a size that the volume never reached is no shrink.
        sizes += filter(None, (claim.capacity, claim.record.grown_from) if claim.is_expanding else ())
        shrinks = size_of(wanted) < min(map(size_of, sizes))
        if shrinks or (grows_to(snapshot, claim) and (changes or cannot_grow(snapshot, claim))):
            changes.append(Change(f"{at}.storage", None, claim.size, wanted))
    return changes
