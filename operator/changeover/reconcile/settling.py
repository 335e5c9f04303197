"""Carries the members that need nothing from one pass to the next. `model/settled.py` says why."""

from dataclasses import replace

from changeover.api.reasons import Reason
from changeover.reconcile.decide import Decision
from changeover.reconcile.model import Kind, ProcessGroup, Snapshot
from changeover.reconcile.model.groups import retired_ordinals
from changeover.reconcile.model.settled import NONE_SETTLED, Settled, SettledMember

_HELD = frozenset(
    {
        Reason.PARTITIONED,
        Reason.PAUSED,
        Reason.REPLACEMENT_DISABLED,
        Reason.WAITING_FOR_DELETION,
        Reason.WINDOW_CLOSED,
    }
)
"""An outdated member with one of these waits is settled too: choosing the next turn looks at every member."""


def settled_after(snapshot: Snapshot, decision: Decision) -> Settled:
    """Only a pass in which every sub-reconciler ran, and none acted, adds members."""
    if not decision.is_complete:
        return snapshot.settled
    if not decision.waits or not (basis := _basis(snapshot)):
        return NONE_SETTLED
    busy = {wait.group for wait in decision.waits if wait.reason not in _HELD}
    pods, new = {pod.name: pod for pod in snapshot.unsettled_pods}, {}
    for group in snapshot.unsettled_members:
        if group.id not in busy and _is_plain(snapshot, group):
            claims = (*group.claims.values(), *group.replaced)
            keys = ((Kind.POD, group.id), *((Kind.CLAIM, claim.name) for claim in claims))
            objects = {key: snapshot.objects[key] for key in keys}
            new[group.ordinal] = SettledMember(group, pods[group.id], objects)
    return snapshot.settled.with_members(new, basis) if new else snapshot.settled


def with_settled(snapshot: Snapshot, settled: Settled) -> Snapshot:
    """The snapshot, with those of an earlier pass's settled members that still are."""
    if not settled.members:
        return snapshot
    carried = replace(snapshot, settled=settled.without_changed(snapshot.objects))
    return carried if _basis(carried) == settled.basis else snapshot


def _basis(snapshot: Snapshot) -> tuple[object, ...] | None:
    """None where one member's needs may depend on another's, or on a refusal."""
    cluster, opening, claims = snapshot.cluster, snapshot.opening, snapshot.unsettled_claims
    is_simple = snapshot.workload.creates_pods and not snapshot.sources and not snapshot.refusals
    turns = (
        *(claim.turn for claim in claims),
        *(t for r in snapshot.revisions.values() for t in r.turns.values()),
    )
    renumbers = retired_ordinals(claims) or any(turn and turn.successor is not None for turn in turns)
    if not is_simple or renumbers or cluster.deleting or not snapshot.usable:
        return None
    return (
        (cluster.uid, cluster.generation, cluster.retry),
        (snapshot.enrolled.uid, snapshot.enrolled.generation) if snapshot.enrolled else None,
        snapshot.desired,
        snapshot.policy,
        snapshot.revisions,
        snapshot.update_revision,
        opening and (opening.start if snapshot.now < opening.start else "open"),
    )


def _is_plain(snapshot: Snapshot, group: ProcessGroup) -> bool:
    """It serves, and nothing about it waits for a time or for another group."""
    claims = group.claims.values()
    return (
        group.available
        and not (group.turn or group.staged or group.unprepared)
        and len(claims) == len(snapshot.desired.claim_templates)
        and all(claim.record.served and not (claim.record.failure or claim.request) for claim in claims)
    )
