"""The turn of a member whose node is gone: it leaves, and joins again under its own name on empty claims.

Migrate's order would not do: quorum software takes no new member while it still counts a dead one.
"""

from dataclasses import replace

from changeover.api import names
from changeover.api.spec import NO_DATA_STEP
from changeover.reconcile.checks import gate, hooks, preflight, waits
from changeover.reconcile.manifests.claims import new_claim, new_record, save_all, save_turn
from changeover.reconcile.model import Outcome, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.records import encode
from changeover.reconcile.model.reports import turn_ends
from changeover.reconcile.strategies.protocol import DataStrategy


class Rejoin(DataStrategy):
    """It ends with the new claims. From there the turn is an ordinary one, and can be repaired."""

    def check(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Turn | Wait:
        # Without the time, the dry runs are the same questions in every pass.
        claims = _empty_claims(snapshot, group, replace(turn, started=0))
        return preflight.claims_admitted(snapshot, group, claims) or turn

    def has_moved_data(self, group: ProcessGroup, turn: Turn) -> bool:
        return False

    def move_data(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
        if snapshot.problems:
            return waits.for_valid_spec(group)
        is_off = snapshot.spec.replacement.replace_failed_after_seconds is None
        if group.position is None or (is_off and turn.rejoin == "Leaving"):
            return _withdraw(snapshot, group, turn)
        # A hook may be tried for long, and each try may be the one that changes the membership.
        if wait := gate.others_can_stand_in(snapshot, group):
            return wait
        if turn.rejoin == "Leaving":
            has_left = save_turn(snapshot, group, replace(turn, rejoin="Joining"))
            return hooks.leave(snapshot, group) or act(group.id, has_left)
        return hooks.join(snapshot, group) or act(group.id, *_empty_claims(snapshot, group, turn))


def _withdraw(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
    """A hook that failed may still have had its effect, so the member joins before it next gets a pod."""
    records = {name: replace(claim.record, departed="Leaving") for name, claim in group.claims.items()}
    ended = turn_ends(snapshot, group, turn, "Superseded")
    return act(group.id, *save_all(snapshot, group, None, records), ended, confirm=True)


def _empty_claims(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> list[Create]:
    """Each replaces an old claim by existing. The one that takes over the turn comes last."""
    holder, creates = group.turn_holder, []
    old = (claim for claim in group.claims.values() if claim.record.copied_for != turn.id)
    for claim in sorted(old, key=lambda claim: claim is holder):
        template = claim.record.template
        record = new_record(snapshot, template, group.ordinal, turn.target, turn.requested, turn.admitted)
        record = replace(record, generation=group.next_generation, copied_for=turn.id, replaces_failed=True)
        creates.append(new_claim(snapshot, replace(group, is_successor=True), record))
    rest = replace(turn, rejoin=None, method=NO_DATA_STEP)
    creates[-1].body["metadata"]["annotations"][names.TURN] = encode(rest)
    return creates
