"""The first pass of a Copy, beside the serving member, which leaves only changes for after the eviction.

It is there for speed alone: the final pass is right whatever it finds. So nothing here holds a turn up, but
a full disk, which the final pass would meet too.
"""

import re
from dataclasses import replace

from changeover.api.reasons import Reason
from changeover.reconcile.checks import gate, progress, waits
from changeover.reconcile.checks.optional_helpers import NotRun, first_admitted, result_of
from changeover.reconcile.checks.surveys import current_survey
from changeover.reconcile.manifests.claims import update_records
from changeover.reconcile.model import Act, Outcome, Pod, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Create, Report
from changeover.reconcile.model.objects import seconds
from changeover.reconcile.model.pod import Exit
from changeover.reconcile.model.survey import Survey
from changeover.reconcile.strategies.copy.helpers import live_helper
from changeover.reconcile.strategies.copy.limits import FULL_TOOLS
from changeover.reconcile.strategies.copy.new_claims import helper_beside, staged_claims

_SURVEYS_A_FINAL_PASS = 5
# Only the C library's words for ENOSPC and EDQUOT tell.
_FULL = re.compile(r"No space left on device|Disk quota exceeded|Quota exceeded")


def copy_beside(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | str | None:
    """The next step, or why the turn must not begin, or None once it may."""
    helper = helper_beside(snapshot, group, "precopy")
    is_done = all(claim.record.precopied for claim in staged_claims(group, turn).values())
    if helper and (is_done or helper.deleted or not helper.task or helper.task.key != turn.id):
        return waits.for_helper_to_go(snapshot, group, helper)
    if helper:
        return _follow(snapshot, group, turn, helper)
    return _start(snapshot, group, turn) if not is_done and _is_possible(snapshot, group, turn) else None


def is_possible_on(survey: Survey) -> bool:
    """A survey has shown that a second pod can mount the claim, and that SELinux would not relabel it."""
    return survey.tools == FULL_TOOLS and not survey.selinux


def seconds_for_changes(survey: Survey) -> float:
    """To find and copy what has changed since this pass, if that is little."""
    return _SURVEYS_A_FINAL_PASS * survey.seconds


def _is_possible(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> bool:
    surveys = [current_survey(snapshot, group.claims[name].name) for name in turn.moves]
    return group.available and all(each and is_possible_on(each) for each in surveys)


def _start(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome:
    if binder := helper_beside(snapshot, group, "bind"):
        return waits.for_helper_to_go(snapshot, group, binder)
    start = first_admitted(snapshot, group, [live_helper(snapshot, group, turn)], ())
    if isinstance(start, NotRun):
        return _finish(group, turn, start.why)
    return act(group.id, start, confirm=True) if isinstance(start, Create) else start


def _follow(snapshot: Snapshot, group: ProcessGroup, turn: Turn, helper: Pod) -> Outcome | str:
    result = result_of(snapshot, group, helper)
    if isinstance(result, Exit) and result.code and _FULL.search(result.message):
        return f"its data does not fit on its new claims: {result.message}"
    if isinstance(result, Exit):
        return _finish(group, turn, result.message if result.code else None, helper)
    if isinstance(result, NotRun) or not group.available:
        return _finish(
            group, turn, result.why if isinstance(result, NotRun) else "the member is down", helper
        )
    if not helper.has_started:
        return result
    wait = follow_copy(snapshot, group, helper)
    if not wait.asks and _last_advance(snapshot, group, wait) + snapshot.deadline <= snapshot.now:
        return _finish(group, turn, "its helper made no progress", helper)
    return wait


def follow_copy(snapshot: Snapshot, group: ProcessGroup, helper: Pod) -> Wait:
    """The first container that is at work speaks. Readers do not."""
    names = helper.task.containers if helper.task else ()
    working = (name for name in names if name not in (helper.exits or {}) and not name.startswith("read"))
    reason = Reason.COPYING if helper.has_started else Reason.HELPER_RUNNING
    return progress.follow(snapshot, group, helper, reason, next(working, None))


def _last_advance(snapshot: Snapshot, group: ProcessGroup, wait: Wait) -> float:
    reported = snapshot.reported.get(group.id)
    before = reported.waiting_for if reported and not progress.has_advanced(wait, reported) else None
    return (seconds(before.since) if before and before.reason == wait.reason else None) or snapshot.now


def _finish(group: ProcessGroup, turn: Turn, problem: str | None, helper: Pod | None = None) -> Act:
    detail = f"the member will be down for the whole copy, since copying beside it failed: {problem}"
    fields = {"error": problem}
    report = Report("Live copy skipped", Reason.COPYING, group.id, fields, detail, turn.id, warning=True)
    done = update_records(staged_claims(group, turn).values(), lambda record: replace(record, precopied=True))
    return act(
        group.id, *([report] if problem else []), *done, *([gate.delete_helper(helper)] if helper else [])
    )
