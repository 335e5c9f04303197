"""The groups of a workload whose pods are named by their ordinals."""

from collections.abc import Iterable

from changeover.reconcile.model import Pod, ProcessGroup, Snapshot
from changeover.reconcile.model.groups import process_groups


def numbered_groups(snapshot: Snapshot, unsettled_pods: Iterable[Pod]) -> tuple[ProcessGroup, ...]:
    return process_groups(
        snapshot.desired.name,
        snapshot.spec,
        unsettled_pods,
        snapshot.unsettled_claims,
        snapshot.revisions.values(),
        snapshot.now,
        snapshot.settled.members,
    )
