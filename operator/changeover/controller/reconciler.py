"""Reconciles one cluster: decides, checks and acts until nothing is left to do, then writes its status."""

import asyncio
import logging
import time
from collections.abc import Callable, Set

from changeover.api.causes import Cause
from changeover.api.names import Json
from changeover.api.reasons import STALLING, Reason
from changeover.cache.live_read import LiveReader
from changeover.cache.state import ClusterKey, ClusterState, ObjectKey, States
from changeover.controller.executor import Executor
from changeover.controller.live_checks import answer, answer_all
from changeover.controller.queue import WorkQueue
from changeover.controller.replacement_queue import ReplacementQueue
from changeover.controller.reporting import Reporter
from changeover.kube.client import Api
from changeover.kube.errors import ApiError, KubeError, Unreachable
from changeover.kube.resources import CLUSTERS
from changeover.logs import log
from changeover.reconcile.decide import Decision, decide, objects_to_reread, run_step
from changeover.reconcile.model import Outcome, Snapshot
from changeover.reconcile.model.cluster import Cluster
from changeover.reconcile.model.questions import RunHook
from changeover.reconcile.model.snapshot import Policy
from changeover.reconcile.settling import settled_after, with_settled
from changeover.reconcile.status.changes import reports_of_changes
from changeover.reconcile.status.conditions import HELD_BY_UPDATE_STRATEGY
from changeover.reconcile.status.describe import Description, describe, describe_unreadable
from changeover.reconcile.status.scheduling import admission_in_records
from changeover.reconcile.steps import SubReconciler

_LOGGER = logging.getLogger("changeover")
_MOST_PASSES = 100
_BUSY_CLUSTERS_A_SECOND = 4
_GROUPS_A_SECOND = 200
_LONGEST_STATUS_INTERVAL_SECONDS = 30
_RECHECK_SECONDS = 2
_STALE_ANSWER_SECONDS = 3600


