"""Compares each group with the spec and begins the next turn. Logs and metrics show a step's name."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api.causes import Cause
from changeover.api.reasons import Reason
from changeover.reconcile.checks import gate, image_check, preflight, stop_all, waits
from changeover.reconcile.checks.answers import ask
from changeover.reconcile.checks.needs import Need, destination_of, outdated_groups
from changeover.reconcile.checks.outages import counts_as_down_at, is_already_down
from changeover.reconcile.model import Outcome, ProcessGroup, Snapshot, Turn, Wait
from changeover.reconcile.model.memo import per_settled_member
from changeover.reconcile.model.questions import Answer, MayEvict
from changeover.reconcile.turn import order
from changeover.reconcile.turn.begin import begin_turn, plan_turn


def replace_misconfigured_process_groups(snapshot: Snapshot) -> Iterator[Outcome]:
    if not snapshot.usable or stop_all.stopped_for(snapshot):
        return
    failures, needs = waits.failed_groups(snapshot), outdated_groups(snapshot)
    yield from failures
    outdated: list[ProcessGroup] = []
    held = []
    for group in (group for group in reversed(snapshot.members) if group.id in needs):
        if not snapshot.workload.takes_turn(snapshot, group):
            continue
        if hold := _hold_on(snapshot, group):
            held.append(hold)
        else:
            outdated.append(group)
    outdated.sort(key=lambda group: not group.request)
    if held and (wait := _template_is_valid(snapshot)):
        yield wait
    if snapshot.on_delete and not failures and not snapshot.in_progress:
        yield from _warn_before_deletion(snapshot, held, needs)
    yield from held
    if outdated and not failures:
        yield _next(snapshot, outdated, needs)
        # A group that stays down goes first in the end, with no event to say so.
        moments = (counts_as_down_at(snapshot, group) for group in outdated)
        if moment := min((each for each in moments if each and each > snapshot.now), default=None):
            yield Wait(Reason.WAITING_FOR_TURN, "another group goes first", outdated[0].id, moment)


@per_settled_member
def _hold_on(snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
    hold = gate.hold_on(snapshot, group, outdated_groups(snapshot)[group.id])
    if not hold and snapshot.on_delete and not group.request and not is_already_down(snapshot, group):
        # It has no pod. Unless none can start without a turn, create_pods begins that turn.
        hold = gate.waits_for_deletion(group)
    return hold and hold.of_workload(snapshot.workload_id)


def _next(snapshot: Snapshot, outdated: list[ProcessGroup], needs: dict[str, Need]) -> Outcome:
    group = order.next_turn(snapshot, [group for group in outdated if not group.helper] or outdated)
    if isinstance(group, Wait):
        return group
    if group.helper:
        return Wait(Reason.HELPER_RUNNING, "an earlier helper is still running", group.id)
    if outcome := image_check.images_are_usable(snapshot, group):
        return outcome
    turn = plan_turn(snapshot, group, needs[group.id], destination_of(snapshot, group))
    if not isinstance(turn, Wait):
        return begin_turn(snapshot, group, turn)
    if (
        turn.reason is Reason.CHECKING
        and not needs[group.id].is_replacement
        and group.pod
        and group.available
    ):
        # The gate's question is next, and need not wait for this answer.
        return replace(turn, asks=(*turn.asks, MayEvict(group.pod.name, group.pod.uid)))
    return turn


def _template_is_valid(snapshot: Snapshot) -> Wait | None:
    """A misspelt field is named even while no group may move."""

    def refusal(answer: Answer) -> tuple[Reason, str] | None:
        invalid = answer.cause is Cause.INVALID
        return (Reason.INVALID_SPEC, f"spec.template: {answer.text}") if invalid else None

    answer = ask(snapshot, preflight.template_dry_run(snapshot, snapshot.update_revision), None, refusal)
    return answer if isinstance(answer, Wait) else None


def _warn_before_deletion(snapshot: Snapshot, held: list[Wait], needs: dict[str, Need]) -> Iterator[Outcome]:
    """Under OnDelete a person takes the pod down, and should know beforehand if its turn would be blocked."""
    name = next((wait.group for wait in held if wait.reason is Reason.WAITING_FOR_DELETION), None)
    for group in (group for group in snapshot.members if group.id == name):
        found = image_check.images_are_usable(snapshot, group) or plan_turn(
            snapshot, group, needs[group.id], snapshot.update_revision
        )
        if not isinstance(found, Turn):
            yield found
