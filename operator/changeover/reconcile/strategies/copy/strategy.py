"""The steps of a Copy: bind new claims, copy beside the member, copy in its place, and switch to them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from changeover.api import names
from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.reconcile.checks import gate, preflight, waits
from changeover.reconcile.checks.needs import still_suits
from changeover.reconcile.manifests.claims import annotate, save_record, update_records
from changeover.reconcile.model import Act, Kind, Outcome, Pod, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.pod import Exit
from changeover.reconcile.model.records import Failure, Found, Role, encode
from changeover.reconcile.model.reports import helper_failed
from changeover.reconcile.model.survey import Survey
from changeover.reconcile.strategies.copy import limits, live
from changeover.reconcile.strategies.copy.helpers import bind_helper, copy_helper
from changeover.reconcile.strategies.copy.new_claims import (
    are_bound,
    claims_to_create,
    create_claim,
    helper_beside,
    staged_claims,
    tidy,
)
from changeover.reconcile.strategies.helper_results import (
    cancel_helper,
    clear_interrupted,
    give_up,
    owners_found,
    with_found,
)
from changeover.reconcile.strategies.ownership import Unmappable
from changeover.reconcile.strategies.protocol import DataStrategy

_BYTES_A_SECOND = 100 << 20
_SURVEYS_A_COPY = 20
WAY_OUT = (
    "Copy reads as the old user, which is root if that was unset. Relax the policy for the move, "
    "or first name the image's user in runAsUser under the strategy Keep"
)


class Copy(DataStrategy):
    makes_new_claims = True
    runs_helpers = True
    consequence: ClassVar[str] = (
        "Copy gives the claims new names, so `changeover release` cannot go back to a StatefulSet afterwards."
    )

    def check(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Turn | Wait:
        for name in turn.moves:
            if snapshot.desired.claim_templates[name]["spec"].get("volumeMode") == "Block":
                cause = f"the claim template {name} is a block device, which Copy never touches"
                message = f"{cause}. Use Migrate, or revert it"
                return Wait(Reason.CLAIM_CHANGE_NEEDS_NEW_CLAIMS, message, group.id)

        def helpers(turn: Turn) -> list[Json]:
            binds = not are_bound(group, turn) and not helper_beside(snapshot, group, "bind")
            builders = (copy_helper, bind_helper) if binds else (copy_helper,)
            return [build(snapshot, group, turn) for build in builders]

        # The helper mounts both the old claims and the new ones.
        old = (group.claims[name].record.owners.fs_group for name in turn.moves)
        fs_groups = {turn.admitted.fs_group, *old}
        try:
            checked = limits.obstacle(snapshot, group, turn) or preflight.helpers_admitted(
                snapshot, group, turn, helpers, WAY_OUT, fs_groups if len(fs_groups) == 1 else ()
            )
        except Unmappable as error:
            return Wait(error.reason, str(error), group.id)
        if isinstance(checked, Wait):
            return checked
        return preflight.claims_admitted(snapshot, group, claims_to_create(snapshot, group, turn)) or checked

    def warning(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> str:
        return " ".join((*limits.losses(snapshot, group, turn), self.consequence))

    def seconds_to_move(self, snapshot: Snapshot, survey: Survey) -> float:
        return live.seconds_for_changes(survey) if live.is_possible_on(survey) else seconds_to_copy(survey)

    def prepare(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
        is_bound = are_bound(group, turn)
        step = (live.copy_beside if is_bound else _bind)(snapshot, group, turn)
        return (
            _fail(snapshot, group, turn, step, "precopy" if is_bound else "bind")
            if isinstance(step, str)
            else step
        )

    def move_data(self, snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
        if _has_switched(group, turn):
            if group.helper:
                return act(group.id, gate.delete_helper(group.helper))
            return super().move_data(snapshot, group, turn)
        # A copy that has been made outlasts an edit that changes nothing for the data.
        is_made = group.helper is not None and still_suits(
            snapshot, turn, staged_claims(group, turn).values()
        )
        wanted = bool(snapshot.problems) or snapshot.goal.digest == turn.goal.digest or is_made
        if not wanted or not are_bound(group, turn) or any(name not in group.claims for name in turn.moves):
            return give_up(snapshot, group, turn)
        if group.helper is None:
            if earlier := helper_beside(snapshot, group, "precopy") or helper_beside(snapshot, group, "bind"):
                return (
                    waits.for_helper_to_go(snapshot, group, earlier)
                    if earlier.deleted
                    else act(group.id, gate.delete_helper(earlier))
                )
            # On a stale view, this would copy over claims that are in use, or that hold the only copy.
            return act(group.id, Create(Kind.POD, copy_helper(snapshot, group, turn)), confirm=True)
        result = group.helper.result
        assert result, "only a finished helper is collected"
        if result.code:
            return give_up(snapshot, group, turn, f"its copy failed: {result.message}")
        return self.use_copy(group, turn, group.helper, result)

    def while_helper_runs(
        self, snapshot: Snapshot, group: ProcessGroup, turn: Turn, helper: Pod
    ) -> Outcome | None:
        if helper.phase == "Running":
            return live.follow_copy(snapshot, group, helper)
        # A copy that is not wanted is given up, whatever follows it.
        is_unwanted = snapshot.usable and turn.goal.digest != snapshot.goal.digest
        return (cancel_helper(snapshot, group, helper) if is_unwanted else None) or waits.for_helper(
            group, helper
        )

    def has_moved_data(self, group: ProcessGroup, turn: Turn) -> bool:
        return _has_switched(group, turn) and super().has_moved_data(group, turn)

    def clean_up(self, snapshot: Snapshot) -> Iterable[Outcome]:
        return tidy(snapshot)

    def use_copy(self, group: ProcessGroup, turn: Turn, helper: Pod, result: Exit) -> Act:
        """Switch to the new claims.

        Only a helper's success may lead here, which means that it has compared every file with the source:
        a database starts happily on an empty claim.
        """
        found, holder = found_by(result, group, turn), group.turn_holder
        staged = staged_claims(group, turn)
        switch = staged.get(holder.record.template if holder else "") or next(iter(staged.values()))
        patches = []
        for name, claim in sorted(staged.items(), key=lambda item: item[1] is switch):
            source = group.claims[name].record
            record = replace(
                claim.record.with_retired_ordinals(source.retired_ordinals),
                found=found[name],
                served=source.served,
                saved_modes=source.saved_modes,
                precopied=False,
            )
            if claim is switch:
                takes_turn = {names.TURN: encode(turn)} if holder and holder.record.template == name else {}
                patches.append(
                    annotate(claim, {names.CLAIM_RECORD: encode(replace(record, staged=None)), **takes_turn})
                )
            else:
                patches += save_record(claim, record)
        return act(group.id, *patches, gate.delete_helper(helper), confirm=True)


def seconds_to_copy(survey: Survey) -> float:
    """To copy, sync and verify all of it."""
    return survey.bytes / _BYTES_A_SECOND + _SURVEYS_A_COPY * survey.seconds


def found_by(result: Exit, group: ProcessGroup, turn: Turn) -> dict[str, Found | None]:
    """By template, what is known of the image's own user once the readers have seen the files."""
    seen, found = owners_found(result, turn), {}
    for name in turn.moves:
        source = group.claims[name].record
        owners = source.owners.owners_of(name)
        news = None if all(c.user and c.group is not None for c in owners) else seen.get(name)
        found[name] = with_found(source, news, user_was_unknown=not any(c.user for c in owners))
    return found


