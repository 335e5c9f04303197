"""Removes the annotation of `changeover replace` once the member's turn has ended."""

from collections.abc import Iterator

from changeover.api import names
from changeover.reconcile.manifests.claims import annotate
from changeover.reconcile.model import Outcome, Snapshot, act


def clear_requests(snapshot: Snapshot) -> Iterator[Outcome]:
    for group in snapshot.unsettled_groups:
        for claim in group.claims.values():
            if claim.request and not group.request and not group.turn:
                yield act(group.id, annotate(claim, {names.REPLACE: None}))
