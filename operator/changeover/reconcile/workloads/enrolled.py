"""What a StatefulSet and a Deployment have in common once a cluster names them in workloadRefs."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Generic, TypeVar

from changeover.api import names
from changeover.api.names import Json
from changeover.api.selectors import as_text
from changeover.api.status import WorkloadStatus
from changeover.api.template import digest
from changeover.reconcile.checks.shared_claims import follow_pods, is_named, is_shared, mounted_by_others
from changeover.reconcile.identity.drift import changes_between
from changeover.reconcile.identity.identity import Identity, identity_of, key_of, named_claims
from changeover.reconcile.manifests.claims import claim_names
from changeover.reconcile.model.actions import CHECK_UNDER_WAY, Outcome, Patch, Wait, act
from changeover.reconcile.model.cluster import Cluster, Desired, Enrollment
from changeover.reconcile.model.groups import ProcessGroup
from changeover.reconcile.model.objects import Claim, Kind, Object, Revision
from changeover.reconcile.model.pod import Pod
from changeover.reconcile.model.questions import Lookup, Probe, Search
from changeover.reconcile.model.records import ClaimRecord, PodRecord, encode
from changeover.reconcile.model.snapshot import Snapshot, Workload
from changeover.reconcile.model.workload_objects import WorkloadObject
from changeover.reconcile.workloads.finalizer import keep_finalizer, workload_status
from changeover.reconcile.workloads.first_records import first_record, works
from changeover.reconcile.workloads.guard import probe_fails

_Object = TypeVar("_Object", bound=WorkloadObject)
_SEARCH_SECONDS = 1
_NO_TEMPLATE: Json = {"metadata": {}, "spec": {"resources": {"requests": {"storage": "0"}}}}


class EnrolledWorkload(Workload, Generic[_Object]):
    """Its spec is never written. Its controller's objects are labelled, so that the watches see them."""

    def __init__(self, found: _Object) -> None:
        self.found = found

    @abstractmethod
    def probe(self, snapshot: Snapshot, key: str) -> Probe:
        """A request that the guard refuses whatever the status says."""

    @abstractmethod
    def marked_probe(self, snapshot: Snapshot) -> Probe:
        """The same for the policy that goes by the marker, which the other policy lets through."""

    @abstractmethod
    def searches(self, snapshot: Snapshot) -> Iterator[Outcome]:
        """Look for revisions and pods that the controller has made."""

    @abstractmethod
    def markers(self, snapshot: Snapshot, found: Object) -> Json | None:
        """The metadata that the workload, a revision or a pod lacks. None if it is complete, or not ours."""

    def guard_problem(self, snapshot: Snapshot, group: str | None = None) -> Wait | None:
        probes = self.probe(snapshot, "guard"), self.marked_probe(snapshot)
        return next(filter(None, (probe_fails(snapshot, probe, group) for probe in probes)), None)

    def may_stop(self, snapshot: Snapshot, group: ProcessGroup) -> Wait | None:
        return mounted_by_others(snapshot, group) or self.guard_problem(snapshot, group.id)

    def last_good_revision(self) -> str | None:
        return None

    def groups_with_claims(self, snapshot: Snapshot) -> Iterable[ProcessGroup]:
        """The groups whose claims are looked for."""
        return snapshot.groups

    def desired(
        self, cluster: Cluster, enrollment: Enrollment, objects: Mapping[tuple[Kind, str], Object]
    ) -> Desired:
        own = self.found.desired
        assert own
        in_turn = [c for c in objects.values() if isinstance(c, Claim) and (c.turn or c.record.preparing)]
        named_own = (c for c in in_turn if is_named(c) and c.record.workload == enrollment.id)
        busy = {c.name: c for c in named_own if c.cluster == cluster.name}
        # A second replica, or one with another ordinal, would start on the claim in the middle of its turn.
        replicas = min(own.spec.replicas, 1) if busy else own.spec.replicas
        start = next((claim.record.ordinal for claim in busy.values()), own.spec.ordinals.start)
        fields = {
            "replicas": replicas,
            "ordinals": own.spec.ordinals.model_copy(update={"start": start}),
            "replacement": enrollment.replacement,
        }
        volumes = named_claims(own.template["spec"]) if replicas <= 1 else {}
        mounted = (name for volume, name in volumes.items() if volume not in own.claim_templates)
        unshared = [name for name in mounted if not is_shared(cluster, enrollment, objects, name)]
        named = {key_of(name): name for name in (*unshared, *busy)}
        goal = digest(own.hash, enrollment.replacement.strategy)
        return replace(
            own,
            spec=own.spec.model_copy(update=fields),
            claim_templates=dict(
                sorted({**own.claim_templates, **dict.fromkeys(named, _NO_TEMPLATE)}.items())
            ),
            named_claims=named,
            enrollment=enrollment,
            goal=goal,
            format_1_goal=goal,
        )

    def owns(self, snapshot: Snapshot, found: Object) -> bool:
        if found.cluster != snapshot.cluster.name:
            return False
        record = found.record if isinstance(found, Claim) else found.task if isinstance(found, Pod) else None
        return record.workload == snapshot.workload_id if record else found.controlled_by(self.found.uid)

    def identity(self, snapshot: Snapshot, pod_spec: Json) -> Identity:
        templates = snapshot.desired.claim_templates.keys() - snapshot.desired.named_claims
        return identity_of(pod_spec, templates, with_named=True)

    def claim_names(self, snapshot: Snapshot, group: ProcessGroup) -> dict[str, str]:
        return claim_names(snapshot, group)

    def helper_owner(self, snapshot: Snapshot) -> Json:
        """A deletion in the foreground would remove the cluster's helpers before they could finish."""
        if snapshot.cluster.deleting:
            return self.found.owner_reference | {"controller": False}
        return snapshot.cluster.owner_reference

    def status(self, snapshot: Snapshot) -> WorkloadStatus:
        return workload_status(snapshot)

    def hold(self, snapshot: Snapshot) -> Iterator[Outcome]:
        yield from keep_finalizer(snapshot, wanted=True)

    def adopt(self, snapshot: Snapshot) -> Iterator[Outcome]:
        """The workload's label comes first: it is what keeps a second cluster from enrolling it.

        A refusal halts: without a label, a pod would count as lost, and a claim would get no data step.
        """
        if metadata := self.markers(snapshot, self.found):
            yield act(None, Patch(self.found, {"metadata": metadata}), confirm=True, halts=True)
            return
        for kind in (Revision, Pod):
            found = (each for each in snapshot.unsettled_objects if isinstance(each, kind))
            if patches := [
                Patch(each, {"metadata": new}) for each in found if (new := self.markers(snapshot, each))
            ]:
                yield from (act(None, patch, halts=True) for patch in patches)
                return
        searches = list(self.searches(snapshot))
        yield from searches
        if not any(isinstance(each, Wait) and each.halts for each in searches):
            yield from self._adopt_claims(snapshot)
            yield from follow_pods(snapshot)

    def check_guard(self, snapshot: Snapshot) -> Iterator[Outcome]:
        # Without the finalizer, which only `plan` can see, the guard is open on purpose.
        is_held = names.FINALIZER in snapshot.cluster.finalizers
        if is_held and (wait := self.guard_problem(snapshot)):
            yield wait

    def search(
        self, snapshot: Snapshot, kind: Kind, owners: Iterable[Object], *, again: bool
    ) -> Iterator[Wait]:
        """Once for each state of the owners, or `again` while they count more than has been found."""
        versions = {owner.uid: owner.version for owner in owners}
        question = Search(kind, as_text(snapshot.spec.selector), frozenset(versions), digest(versions))
        answer = snapshot.answers.get(question)
        if answer is None or (again and answer.at + _SEARCH_SECONDS <= snapshot.now):
            yield replace(CHECK_UNDER_WAY, asks=(question,), halts=True)
        elif again:
            yield replace(CHECK_UNDER_WAY, until=answer.at + _SEARCH_SECONDS)

    def with_identity(self, snapshot: Snapshot, pod: Pod, revision: Revision | None, turn: str | None) -> Pod:
        """What was requested for a pod comes from its revision, since a controller may have created it."""
        requested = snapshot.identity(revision) if revision else pod.requested
        containers = tuple(
            replace(live, writes=asked.writes, reads=asked.reads)
            for live in pod.live.containers
            if (asked := requested.container(live.name))
        )
        return replace(
            pod,
            revision=revision.name if revision else pod.revision,
            record=PodRecord(requested, turn),
            live=replace(pod.live, containers=containers),
            first_container=next(iter(revision.template["spec"]["containers"]))["name"]
            if revision
            else pod.first_container,
        )

    def _adopt_claims(self, snapshot: Snapshot) -> Iterator[Outcome]:
        lookups = []
        for group in self.groups_with_claims(snapshot):
            for key, name in claim_names(snapshot, group).items():
                found = snapshot.objects.get((Kind.CLAIM, name))
                is_first = group.ordinal == snapshot.spec.ordinals.start
                if key in group.claims or (key in snapshot.desired.named_claims and not is_first):
                    continue
                if found is None:
                    lookups.append(Lookup(Kind.CLAIM, name))
                elif not found.deleted and not found.unreadable:
                    yield self._adopt_claim(snapshot, group, key, found)
        if unasked := tuple(question for question in lookups if question not in snapshot.answers):
            yield replace(CHECK_UNDER_WAY, asks=unasked, halts=True)

    def _adopt_claim(self, snapshot: Snapshot, group: ProcessGroup, key: str, claim: Object) -> Outcome:
        if isinstance(claim, Claim) and _record_still_holds(snapshot, claim):
            # It has lost its label, or was left half-prepared by a release.
            record: ClaimRecord | Wait = replace(
                claim.record, template=key, ordinal=group.ordinal, workload=snapshot.workload_id
            )
        else:
            record = first_record(snapshot, group, key, claim, self.last_good_revision())
        if isinstance(record, Wait):
            return record
        labels, annotations = {names.CLUSTER: snapshot.cluster.name}, {names.CLAIM_RECORD: encode(record)}
        patch = Patch(claim, {"metadata": {"labels": labels, "annotations": annotations}})
        return act(group.id, patch, halts=True)


def _record_still_holds(snapshot: Snapshot, claim: Claim) -> bool:
    """Another workload that mounts the claim has only guessed at its owners, unless it was changing them."""
    return claim.record.workload in (None, snapshot.workload_id) or bool(claim.turn or claim.record.preparing)


def marked_if_unprepared(snapshot: Snapshot, group: ProcessGroup) -> ProcessGroup:
    pod, record = group.pod, group.record
    if not pod or not record or group.has_new_pod:
        return group
    # A record that has never served is a guess, and a pod that works outranks it.
    differs = changes_between(record.requested, pod.requested) and (record.served or not works(snapshot, pod))
    return replace(group, unprepared=True) if differs or group.half_prepared else group
