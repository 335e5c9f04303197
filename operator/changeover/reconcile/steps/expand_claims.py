"""Expands claims in place when their template grows."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.reasons import Reason
from changeover.reconcile.checks.needs import cannot_grow, changes_class, fits_template, grows_to
from changeover.reconcile.manifests.claims import annotate
from changeover.reconcile.model import Claim, Outcome, Snapshot, Wait, act
from changeover.reconcile.model.actions import CHECK_UNDER_WAY, Report
from changeover.reconcile.model.objects import Expansion
from changeover.reconcile.model.records import encode


def expand_claims(snapshot: Snapshot) -> Iterator[Outcome]:
    for group in snapshot.unsettled_members if snapshot.usable and snapshot.workload.manages_storage else ():
        for claim in () if group.turn else group.claims.values():
            size = grows_to(snapshot, claim)
            if not size and claim.expansion and claim.is_expanding and fits_template(snapshot, claim.record):
                yield _unfinished(group.id, claim, claim.expansion)
            if not size or not claim.bound or changes_class(snapshot, claim) is not None:
                continue
            if (refusal := cannot_grow(snapshot, claim)) and snapshot.now < refusal.retry_at:
                # It becomes a replacement, or a stall, unless the class is changed to allow it.
                yield replace(CHECK_UNDER_WAY, until=refusal.retry_at)
                continue
            before = claim.record.grown_from if claim.is_expanding else claim.record.size
            record = encode(replace(claim.record, size=size, grown_from=before))
            patch = annotate(
                claim, {names.CLAIM_RECORD: record}, spec={"resources": {"requests": {"storage": size}}}
            )
            fields = {"claim": claim.name, "live": claim.size, "desired": size}
            yield act(
                group.id, patch, Report("Expand claim", Reason.CLAIM_TEMPLATE_CHANGED, group.id, fields)
            )


def _unfinished(group: str, claim: Claim, expansion: Expansion) -> Wait:
    message = f"its claim {claim.name} has not grown to {claim.size}: {expansion.message}"
    if not expansion.infeasible:
        return Wait(Reason.CLAIM_EXPANDING, message, group)
    advice = "Revert the size in the claim template, or ask for less"
    return Wait(Reason.CLAIM_EXPANSION_FAILED, f"{message.rstrip('.')}. {advice}", group)
