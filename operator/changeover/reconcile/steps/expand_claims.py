"""Expands claims in place when their template grows."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.reconcile.actions import CHECK_UNDER_WAY, Outcome, Report, act
from changeover.reconcile.build.claims import annotate
from changeover.reconcile.needs import cannot_grow, changes_class, grows_to
from changeover.reconcile.records import encode
from changeover.reconcile.snapshot import Snapshot


def expand_claims(snapshot: Snapshot) -> Iterator[Outcome]:
    for group in snapshot.members if snapshot.usable else ():
        for claim in () if group.turn else group.claims.values():
            size = grows_to(snapshot, claim)
            if not size or not claim.bound or changes_class(snapshot, claim) is not None:
                continue
            if (refusal := cannot_grow(snapshot, claim)) and snapshot.now < refusal.retry_at:
                # It becomes a replacement, or a stall, unless the class is changed to allow it.
                yield replace(CHECK_UNDER_WAY, until=refusal.retry_at)
                continue
            record = encode(replace(claim.record, size=size))
            patch = annotate(
                claim, {names.CLAIM_RECORD: record}, spec={"resources": {"requests": {"storage": size}}}
            )
            fields = {"claim": claim.name, "live": claim.size, "desired": size}
            yield act(
                group.id, patch, Report("Expand claim", Reason.CLAIM_TEMPLATE_CHANGED, group.id, fields)
            )
