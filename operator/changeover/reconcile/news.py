"""What a new status says that the last one did not. This is what makes a line per decision, not per pass."""

from collections.abc import Iterator

from changeover.api.reasons import Reason
from changeover.api.status import Status
from changeover.api.template import digest
from changeover.reconcile.actions import Report
from changeover.reconcile.drift import Change


def news(before: Status, after: Status) -> Iterator[Report]:
    for override in after.admission_overrides or ():
        if override not in (before.admission_overrides or ()):
            change = Change(**dict(override))
            detail = f"admission set {change.field} to {change.live}, and it is never replaced"
            fields = {"changes": [dict(override)]}
            yield Report(
                "Admission overrides the template",
                Reason.ADMISSION_OVERRIDE,
                None,
                fields,
                detail,
                digest(fields),
                True,
            )
    earlier = {group.id: group for group in before.process_groups or ()}
    for group in after.process_groups or ():
        was = earlier.get(group.id)
        waits, waited = (g.waiting_for.reason if g and g.waiting_for else None for g in (group, was))
        if waits == Reason.REPLACEMENT_DISABLED and (
            waited != waits or before.update_revision != after.update_revision
        ):
            fields = {"changes": [dict(change) for change in group.changes or ()]}
            yield Report("Replacement waits for the flag", Reason(group.reason or waits), group.id, fields)
    stalled, was_stalled = (
        c if (c := s.condition("Stalled")) and c.status == "True" else None for s in (after, before)
    )
    if stalled and (not was_stalled or was_stalled.reason != stalled.reason):
        once = digest(stalled.reason, stalled.last_transition_time, stalled.observed_generation)
        yield Report(
            "Cluster is stalled",
            Reason(stalled.reason),
            None,
            {"message": stalled.message},
            stalled.message,
            once,
            True,
        )
    if was_stalled and not stalled:
        yield Report("Cluster is no longer stalled", Reason.PROGRESSING)
