"""Applies persistentVolumeClaimRetentionPolicy. No other sub-reconciler lets go of a group's data."""

from collections.abc import Iterator

from changeover.api import names
from changeover.reconcile.manifests.claims import dies_with_cluster
from changeover.reconcile.model import Outcome, Snapshot, act
from changeover.reconcile.model.actions import Delete, Patch


def apply_retention(snapshot: Snapshot) -> Iterator[Outcome]:
    dies = dies_with_cluster(snapshot)
    for claim in snapshot.unsettled_claims if snapshot.workload.manages_storage else ():
        # A failed member's claim may hold writes that no other member got, so only a person deletes it.
        owned = dies and claim.retired != names.RETIRED_WITH_NODE
        if claim.controller and not owned:
            yield act(None, Patch(claim, {"metadata": {"ownerReferences": list(claim.other_owners)}}))
        elif owned and not claim.controller and not claim.deleted and snapshot.usable:
            owners = [*claim.other_owners, snapshot.cluster.owner_reference]
            # An orphaning deletion of the cluster takes the reference away too, and must not be undone.
            yield act(None, Patch(claim, {"metadata": {"ownerReferences": owners}}), confirm=True)
    if not snapshot.usable or snapshot.spec.persistent_volume_claim_retention_policy.when_scaled != "Delete":
        return
    for group in snapshot.surplus:
        # The policy must say Delete both now and when the group was removed, as for a StatefulSet.
        # It does not cover a claim that the pod template names.
        own = (claim for key, claim in group.claims.items() if key not in snapshot.desired.named_claims)
        left = (claim for claim in own if claim.record.departed != "Leaving")
        spent = [claim for claim in left if claim.record.expendable and not claim.deleted]
        if spent and not group.pod and not group.helper:
            yield act(group.id, *map(Delete, spent), confirm=True)
