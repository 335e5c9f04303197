"""The sub-reconcilers, in the order that they run. A pass ends with the first that has something to do."""

from collections.abc import Callable, Iterable

from changeover.reconcile.model import Outcome, Snapshot
from changeover.reconcile.steps.adopt_orphans import adopt_orphans
from changeover.reconcile.steps.advance_turns import advance_turns
from changeover.reconcile.steps.apply_retention import apply_retention
from changeover.reconcile.steps.cancel_late_writes import cancel_late_writes
from changeover.reconcile.steps.check_cluster import check_cluster
from changeover.reconcile.steps.check_guard import check_guard
from changeover.reconcile.steps.clear_ended_pods import clear_ended_pods
from changeover.reconcile.steps.clear_requests import clear_requests
from changeover.reconcile.steps.collect_image_check import collect_image_check
from changeover.reconcile.steps.create_pods import create_pods
from changeover.reconcile.steps.expand_claims import expand_claims
from changeover.reconcile.steps.find_shared_claims import find_shared_claims
from changeover.reconcile.steps.hand_over_shared_claims import hand_over_shared_claims, keep_shared_records
from changeover.reconcile.steps.hold_workload import hold_workload
from changeover.reconcile.steps.keep_records import keep_records
from changeover.reconcile.steps.protect_claims import protect_claims
from changeover.reconcile.steps.prune_revisions import prune_revisions
from changeover.reconcile.steps.replace_failed_process_groups import replace_failed_process_groups
from changeover.reconcile.steps.replace_misconfigured_process_groups import (
    replace_misconfigured_process_groups,
)
from changeover.reconcile.steps.roll_out import roll_out
from changeover.reconcile.steps.save_revision import save_revision
from changeover.reconcile.steps.scale_down import scale_down
from changeover.reconcile.steps.survey_claims import survey_claims
from changeover.reconcile.steps.tidy_copies import tidy_copies

SubReconciler = Callable[[Snapshot], Iterable[Outcome]]

SUB_RECONCILERS: tuple[SubReconciler, ...] = (
    hold_workload,
    check_cluster,
    adopt_orphans,
    protect_claims,
    save_revision,
    check_guard,
    cancel_late_writes,
    tidy_copies,
    keep_records,
    clear_requests,
    apply_retention,
    expand_claims,
    clear_ended_pods,
    collect_image_check,
    replace_failed_process_groups,
    advance_turns,
    keep_shared_records,
    find_shared_claims,
    survey_claims,
    hand_over_shared_claims,
    roll_out,
    create_pods,
    scale_down,
    replace_misconfigured_process_groups,
    prune_revisions,
)
