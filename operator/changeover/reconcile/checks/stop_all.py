"""`sharedClaims: StopAll`: which shared claims have to be handed over, and which pods may run meanwhile.

Such a claim gets a record of its own, which says whose its files are, and a turn of its own. From that
turn's first write to its last, the workloads that it lists are stopped. `turn/stop_all/` takes the steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from changeover.api.reasons import Reason
from changeover.api.spec import SharedClaims
from changeover.api.template import digest
from changeover.reconcile.identity.identity import Identity, all_claims, named_claims
from changeover.reconcile.identity.shared import is_another_owner, part_of, writers_of
from changeover.reconcile.model import Claim, Kind, ProcessGroup, Snapshot, Turn, Wait
from changeover.reconcile.model.objects import Revision
from changeover.reconcile.model.questions import Lookup
from changeover.reconcile.model.records import Failure, Goal

_TOGETHER = "it goes down together with the others that mount the claim"


@dataclass(frozen=True, slots=True)
class SharedClaim:
    name: str
    workloads: tuple[Snapshot, ...]
    """Those that mount it, even read-only, or that its turn has stopped."""
    claim: Claim | None
    """None until it has its record."""

    @property
    def turn(self) -> Turn | None:
        return self.claim.turn if self.claim else None

    @property
    def goal(self) -> Goal:
        return Goal(digest([each.goal.digest for each in self.workloads]), self.workloads[0].cluster.retry)

    @property
    def failure(self) -> Failure | None:
        """At the present goal. It is not tried again."""
        failure = self.claim.record.failure if self.claim else None
        return failure if failure and self.goal.covers(failure.goal) else None

    @property
    def stops_all(self) -> bool:
        """A revert may take StopAll away too. The files still have to go back if no pod has come up."""
        mode = self.workloads[0].spec.replacement.shared_claims
        has_not_served = self.claim is not None and not self.claim.record.served
        return mode is SharedClaims.STOP_ALL or (mode is None and has_not_served)

    @property
    def changes_owner(self) -> bool:
        """The spec asks for other owners than its files have."""
        if self.claim:
            suits = (self.suits(each, each.update_revision) for each in self.workloads)
            return bool(self.claim.record.preparing) or not all(suits)
        lookup = self.workloads[0].answers.get(Lookup(Kind.CLAIM, self.name))
        return not (lookup and lookup.ok) and any(
            is_another_owner(requested, self.writers(each, each.update_revision))
            for each in self.workloads
            for _, requested, _ in self.in_use(each)
        )

    @property
    def is_due(self) -> bool:
        has_members = any(each.members for each in self.workloads)
        return not self.turn and self.stops_all and has_members and self.changes_owner

    def writers(self, snapshot: Snapshot, revision: Revision, identity: Identity | None = None) -> Identity:
        identity = identity or snapshot.identity(revision)
        return writers_of(self.name, identity, revision.template["spec"], snapshot.workload_id)

    def suits(self, snapshot: Snapshot, revision: Revision) -> bool:
        """Whether its record says that the files are ready for this revision's pods."""
        assert self.claim
        recorded = part_of(self.claim.record.requested, snapshot.workload_id)
        return not is_another_owner(recorded, self.writers(snapshot, revision))

    def in_use(self, snapshot: Snapshot) -> Iterator[tuple[Revision, Identity, Identity]]:
        """The revisions that the members run or come from, with their writers before and after admission."""
        found: dict[tuple[str | None, Identity | None], None] = {}
        for group in snapshot.members:
            if group.turn and group.in_progress:
                found[group.turn.origin, group.turn.origin_owners] = None
            live = group.pod.live if group.pod else group.record.owners if group.record else None
            found[snapshot.revision_name(group), live] = None
        for name, live in found:
            if revision := snapshot.revisions.get(name or ""):
                yield revision, self.writers(snapshot, revision), self.writers(snapshot, revision, live)


def shared_claims_of(snapshot: Snapshot) -> list[SharedClaim]:
    """The whole cluster's, by name: those that have a record and, under StopAll, those that may need one."""
    recorded = {claim.name: claim for claim in snapshot.shared_claims}
    names = set(recorded)
    if snapshot.spec.replacement.shared_claims is SharedClaims.STOP_ALL:
        names.update(name for each in snapshot.all_workloads for name in left_alone_by(each))
    found = []
    for name in sorted(names):
        claim = recorded.get(name)
        stopped = dict(claim.turn.targets) if claim and claim.turn else {}
        workloads = tuple(
            each
            for each in snapshot.all_workloads
            if _key(each) in stopped or _mounts(each.update_revision, name)
        )
        found += [SharedClaim(name, workloads, claim)] if workloads else []
    return found


def left_alone_by(snapshot: Snapshot) -> list[str]:
    """The claims that its pods may write to, and that their own turns do not hand over."""
    desired = snapshot.desired
    named = named_claims(desired.template["spec"]).items()
    mounted = (name for volume, name in named if volume not in desired.claim_templates)
    return [name for name in dict.fromkeys(mounted) if name not in desired.named_claims.values()]


def target_of(snapshot: Snapshot) -> Revision | None:
    """While a workload is stopped: the revision that its members are prepared for, whatever the spec says."""
    if (claim := stopped_for(snapshot)) is None:
        return None
    assert claim.turn
    return snapshot.revisions.get(dict(claim.turn.targets)[_key(snapshot)], snapshot.update_revision)


def stopped_for(snapshot: Snapshot) -> Claim | None:
    turns = ((claim, claim.turn) for claim in snapshot.shared_claims)
    return next((claim for claim, turn in turns if turn and _key(snapshot) in dict(turn.targets)), None)


def due_for(snapshot: Snapshot) -> SharedClaim | None:
    own = (each for each in shared_claims_of(snapshot) if any(w is snapshot for w in each.workloads))
    return next((each for each in own if each.is_due), None)


def waits_for_the_others(
    snapshot: Snapshot, group: ProcessGroup, target: Revision, *, is_replacement: bool
) -> Wait | None:
    """A member that went down alone could not start again before the others had gone down too."""
    if (shared := due_for(snapshot)) is None:
        return None
    new = shared.writers(snapshot, target)
    if not is_replacement and not any(is_another_owner(old, new) for _, old, _ in shared.in_use(snapshot)):
        return None
    return Wait(Reason.WAITING_FOR_TURN, f"{_TOGETHER} {shared.name}", group.id)


def only_waits_for_the_others(wait: Wait) -> bool:
    return wait.message.startswith(_TOGETHER)


def may_start(snapshot: Snapshot, group: ProcessGroup, revision: Revision) -> Wait | None:
    """Asked before every pod: none starts on files that are between two owners, or are no longer its own."""
    if claim := stopped_for(snapshot):
        return Wait(Reason.WAITING_FOR_TURN, f"the shared claim {claim.name} is being handed over", group.id)
    for claim in (each for each in snapshot.shared_claims if _mounts(revision, each.name)):
        shared = SharedClaim(claim.name, (snapshot,), claim)
        if claim.turn or claim.record.preparing or not shared.suits(snapshot, revision):
            message = f"the files of the shared claim {claim.name} are not prepared for its pod"
            return Wait(Reason.GROUP_UNAVAILABLE, message, group.id)
    return None


def _mounts(revision: Revision, claim: str) -> bool:
    return claim in all_claims(revision.template["spec"])


def _key(snapshot: Snapshot) -> str:
    return snapshot.workload_id or ""
