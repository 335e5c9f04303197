"""Expands claims in place when their template grows."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.reconcile.actions import Outcome, Report, act
from changeover.reconcile.build.claims import annotate
from changeover.reconcile.needs import cannot_grow, changes_class, grows_to
from changeover.reconcile.records import encode
from changeover.reconcile.snapshot import Snapshot


def expand_claims(snapshot: Snapshot) -> Iterator[Outcome]:
    for group in snapshot.members if snapshot.usable else ():
        for claim in () if group.turn else group.claims.values():
            size = grows_to(snapshot, claim)
            # What the class does not allow becomes a replacement, or a stall.
            if (
                size
                and claim.bound
                and changes_class(snapshot, claim) is None
                and not cannot_grow(snapshot, claim)
            ):
                record = {names.CLAIM_RECORD: encode(replace(claim.record, size=size))}
                patch = annotate(claim, {**record}, spec={"resources": {"requests": {"storage": size}}})
                fields = {"claim": claim.name, "live": claim.size, "desired": size}
                yield act(
                    group.id, patch, Report("Expand claim", Reason.CLAIM_TEMPLATE_CHANGED, group.id, fields)
                )