def _bind(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | str:
    """Bind the new claims, empty, on the old pod's node. The kubelet gives them the new fsGroup."""
    if outcome := preflight.helper_image_has_run(snapshot, group, turn):
        return outcome
    if missing := claims_to_create(snapshot, group, turn):
        return act(group.id, *missing)
    binder, staged = helper_beside(snapshot, group, "bind"), staged_claims(group, turn).values()
    if binder is None:
        return act(group.id, Create(Kind.POD, bind_helper(snapshot, group, turn)))
    if binder.deleted:
        return waits.for_helper_to_go(snapshot, group, binder)
    names_old_claims = any(claim.name in binder.claims for claim in group.claims.values())
    if names_old_claims and not binder.node and group.pod and group.pod.node:
        # The member was scheduled first. On a ReadWriteOncePod claim, this one never would be.
        return act(group.id, gate.delete_helper(binder))
    if binder.volume_is_elsewhere and turn.node and not any(c.node for c in staged):
        # The class binds at once, wherever it likes. New claims name the node instead.
        records = (replace(claim.record, generation=group.next_generation) for claim in staged)
        pinned = (create_claim(snapshot, group, turn, record, turn.node) for record in records)
        return act(group.id, gate.delete_helper(binder), *pinned)
    result = binder.result
    if result is None:
        listed = ", ".join(claim.name for claim in staged)
        message = f"the new claims {listed} are not ready: the pod {binder.name} {binder.activity}"
        return Wait(Reason.CLAIM_UNBOUND, message, group.id)
    if result.code and binder.interrupted:
        return clear_interrupted(snapshot, group.id, binder)
    if result.code:
        return f"its new claims cannot be used: {result.message}"
    bound = update_records(staged, lambda record: replace(record, staged="Bound"))
    return limits.obstacle_after_binding(snapshot, group, turn, result) or act(
        group.id, *bound, gate.delete_helper(binder)
    )


def _fail(snapshot: Snapshot, group: ProcessGroup, turn: Turn, failure: str, role: Role) -> Act:
    """For a helper beside the member, which stays up."""
    holder, helper = group.turn_holder, helper_beside(snapshot, group, role)
    assert holder and helper
    failed = save_record(holder, replace(holder.record, failure=Failure(turn.goal, failure)))
    return act(group.id, *failed, helper_failed(group, failure, helper.uid), gate.delete_helper(helper))


def _has_switched(group: ProcessGroup, turn: Turn) -> bool:
    return all(
        name in group.claims and group.claims[name].record.copied_for == turn.id for name in turn.moves
    )
