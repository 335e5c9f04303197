"""Annotates the claims that the operator finds, as it does those that it creates, against pruning."""

from collections.abc import Iterator

from changeover.reconcile.manifests.claims import annotate
from changeover.reconcile.model import Claim, Outcome, Snapshot, act


def protect_claims(snapshot: Snapshot) -> Iterator[Outcome]:
    for claim in snapshot.unsettled_objects if snapshot.workload.manages_storage else ():
        if isinstance(claim, Claim) and claim.unprotected and snapshot.owns(claim) and not claim.deleted:
            yield act(None, annotate(claim, dict(claim.unprotected)))
