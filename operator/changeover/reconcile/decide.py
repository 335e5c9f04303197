"""One pass over the sub-reconcilers: what to do next about one cluster."""

from collections.abc import Callable
from dataclasses import dataclass

from changeover.api.reasons import Reason
from changeover.reconcile.checks import gate
from changeover.reconcile.checks.names_in_use import name_conflict
from changeover.reconcile.model import Act, Kind, Outcome, Snapshot, Wait
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.questions import Question, RunHook
from changeover.reconcile.steps import SUB_RECONCILERS, SubReconciler


@dataclass(frozen=True, slots=True)
class Decision:
    """With no acts and no quick questions the cluster is at rest, and the waits describe it."""

    reconciler: str
    acts: tuple[Act, ...]
    waits: tuple[Wait, ...]
    questions: tuple[Question, ...]
    """Those of the waits."""
    workload: str | None = None
    """The one that the acts are for, in a cluster with workloadRefs."""
    is_complete: bool = False
    """Every sub-reconciler has run, for every workload."""


def run_step(sub_reconciler: SubReconciler, snapshot: Snapshot) -> list[Outcome]:
    return list(sub_reconciler(snapshot))


def decide(
    snapshot: Snapshot, run: Callable[[SubReconciler, Snapshot], list[Outcome]] = run_step
) -> Decision:
    """Each sub-reconciler runs for every workload before the next does. Another `run` may time it."""
    waits: list[Wait] = []
    questions: dict[Question, None] = {}
    running, name = snapshot.all_workloads, ""
    for sub_reconciler in SUB_RECONCILERS:
        for each in running:
            name, outcomes = sub_reconciler.__name__, run(sub_reconciler, each)
            if not outcomes:
                continue
            workload = each.workload_id
            outcomes = [o if isinstance(o, Wait) else _unless_blocked(each, o) for o in outcomes]
            acts = tuple([outcome for outcome in outcomes if isinstance(outcome, Act)])
            own = [outcome.of_workload(workload) for outcome in outcomes if isinstance(outcome, Wait)]
            waits += own
            questions |= dict.fromkeys(question for wait in own for question in wait.asks)
            # A quick question is answered before any later sub-reconciler decides without it.
            if acts or any(not isinstance(question, RunHook) for question in questions):
                return Decision(name, acts, tuple(waits), tuple(questions), workload)
            if any(wait.halts for wait in own):
                running = tuple(other for other in running if other is not each)
    is_complete = len(running) == len(snapshot.all_workloads)
    return Decision(name, (), tuple(waits), tuple(questions), is_complete=is_complete)


def objects_to_reread(snapshot: Snapshot, decision: Decision) -> set[tuple[Kind, str]]:
    """What others may have changed under a decision: workloads, pods, and the touched groups' claims.

    Of the other claims only the records matter, and nobody but the operator writes those.
    """
    touched, everything = {act.group for act in decision.acts if act.confirm}, snapshot.all_workloads
    groups = [group for each in everything for group in each.groups if group.id in touched]
    groups += [successor for group in groups if (successor := snapshot.successor_of(group))]
    pods = [*(pod.name for each in everything for pod in each.pods), *(group.id for group in groups)]
    claims = (claim for group in groups for claim in (*group.claims.values(), *group.staged))
    named, others = snapshot.cluster.workload_keys, ((o.kind, o.name) for o in snapshot.unsettled_objects)
    workloads = (key for key in others if key in named or key[0] is Kind.REPLICASET)
    return {*workloads, *((Kind.POD, name) for name in pods), *((Kind.CLAIM, claim.name) for claim in claims)}


def _unless_blocked(snapshot: Snapshot, outcome: Act) -> Outcome:
    """An act becomes a wait if it needs a name that is taken, or a write that the server has just refused."""
    for action in outcome.actions:
        if isinstance(action, Create) and (wait := name_conflict(snapshot, *action.key[1:], outcome.group)):
            return wait
    if not (refused := snapshot.is_refused(outcome)):
        return outcome
    (verb, kind, name), refusal = refused
    if verb == "evict":
        return Wait(*gate.eviction_refusal(refusal), outcome.group, refusal.retry_at)
    message = f"the request to {verb} the {kind} {name} is refused: {refusal.text}"
    return Wait(Reason.REQUEST_REFUSED, message, outcome.group, refusal.retry_at, halts=outcome.halts)
