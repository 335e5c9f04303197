"""Reports a bad spec, and stops everything while the cluster is not safe to touch."""

from collections.abc import Iterator

from changeover.api.reasons import Reason
from changeover.reconcile.model import Outcome, Snapshot, Wait


def check_cluster(snapshot: Snapshot) -> Iterator[Outcome]:
    name = snapshot.cluster.name
    yield from snapshot.workload.check(snapshot)
    for found in snapshot.unsettled_objects:
        if found.unreadable and found.cluster == name:
            message = (
                f"The annotation {found.unreadable} of the {found.kind} {found.name} is damaged, or comes "
                "from a later release. Upgrade the operator, or restore the annotation"
            )
            yield Wait(Reason.RECORD_UNREADABLE, message, halts=True)
    if snapshot.problems:
        yield Wait(Reason.INVALID_SPEC, "; ".join(snapshot.problems))
