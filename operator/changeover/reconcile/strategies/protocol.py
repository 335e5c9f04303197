"""What a turn asks of a strategy, in the order that it asks. The defaults leave every file as it is."""

from collections.abc import Iterable
from typing import ClassVar, Protocol

from changeover.reconcile.checks import gate
from changeover.reconcile.manifests.claims import save_turn, update_records
from changeover.reconcile.model import Outcome, Pod, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Patch, Write
from changeover.reconcile.model.survey import Survey
from changeover.reconcile.strategies.ownership import files_change


class DataStrategy(Protocol):
    makes_new_claims: ClassVar[bool] = False
    """The data ends up on new claims, so their size and class can change too."""
    runs_helpers: ClassVar[bool] = False

    def claims_with_old_owners(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> set[str]:
        """The claim templates whose files do not suit the turn's new pod."""
        records = (claim.record for claim in group.claims.values())
        return {r.template for r in records if files_change(r, turn.origin_owners, turn.admitted)}

    def check(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Turn | Wait:
        """The turn as it can be carried out, or what would block it. It changes nothing."""
        return turn

    def warning(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> str | None:
        """A lasting consequence, for `changeover plan`."""
        return None

    def seconds_to_move(self, snapshot: Snapshot, survey: Survey) -> float | None:
        """Roughly what one claim adds to its member's downtime. None if no member is down meanwhile."""
        return 0

    def successor(self, snapshot: Snapshot, turn: Turn) -> int | None:
        """The ordinal of the group that takes this one's place, if that is another."""
        return None

    def prepare(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
        """The next thing to do while the pod is still up, or None when the turn may begin."""
        return None

    def begin(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> tuple[Patch, list[Write]] | Wait:
        """The write that saves the turn, and those that stop the pod."""
        stop = gate.take_down(snapshot, group, turn)
        return stop if isinstance(stop, Wait) else (save_turn(snapshot, group, turn), stop)

    def move_data(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
        """The next step until `has_moved_data`, or of the whole turn if that has a successor.

        If the group has a helper, that has finished.
        """
        return act(group.id, *record_new_owners(group, turn))

    def while_helper_runs(
        self, snapshot: Snapshot, group: ProcessGroup, turn: Turn, helper: Pod
    ) -> Outcome | None:
        """Overrides the default: to wait, and to cancel a helper that cannot start if a repair is due."""
        return None

    def withdraw_successor(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
        """Begin to take the successor out again. None if that has begun, or it is too late."""
        return None

    def has_moved_data(self, group: ProcessGroup, turn: Turn) -> bool:
        """Whether the new pod may start."""
        return not record_new_owners(group, turn)

    def clean_up(self, snapshot: Snapshot) -> Iterable[Outcome]:
        """Remove what its turns left behind. It is asked in every pass, whichever strategy is chosen."""
        return ()


def record_new_owners(group: ProcessGroup, turn: Turn) -> list[Patch]:
    """Claims learn of a new identity before its pod writes to them, and of a mere new revision after."""
    new, claims = (turn.requested, turn.admitted), group.claims.values()
    stale = (c for c in claims if c.record.preparing or (c.record.requested, c.record.owners) != new)
    return update_records(stale, lambda record: record.with_new_owners(turn.target, *new))
