"""Performs a decision's actions. The operator writes to pods, claims and revisions nowhere else."""

import time
from dataclasses import replace

from changeover.api.names import Json
from changeover.cache.live_read import read_one
from changeover.cache.state import ClusterState
from changeover.controller.refusals import refusal_in, with_failure_count
from changeover.controller.reporting import Reporter
from changeover.controller.scheduling_gate import open_gate
from changeover.kube.client import Api
from changeover.kube.concurrency import a_few_at_a_time
from changeover.kube.errors import ApiError
from changeover.kube.kinds import RESOURCES
from changeover.reconcile.checks import gate
from changeover.reconcile.decide import Decision
from changeover.reconcile.model import Act, Snapshot
from changeover.reconcile.model.actions import Create, Delete, Patch, Report, Write
from changeover.reconcile.model.objects import Object
from changeover.reconcile.model.pod_removal import RemovePod


class Executor:
    def __init__(self, api: Api, reporter: Reporter) -> None:
        self._api = api
        self._reporter = reporter

    async def perform(self, state: ClusterState, snapshot: Snapshot, decision: Decision) -> None:
        await a_few_at_a_time(self._perform(state, snapshot, decision, act) for act in decision.acts)

    async def _perform(self, state: ClusterState, snapshot: Snapshot, decision: Decision, act: Act) -> None:
        # What was refused before is tried as a dry run first, so that a stalled cluster costs no writes.
        for action in act.actions:
            if not isinstance(action, Report) and action.key in state.refusals:  # noqa: SIM102
                if not await self._attempt(state, snapshot, action, dry_run=True):
                    return
        for action in act.actions:
            if isinstance(action, Report):
                await self._reporter.report(
                    state, snapshot.cluster, decision.reconciler, action, decision.workload
                )
                continue
            if act.confirm and not gate.is_still_safe(snapshot, action, state.cluster, state.objects):
                return
            if not await self._attempt(state, snapshot, action):
                return
            state.writes_applied += 1
            state.forget_passed_hooks()

    async def _attempt(
        self, state: ClusterState, snapshot: Snapshot, write: Write, *, dry_run: bool = False
    ) -> bool:
        _, kind, name = write.key
        try:
            reply = await self._send(state.namespace, write, dry_run, snapshot.policy.has_lease)
        except ApiError as error:
            if error.cause.is_stale_view:
                # The snapshot was stale. The next pass decides again, on what is really there.
                await read_one(self._api, state, kind, name)
                state.refusals.pop(write.key, None)
            else:
                refusal = await refusal_in(error, self._api, state.namespace, name)
                state.refusals[write.key] = with_failure_count(state.refusals.get(write.key), refusal)
            return False
        if dry_run:
            return True
        state.refusals.pop(write.key, None)
        if isinstance(write, Delete | RemovePod):
            _mark_deleted(state, write.target)
        else:
            state.store(kind, reply)
        return await open_gate(self._api, state, reply) if isinstance(write, Create) else True

    async def _send(self, namespace: str, write: Write, dry_run: bool, has_lease: bool) -> Json:
        _, kind, name = write.key
        resource = RESOURCES[kind]
        match write:
            case Create():
                return await self._api.create(resource, namespace, write.body, dry_run=dry_run)
            case Patch():
                metadata = write.body.get("metadata", {}) | {"resourceVersion": write.target.version}
                return await self._api.patch(
                    resource, namespace, name, write.body | {"metadata": metadata}, dry_run=dry_run
                )
            case RemovePod(verb="evict"):
                # So that the next leader can cancel it: see `steps/cancel_late_writes.py`.
                version = write.target.version if has_lease and not dry_run else None
                await self._api.evict(namespace, name, write.target.uid, version=version, dry_run=dry_run)
                return {}
            case Delete() | RemovePod():
                preconditions = {"uid": write.target.uid, "resourceVersion": write.target.version}
                options = {"preconditions": preconditions, "dryRun": ["All"] if dry_run else []}
                return await self._api.delete(resource, namespace, name, options)


def _mark_deleted(state: ClusterState, target: Object) -> None:
    """Until the watch catches up, the object must not look as if nothing had been done to it."""
    key = (target.kind, target.name)
    if (known := state.labelled.get(key)) and known.uid == target.uid and not known.deleted:
        state.labelled[key] = replace(known, deleted=time.time())
