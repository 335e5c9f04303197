"""Keeps what claims record in step with what has happened to their groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from changeover.reconcile.checks.gate import may_be_evicted_late
from changeover.reconcile.checks.needs import outdated_groups
from changeover.reconcile.manifests.claims import save_turn, update_records
from changeover.reconcile.model import Outcome, ProcessGroup, Snapshot, act
from changeover.reconcile.model.records import ClaimRecord, Failure


def keep_records(snapshot: Snapshot) -> Iterator[Outcome]:
    remembered = _retired_ordinals_to_remember(snapshot)
    for group in snapshot.unsettled_groups:
        if group.turn and not group.in_progress and not may_be_evicted_late(snapshot, group):
            # The turn was saved and the eviction did not follow. It is decided afresh.
            yield act(group.id, save_turn(snapshot, group, None), confirm=True)
        elif not group.turn and not group.is_successor and not group.unprepared:
            change = partial(_updated, snapshot, group, remembered.get(group.ordinal, set()))
            if patches := update_records(group.claims.values(), change):
                yield act(group.id, *patches)


def _updated(snapshot: Snapshot, group: ProcessGroup, retired: set[int], record: ClaimRecord) -> ClaimRecord:
    pod = group.pod
    if pod and not pod.deleted and not record.preparing:
        # Until a group has served, its first pod shows what admission made of the identity.
        if not record.served and pod.live != record.owners:
            record = record.with_new_owners(record.revision, record.requested, pod.live)
        if pod.revision and (pod.revision, pod.requested) != (record.revision, record.requested):
            record = record.with_new_owners(pod.revision, pod.requested, pod.live)
    if group.available and not record.served:
        record = replace(record, served=True)
    if record.failure and snapshot.usable and _is_past(snapshot, record.failure):
        record = replace(record, failure=None)
    if not retired.issubset(record.retired_ordinals):
        record = record.with_retired_ordinals(retired)
    return record


def _is_past(snapshot: Snapshot, failure: Failure) -> bool:
    """`changeover replace --cancel` leaves the goal as it was, and nothing to try again."""
    return not snapshot.goal.covers(failure.goal) or not (snapshot.in_progress or outdated_groups(snapshot))


def _retired_ordinals_to_remember(snapshot: Snapshot) -> dict[int, set[int]]:
    """Two members remember each: the next above it, which scaling down removes last, and the highest."""
    keepers: dict[int, set[int]] = {}
    for retired in snapshot.retired:
        above = [group.ordinal for group in snapshot.members if group.ordinal > retired and group.claims]
        for ordinal in above[:1] + above[-1:]:
            keepers.setdefault(ordinal, set()).add(retired)
    return keepers
