"""The status of the window, and whether the cluster has or wants a place under the fleet's limit."""

from collections.abc import Sequence
from datetime import UTC, datetime

from changeover.api.reasons import REPLACING, TIMED, Reason
from changeover.api.status import QueueStatus, Status, WindowStatus
from changeover.reconcile.checks.needs import failure_of
from changeover.reconcile.checks.scheduling import is_about_the_queue
from changeover.reconcile.model import Snapshot, Wait
from changeover.reconcile.model.objects import timestamp


def window_status(snapshot: Snapshot) -> tuple[WindowStatus | None, float | None]:
    """With the time at which it may change."""
    if (opening := snapshot.opening) is None:
        return None, None
    if opening.start <= snapshot.now:
        return WindowStatus(open=True), opening.end
    return WindowStatus(open=False, opens_at=timestamp(opening.start)), opening.start


def queue_status(snapshot: Snapshot, decided: Sequence[Wait], status: Status) -> QueueStatus | None:
    """`status` is the rest of the new status, which shows only one of the waits `decided` for a group."""
    if snapshot.queue is None:
        return None
    entry, groups = snapshot.queue.entry, status.process_groups or ()
    waits = [group.waiting_for for group in groups if group.waiting_for]
    if proven := admission_in_records(snapshot, entry):
        return proven
    if any(map(is_about_the_queue, decided)):
        keeps = entry is not None and entry.admitted and not snapshot.queue.is_overfull
        return QueueStatus(admitted=keeps, since=entry.since if entry else _moment(snapshot))
    if entry is None:
        return None
    # Whatever is down may be a result of the change, and then the change must not spread. And only an
    # admitted cluster finds out whether the write that begins its turn is still refused.
    is_refused = any(wait.reason is Reason.REQUEST_REFUSED and wait.group for wait in decided)
    if is_refused or not all(map(_is_whole, snapshot.all_workloads)):
        return entry if entry.admitted else None
    stalled = status.condition("Stalled")
    is_held_up = bool(stalled and stalled.status == "True") or any(wait.blocked for wait in waits)
    is_about_to_go_on = any(wait.reason in TIMED for wait in waits) and not is_held_up
    return entry if is_about_to_go_on and any(group.reason in REPLACING for group in groups) else None


def admission_in_records(snapshot: Snapshot, entry: QueueStatus | None) -> QueueStatus | None:
    """A replacement that has begun or failed counts, even if the status that said so was lost."""
    for each in snapshot.all_workloads:
        has_begun = any(group.turn and group.turn.reason in REPLACING for group in each.groups)
        has_begun |= any(claim.turn or claim.record.failure for claim in each.shared_claims)
        if has_begun or any(failure_of(each, group) for group in each.members):
            return QueueStatus(admitted=True, since=entry.since if entry else _moment(snapshot))
    return None


def _is_whole(snapshot: Snapshot) -> bool:
    return not snapshot.workload.is_updating(snapshot) and all(group.available for group in snapshot.members)


def _moment(snapshot: Snapshot) -> str:
    return datetime.fromtimestamp(snapshot.now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
