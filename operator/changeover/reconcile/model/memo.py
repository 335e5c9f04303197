"""Decorators that keep a result for as long as it cannot change. Callers must not modify it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from changeover.reconcile.model.groups import ProcessGroup
from changeover.reconcile.model.snapshot import Snapshot

_Result = TypeVar("_Result")


def per_snapshot(compute: Callable[[Snapshot], _Result]) -> Callable[[Snapshot], _Result]:
    @wraps(compute)
    def remembered(snapshot: Snapshot) -> _Result:
        if compute not in snapshot.results:
            snapshot.results[compute] = compute(snapshot)
        result: _Result = snapshot.results[compute]
        return result

    return remembered


def per_settled_member(
    compute: Callable[[Snapshot, ProcessGroup], _Result],
) -> Callable[[Snapshot, ProcessGroup], _Result]:
    """For a function that depends only on the member, and on the basis in `settling.py`."""

    @wraps(compute)
    def remembered(snapshot: Snapshot, group: ProcessGroup) -> _Result:
        member = snapshot.settled.members.get(group.ordinal)
        if member is None or member.group is not group:
            return compute(snapshot, group)
        if compute not in member.results:
            member.results[compute] = compute(snapshot, group)
        result: _Result = member.results[compute]
        return result

    return remembered
