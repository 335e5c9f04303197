"""An enrolled StatefulSet. Its controller keeps the revisions, and creates pods of the approved one.

The operator deletes every pod that has to go, and creates the others exactly as the controller would.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.api.status import WorkloadStatus
from changeover.reconcile.checks import gate, stop_all
from changeover.reconcile.checks.answers import answer_lifetime, ask
from changeover.reconcile.checks.needs import need_of
from changeover.reconcile.manifests.pods import group_pod
from changeover.reconcile.model.actions import Create, Outcome, Wait, Write
from changeover.reconcile.model.groups import ProcessGroup
from changeover.reconcile.model.objects import Claim, Kind, Object, Revision
from changeover.reconcile.model.pod import Pod
from changeover.reconcile.model.questions import Probe
from changeover.reconcile.model.snapshot import Snapshot
from changeover.reconcile.model.workload_objects import StatefulSet
from changeover.reconcile.workloads.enrolled import EnrolledWorkload, marked_if_unprepared
from changeover.reconcile.workloads.finalizer import workload_status
from changeover.reconcile.workloads.guard import as_probe, stop_unapproved
from changeover.reconcile.workloads.numbered import numbered_groups
from changeover.reconcile.workloads.unusable import unsaved_revision


class StatefulSetWorkload(EnrolledWorkload[StatefulSet]):
    def groups(self, snapshot: Snapshot) -> tuple[ProcessGroup, ...]:
        revisions = snapshot.revisions
        pods = (
            pod
            if pod.task
            else self.with_identity(
                snapshot, pod, revisions.get(pod.revision or ""), pod.record.turn if pod.record else None
            )
            for pod in snapshot.unsettled_pods
        )
        return tuple(marked_if_unprepared(snapshot, group) for group in numbered_groups(snapshot, pods))

    def desired_revision(self, snapshot: Snapshot) -> Revision:
        name = self.found.update_revision if self.found.is_observed else None
        return snapshot.revisions.get(name or "") or unsaved_revision(snapshot)

    def last_good_revision(self) -> str | None:
        return self.found.current_revision

    def groups_with_claims(self, snapshot: Snapshot) -> Iterable[ProcessGroup]:
        """Before a replacement, the next ordinal too: a scale-down may have left its claims."""
        needs = (need_of(snapshot, group) for group in snapshot.members)
        if snapshot.members and not any(need and need.is_replacement for need in needs):
            return snapshot.unsettled_groups
        last = max((group.ordinal for group in snapshot.groups), default=snapshot.spec.ordinals.start - 1)
        return (*snapshot.unsettled_groups, self._empty_group(last + 1))

    def _empty_group(self, ordinal: int) -> ProcessGroup:
        name = f"{self.found.name}-{ordinal}"
        return ProcessGroup(name, ordinal, None, False, None, None, {}, (), (), None, None, False)

    def pod(
        self, snapshot: Snapshot, group: ProcessGroup, revision: Revision, turn: str | None = None
    ) -> Json:
        return group_pod(snapshot, group, revision, self.found.owner_reference, turn)

    def pod_markers(self, snapshot: Snapshot) -> dict[str, str]:
        return {names.HELD: snapshot.cluster.name}

    def may_stop(self, snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
        if snapshot.desired.named_claims and (
            others := [g for g in snapshot.surplus if g.pod and g is not group]
        ):
            return Wait(Reason.WAITING_FOR_TURN, f"{others[0].id} still mounts its claim", group.id)
        if any(owner["kind"] == "Pod" for claim in group.claims.values() for owner in _owners(claim)):
            # The controller does that for whenScaled: Delete, and takes it back after scaling up again.
            return Wait(
                Reason.CHECKING, "its pod still owns its claim, which would be deleted with it", group.id
            )
        if wait := super().may_stop(snapshot, group):
            return wait
        # Otherwise the controller would fill the name with a pod of that revision after a revert.
        waiting = Reason.CHECKING, "the guard still lets the StatefulSet controller create its pod"
        if (reported := snapshot.reported_workload) and reported.approved_revision:
            return Wait(*waiting, group.id)
        revision = snapshot.revision_name(group) or snapshot.current_revision.name
        probe = self.probe(snapshot, revision, revision)
        answer = ask(snapshot, probe, group.id, lambda _: waiting, answer_lifetime(snapshot))
        return answer if isinstance(answer, Wait) else None

    def stop(self, snapshot: Snapshot, group: ProcessGroup, removal: Write) -> list[Write]:
        return [removal]

    def start(
        self, snapshot: Snapshot, group: ProcessGroup, revision: Revision, turn: str | None = None
    ) -> list[Write]:
        return [Create(Kind.POD, self.pod(snapshot, group, revision, turn))]

    def status(self, snapshot: Snapshot) -> WorkloadStatus:
        """A revision is approved only while any pod that the controller could create would be right."""
        is_settled = snapshot.usable and not any(g.turn or g.helper or g.unprepared for g in snapshot.groups)
        needs = [(group, need_of(snapshot, group)) for group in snapshot.groups] if is_settled else []
        # A claim that scaling down left counts too, and the controller would not run the join hook.
        waiting = any(need and (group.position is not None or need.is_replacement) for group, need in needs)
        first = self._empty_group(snapshot.spec.ordinals.start)
        waiting |= bool(
            stop_all.due_for(snapshot) or stop_all.may_start(snapshot, first, snapshot.update_revision)
        )
        approves = is_settled and not waiting and not snapshot.hooks.join and self.found.cluster is not None
        return workload_status(snapshot, snapshot.update_revision.name if approves else None)

    def marked_probe(self, snapshot: Snapshot) -> Probe:
        return as_probe("marked", Kind.POD, self._any_pod(snapshot, "probe"))

    def probe(self, snapshot: Snapshot, key: str, revision: str = "probe") -> Probe:
        pod = self._any_pod(snapshot, revision)
        for marker in (names.CLUSTER, names.HELD):
            del pod["metadata"]["labels"][marker]
        return as_probe(key, Kind.POD, pod)

    def _any_pod(self, snapshot: Snapshot, revision: str) -> Json:
        return self.pod(snapshot, self._empty_group(0), replace(snapshot.update_revision, name=revision))

    def markers(self, snapshot: Snapshot, found: Object) -> Json | None:
        name = snapshot.cluster.name
        if found is not self.found and not found.controlled_by(self.found.uid):
            return None
        if isinstance(found, Pod):
            is_marked = (found.cluster, found.held) == (name, name)
            return None if is_marked else {"labels": {names.CLUSTER: name, names.HELD: name}}
        return None if found.cluster == name else {"labels": {names.CLUSTER: name}}

    def searches(self, snapshot: Snapshot) -> Iterator[Outcome]:
        found, pods = self.found, [pod for pod in snapshot.pods if not pod.task]
        named = {pod.revision for pod in pods} | ({found.update_revision} if found.is_observed else set())
        if not pods or not named <= snapshot.revisions.keys():
            yield from self.search(
                snapshot, Kind.REVISION, [found], again=found.is_observed and not snapshot.update_revision.uid
            )
        if found.pods > len(pods) or any(
            not group.pod and not group.turn for group in snapshot.unsettled_members
        ):
            yield from self.search(snapshot, Kind.POD, [found], again=found.pods > len(pods))
        if not found.is_observed and not snapshot.in_progress:
            # There is no revision to compare with yet. Lost pods wait too, as they do for the controller.
            message = "the StatefulSet controller has not seen the latest change yet"
            yield Wait(Reason.CHECKING, message, halts=True)

    def check_guard(self, snapshot: Snapshot) -> Iterator[Outcome]:
        yield from super().check_guard(snapshot)
        for group in snapshot.unsettled_groups:
            if group.unprepared and (pod := group.pod) and not pod.deleted:
                stop = None if pod.ready else gate.delete_unready(pod)
                stop = gate.delete_from_emptied_claim(group) if group.is_emptied else stop
                outcome = stop_unapproved(snapshot, group, stop, self.probe(snapshot, pod.uid))
                yield from filter(None, [outcome])


def _owners(claim: Claim) -> tuple[Json, ...]:
    return (claim.controller, *claim.other_owners) if claim.controller else claim.other_owners
