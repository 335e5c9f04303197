"""Keep: the files stay as they are. Every restart works this way too."""

from changeover.reconcile.actions import Outcome, Wait, act
from changeover.reconcile.build.claims import handed_over, rewrite
from changeover.reconcile.groups import ProcessGroup
from changeover.reconcile.records import Turn
from changeover.reconcile.snapshot import Snapshot


def rehearse(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Wait | None:
    return None


def stage(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
    return None


def advance(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
    """Claims learn of a new identity before its pod writes to them.

    A mere new revision can wait for landing.
    """
    patches = [
        patch
        for claim in group.claims.values()
        if claim.record.preparing
        or (claim.record.requested, claim.record.owners) != (turn.requested, turn.admitted)
        for patch in rewrite(claim, handed_over(claim.record, turn.target, turn.requested, turn.admitted))
    ]
    return act(group.id, *patches) if patches else None