class Reconciler:
    def __init__(
        self,
        api: Api,
        policy_for: Callable[[Cluster], Policy],
        states: States,
        queue: WorkQueue,
        replacements: ReplacementQueue,
    ) -> None:
        self._replacements = replacements
        self._api, self._policy_for, self._states, self._queue = api, policy_for, states, queue
        self._reader = LiveReader(api)
        self.reporter = Reporter(api)
        self._executor = Executor(api, self.reporter)
        self.on_duration: Callable[[str, float], None] = lambda reconciler, seconds: None
        """Told how long each sub-reconciler took."""

    async def reconcile(self, key: ClusterKey) -> float | None:
        """Returns when to come back if nothing happens meanwhile."""
        state = self._states[key]
        writes = state.writes_applied
        try:
            return await self._reconcile(state)
        except BaseException as error:
            if isinstance(error, ApiError | Unreachable) and state.writes_applied > writes:
                self._queue.reset_back_off(key)
            # A write may have been applied without a reply.
            state.mark_unverified()
            raise
        finally:
            if not state.cluster and not state.labelled:
                self._states.pop(key, None)

    async def _reconcile(self, state: ClusterState) -> float | None:
        if state.missed_events:
            await self._catch_up(state)
        key, replacements = (state.namespace, state.name), self._replacements
        just_read: Set[ObjectKey] | None = None
        for _ in range(_MOST_PASSES):
            if replacements.has_to_read(key, is_cached=state.cluster is not None):
                await self._read_place(state)
            cluster = state.cluster
            if cluster is None or not cluster.is_active:
                replacements.forget(key)
                return None
            if not cluster.desired and not cluster.enrollments:
                return await self._write_status(state, cluster, describe_unreadable(cluster, time.time()))
            snapshot = state.snapshot(self._policy_for(cluster), replacements.place_of(key))
            snapshot = with_settled(snapshot, state.settled)
            decision = decide(snapshot, self._run_timed)
            state.settled = settled_after(snapshot, decision)
            checks = [question for question in decision.questions if not isinstance(question, RunHook)]
            is_done = not decision.acts and not checks
            due = self._status_due(state, snapshot, decision) if is_done else 0
            description = describe(snapshot, decision.waits) if is_done and due <= snapshot.now else None
            is_idle = description and description.status == cluster.status and not decision.questions
            if (
                not is_idle
                and (read := await self._read_live(state, snapshot, decision, just_read)) is not None
            ):
                just_read = read
                continue
            just_read = None
            if is_done:
                _forget_old_answers(state, decision)
                self._start_hooks(state, decision)
                again: float | None = min(due, snapshot.now + _RECHECK_SECONDS)
                if description and replacements.join(key, description.status.queue):
                    continue
                if description:
                    again = await self._write_status(state, cluster, description)
                    replacements.settle(key, snapshot.queue, description.status.queue)
                moments = (again, *(wait.until for wait in decision.waits))
                return min((moment for moment in moments if moment and moment > snapshot.now), default=None)
            if decision.acts:
                await self._executor.perform(state, snapshot, decision)
            else:
                await answer_all(self._api, state, checks)
        raise KubeError(
            f"The cluster still changes after {_MOST_PASSES} passes. Does something else edit it?"
        )

    async def _catch_up(self, state: ClusterState) -> None:
        # Cleared first: during the read, a resync may find something that the read came too early for.
        state.missed_events = False
        try:
            await self._reader.read_all(state)
        except BaseException:
            state.missed_events = True
            raise

    async def _read_place(self, state: ClusterState) -> None:
        """Whether an earlier leader had admitted the cluster."""
        if not state.verified:
            await self._reader.read_all(state)
        if cluster := state.cluster:
            entry = cluster.status.queue
            if cluster.desired or cluster.enrollments:
                entry = admission_in_records(state.snapshot(self._policy_for(cluster)), entry) or entry
            self._replacements.record((state.namespace, state.name), entry)

    async def _read_live(
        self, state: ClusterState, snapshot: Snapshot, decision: Decision, just_read: Set[ObjectKey] | None
    ) -> Set[ObjectKey] | None:
        """Returns what has just been read, or None if the decision needs no more reads.

        Watch events are hints. Nothing is written before one live read, and nothing is destroyed without one
        just before.
        """
        new_hooks = (
            q.hook for q in decision.questions if isinstance(q, RunHook) and q not in state.running_hooks
        )
        confirms = any(act.confirm for act in decision.acts) or "leave" in new_hooks
        if state.verified and not state.spec_changed and not confirms:
            return None
        needed = objects_to_reread(snapshot, decision)
        if not state.verified:
            await self._reader.read_all(state)
        elif state.spec_changed or just_read is None or not needed <= just_read:
            await self._reader.read_some(state, needed)
        else:
            return None
        return needed

    def _status_due(self, state: ClusterState, snapshot: Snapshot, decision: Decision) -> float:
        """An edit and the end of a rollout show at once. What lies between yields to other work."""
        status = snapshot.cluster.status
        ready = status.condition("Ready")
        if (
            all(wait.reason in HELD_BY_UPDATE_STRATEGY for wait in decision.waits)
            or not all(each.status_is_current for each in snapshot.all_workloads)
            or (snapshot.queue and snapshot.queue.entry != status.queue)
            or any(wait.reason is Reason.QUEUED for wait in decision.waits)
            or (ready and ready.status == "True")
        ):
            return 0
        load = self._queue.load / _BUSY_CLUSTERS_A_SECOND + len(snapshot.groups) / _GROUPS_A_SECOND
        if any(wait.reason in STALLING for wait in decision.waits):
            load = 0
        return state.status_written_at + min(max(load, 1), _LONGEST_STATUS_INTERVAL_SECONDS)

    def _start_hooks(self, state: ClusterState, decision: Decision) -> None:
        for question in decision.questions:
            if isinstance(question, RunHook) and question not in state.running_hooks:
                state.running_hooks[question] = asyncio.create_task(self._run_hook(state, question))

    async def _run_hook(self, state: ClusterState, hook: RunHook) -> None:
        """In the background, so that a hook that hangs delays neither a lost pod nor another cluster."""
        try:
            await answer(self._api, state, hook)
        finally:
            if state.running_hooks.get(hook) is asyncio.current_task():
                del state.running_hooks[hook]
            self._queue.add((state.namespace, state.name))

    async def _write_status(
        self, state: ClusterState, cluster: Cluster, description: Description
    ) -> float | None:
        before, after = cluster.status, description.status
        for report in reports_of_changes(before, after, time.time()):
            workload = next((g.workload for g in after.process_groups or () if g.id == report.group), None)
            await self.reporter.report(state, cluster, "update_status", report, workload)
        if after == before:
            return description.until
        patch: list[Json] = [
            {"op": "test", "path": "/metadata/uid", "value": cluster.uid},
            {"op": "add", "path": "/status", "value": after.model_dump(mode="json", exclude_none=True)},
        ]
        try:
            state.store_cluster(
                await self._api.patch(CLUSTERS, cluster.namespace, cluster.name, patch, "status")
            )
        except ApiError as error:
            if error.cause is not Cause.NOT_FOUND:
                raise
        # The reply can be the first to bring an edit. Its watch event is then no news, and wakes nothing.
        # And a turn may be waiting for what the status now says.
        is_news = (before.workloads, before.queue) != (after.workloads, after.queue)
        if is_news or (state.cluster and not state.cluster.asks_the_same_as(cluster)):
            self._queue.add((state.namespace, state.name))
        state.status_written_at = time.time()
        return description.until

    def _run_timed(self, sub_reconciler: SubReconciler, snapshot: Snapshot) -> list[Outcome]:
        name, cluster = sub_reconciler.__name__, snapshot.cluster
        if verbose := _LOGGER.isEnabledFor(logging.DEBUG):
            where = {"namespace": cluster.namespace, "cluster": cluster.name, "reconciler": name}
            log.debug("Sub-reconciler started", **where)
        started = time.perf_counter()
        outcomes = run_step(sub_reconciler, snapshot)
        seconds = time.perf_counter() - started
        self.on_duration(name, seconds)
        if verbose:
            log.debug("Sub-reconciler finished", **where, duration_seconds=round(seconds, 6))
        return outcomes


def _forget_old_answers(state: ClusterState, decision: Decision) -> None:
    if not decision.waits:
        state.forget_answers()
        state.reported.clear()
    for question, known in list(state.answers.items()):
        if known.at < time.time() - _STALE_ANSWER_SECONDS and question not in decision.questions:
            del state.answers[question]
