"""The log lines and Events of a turn. Their keys are public interface."""

from dataclasses import asdict
from typing import Literal

from changeover.api.reasons import Reason
from changeover.api.template import changed_paths
from changeover.reconcile.model.actions import Report
from changeover.reconcile.model.groups import ProcessGroup
from changeover.reconcile.model.records import Turn
from changeover.reconcile.model.snapshot import Snapshot

REPLACE = "Replace process group"
RESTART = "Restart process group"
REMOVE = "Remove process group"
RECREATE = "Recreate process group"
FINISH = "Turn finished"
EVENT_REASONS = {FINISH: "TurnFinished"}
"""Where an Event's reason is not its log line's: an Event with a turn's own reason means a disruption."""
_WITHOUT_CHANGES = {
    Reason.REQUESTED: "`changeover replace` gives its files to its user",
    Reason.SHARED_CLAIM: "it mounts a shared claim that is being handed over",
    Reason.MEMBER_FAILED: "its node is gone, so it leaves and joins again on empty claims",
}


def turn_begins(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Report:
    if turn.reason is not Reason.TEMPLATE_CHANGED:
        fields = {"strategy": turn.strategy, "changes": [asdict(change) for change in turn.changes]}
        changes = ", ".join(map(str, turn.changes)) or _WITHOUT_CHANGES.get(turn.reason)
        detail = f"by {turn.strategy}: {changes or 'back to its own identity'}"
        return Report(
            REPLACE, turn.reason, group.id, fields | {"revision": turn.target}, detail, once=turn.id
        )
    old = snapshot.revision_of(group)
    paths = changed_paths(old.template, snapshot.revisions[turn.target].template) if old else ()
    fields = {"paths": list(paths), "revision": turn.target}
    return Report(RESTART, turn.reason, group.id, fields, ", ".join(paths), once=turn.id)


def turn_ends(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, result: Literal["Succeeded", "Failed", "Superseded"]
) -> Report:
    duration = snapshot.now - turn.started
    fields = {"strategy": turn.strategy, "result": result, "duration_seconds": round(duration, 3)}
    detail = f"{result} after {duration:.0f} s"
    return Report(FINISH, turn.reason, group.id, fields, detail, once=f"{turn.id} {result}")


def helper_failed(group: ProcessGroup, failure: str, once: str) -> Report:
    return Report(
        "Helper failed", Reason.HELPER_FAILED, group.id, {"error": failure}, failure, once, warning=True
    )
