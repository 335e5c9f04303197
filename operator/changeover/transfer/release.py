"""The steps from a StatefulCluster back to a StatefulSet.

A StatefulSet restarts each pod whose label does not name its own revision. So it is created under OnDelete,
and gets its real update strategy only once it has counted every pod as up to date.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from changeover.api import names
from changeover.api.causes import Cause
from changeover.api.names import Json
from changeover.api.template import digest
from changeover.cache.live_read import LiveReader
from changeover.cache.state import ClusterState
from changeover.errors import ChangeoverError
from changeover.kube.errors import ignoring
from changeover.kube.raw import annotations_of, dig, is_terminating
from changeover.kube.resources import CLAIMS, CLUSTERS, PODS, REVISIONS, STATEFULSETS, Resource
from changeover.reconcile.checks.needs import need_of
from changeover.reconcile.manifests.claims import claim_name
from changeover.reconcile.model import Snapshot
from changeover.reconcile.model.objects import labels_of
from changeover.reconcile.model.pod import read_pod
from changeover.reconcile.model.snapshot import Policy
from changeover.transfer.base import PROTECT, Proposal, Transfer, finalizer_problems
from changeover.transfer.conversion import converted, disagreements
from changeover.transfer.deploy_tools import warnings_about
from changeover.wording import count, not_found

_RECORDS = (
    names.CLAIM_RECORD,
    names.POD_RECORD,
    names.TURN,
    names.HELPER_CHECKED,
    names.IMAGES,
    names.EVICTION_CANCELLED,
    names.SURVEY,
    names.REPLACE,
    names.RELEASING,
)


@dataclass
class Release(Transfer):
    _on_delete: Json = field(default_factory=dict)
    """The StatefulSet to create, with OnDelete as its update strategy."""

    async def check(self, statefulset: Json | None, cluster: Json | None) -> Proposal:
        self.begun = bool(statefulset and _release_record(statefulset))
        if statefulset and is_terminating(statefulset):
            self.refuse(statefulset, "it is being deleted. Wait until it is gone.")
        if not cluster or is_terminating(cluster):
            if not statefulset:
                raise ChangeoverError(not_found(names.KIND, self.namespace, self.name))
            return Proposal(f"statefulset/{self.name} has taken the cluster's place already.", statefulset)
        if statefulset and not self.begun:
            cause = (
                "a StatefulSet of its name exists that no release made. "
                "Delete the one of the two that you do not want, with --cascade=orphan."
            )
            self.refuse(cluster, cause)
        manifest = converted(cluster)
        snapshot = await self._check_groups(cluster)
        if statefulset and (paths := disagreements(statefulset["spec"], cluster["spec"])):
            cause = (
                f"an earlier release made it, and it differs from the cluster in {', '.join(paths)}. "
                f"Run `kubectl delete statefulset/{self.name} --cascade=orphan`, and release again."
            )
            self.refuse(statefulset, cause)
        if not statefulset:
            self._on_delete = _with_on_delete(converted(cluster), await self.dry_run_create(manifest))
        await self.orphan(cluster, dry_run=True)
        await self.protect(cluster, dry_run=True)
        kept = f"{count(len(snapshot.pods), 'pod')} and {count(len(snapshot.claims), 'claim')}"
        steps = [
            f"{'Keep' if statefulset else 'Create'} statefulset/{self.name}, which has the same spec without "
            "`replacement`, and is held at OnDelete.",
            PROTECT,
            f"Delete statefulcluster/{self.name}, keeping its {kept}.",
            "Give the pods the StatefulSet's revision, and remove the operator's labels and records.",
            "Restore the update strategy. No pod restarts.",
        ]
        warnings = [*await warnings_about(self.api, cluster, manifest), *_unprepared_claims(snapshot)]
        heading = f"To release statefulcluster/{self.name} in the namespace {self.namespace}:"
        return Proposal(heading, manifest, steps, warnings)

    async def _check_groups(self, cluster: Json) -> Snapshot:
        """From pods and claims, not the status: the operator may be gone, or stalled by an earlier run."""
        state = ClusterState(self.namespace, self.name)
        state.set_cluster(cluster)
        await LiveReader(self.api).read_all(state)
        if not state.cluster:
            raise ChangeoverError(f"statefulcluster/{self.name} was deleted meanwhile.")
        self.refuse(cluster, *state.cluster.problems, *finalizer_problems(cluster))
        snapshot = state.snapshot(Policy())
        unowned = [
            f"the operator has not taken in its pod {pod.name}, whose revision is unknown. See "
            "`changeover status`."
            for pod in map(read_pod, await self.pods_of(cluster["spec"]))
            if not snapshot.owns(pod)
            and not (self.statefulset and pod.controlled_by(self.statefulset["metadata"]["uid"]))
        ]
        self.refuse(cluster, *_unsettled(snapshot))
        self.refuse(cluster, *_renamed(snapshot))
        self.refuse(cluster, *unowned)
        return snapshot

    def is_own_claim(self, claim: Json) -> bool:
        return labels_of(claim).get(names.CLUSTER) == self.name

    async def perform(self) -> str:
        if (cluster := self.cluster) and not is_terminating(cluster):
            await self.create_or_keep(cluster, self.statefulset, self._on_delete)
            await self.wait(self._unseen)
            await self.protect(cluster)
            await self.orphan(cluster)
        if self.begun:
            # Until then the operator would restart a pod whose revision it does not know.
            await self.wait(self._cluster_remains)
            await self.wait(self._unseen)
            await self._clean_up()
            await self.wait(self._relabel)
            statefulset = await self._read()
            spec = {"updateStrategy": _release_record(statefulset)["updateStrategy"]}
            await self.amend(STATEFULSETS, statefulset, {"annotations": {names.RELEASING: None}}, spec=spec)
        return (
            f"statefulset/{self.name} released. Change its manifest back to a StatefulSet "
            "before you apply it again."
        )

    async def _read(self) -> Json:
        if statefulset := await self.get(STATEFULSETS):
            return statefulset
        raise ChangeoverError(
            f"statefulset/{self.name} was deleted meanwhile, and the pods may have no controller."
        )

    async def _unseen(self) -> str | None:
        return _not_observed(await self._read())

    async def _cluster_remains(self) -> str | None:
        remains = await self.get(CLUSTERS)
        return "the StatefulCluster still exists, and its pods may have no controller" if remains else None

    async def _clean_up(self) -> None:
        """So that a later adoption reads everything afresh from the pods."""
        selector, statefulset = f"{names.CLUSTER}={self.name}", await self._read()
        for resource in (REVISIONS, CLAIMS):
            for found in [each async for each in self.api.items(resource, self.namespace, selector)]:
                name, uid = found["metadata"]["name"], found["metadata"]["uid"]
                # With the template that it was adopted with, the StatefulSet finds its old revision again.
                if resource is REVISIONS and name != statefulset["status"]["updateRevision"]:
                    await self.api.delete(resource, self.namespace, name, {"preconditions": {"uid": uid}})
                else:
                    await self._strip(resource, found, statefulset, {})
        # A StatefulSet copies its annotations to its revision, the record of this release among them.
        if revision := await self.api.get(REVISIONS, self.namespace, statefulset["status"]["updateRevision"]):
            await self._strip(REVISIONS, revision, statefulset, {})

    async def _relabel(self) -> str | None:
        statefulset = await self._read()
        if obstacle := _not_observed(statefulset):
            return obstacle
        status, pods = statefulset["status"], await self.pods_of(statefulset["spec"])
        # If the template was edited between two runs, the pods really are out of date.
        is_current = digest(statefulset["spec"]["template"]) == _release_record(statefulset)["template"]
        for pod in pods:
            await self._strip(
                PODS, pod, statefulset, {names.REVISION: status["updateRevision"]} if is_current else {}
            )
        running = [pod for pod in map(read_pod, pods) if not pod.deleted]
        if others := [pod.name for pod in running if not pod.controlled_by(statefulset["metadata"]["uid"])]:
            return f"the StatefulSet does not control the pods {', '.join(others)}"
        # Its controller reads pods from a cache, and would restart one whose new label it has not seen.
        if is_current and status.get("updatedReplicas", 0) != len(running):
            return "the StatefulSet does not count every pod as up to date"
        return None

    async def _strip(self, resource: Resource, found: Json, statefulset: Json, labels: Json) -> None:
        asked_for = dig(statefulset, "spec", "template", "metadata", "labels") or {}
        labels = labels | {names.CLUSTER: asked_for.get(names.CLUSTER)}
        annotations = {key: None for key in annotations_of(found) if key in _RECORDS}
        if annotations or any(labels_of(found).get(key) != value for key, value in labels.items()):
            with ignoring(Cause.NOT_FOUND):
                await self.amend(resource, found, {"labels": labels, "annotations": annotations})


def _with_on_delete(manifest: Json, stored: Json) -> Json:
    """`stored` is the server's dry run of the manifest, which has the defaults filled in."""
    record = {
        "updateStrategy": stored["spec"]["updateStrategy"],
        "template": digest(stored["spec"]["template"]),
    }
    manifest["metadata"]["annotations"][names.RELEASING] = json.dumps(record)
    manifest["spec"]["updateStrategy"] = {"type": "OnDelete"}
    return manifest


def _release_record(statefulset: Json) -> Json:
    text = dig(statefulset, "metadata", "annotations", names.RELEASING)
    try:
        record = json.loads(text) if text else {}
        return {key: record[key] for key in ("updateStrategy", "template")} if text else {}
    except (ValueError, LookupError, TypeError) as error:
        raise ChangeoverError(
            f"The StatefulSet's annotation {names.RELEASING} is damaged. Remove it, and set "
            "spec.updateStrategy by hand."
        ) from error


def _not_observed(statefulset: Json) -> str | None:
    status, generation = statefulset.get("status") or {}, statefulset["metadata"]["generation"]
    observed = "updateRevision" in status and status["observedGeneration"] == generation
    return None if observed else "the StatefulSet controller has not seen the StatefulSet"


def _unsettled(snapshot: Snapshot) -> Iterator[str]:
    for found in snapshot.objects.values():
        if found.unreadable:
            yield f"the annotation {found.unreadable} of the {found.kind} {found.name} cannot be read."
    for claim in snapshot.shared_claims:
        if claim.turn or claim.record.preparing:
            yield (
                f"the shared claim {claim.name} is being handed over, and its files may be between two "
                "owners. Let that finish, or revert the spec."
            )
    busy = [g.id for g in snapshot.groups if g.turn or g.helper or g.staged or g.is_successor]
    if busy := busy or [pod.name for pod in snapshot.pods if pod.task]:
        yield f"a rollout is under way, at {', '.join(busy)}. Let it finish, or revert the spec."
        return
    if leaving := [group.id for group in snapshot.surplus if group.pod]:
        yield f"it is still scaling down, at {', '.join(leaving)}. Let that finish."
    pending: dict[str, list[str]] = {}
    for group in snapshot.members:
        if need := need_of(snapshot, group):
            what = (
                f"a replacement ({', '.join(map(str, need.changes)) or need.reason})"
                if need.is_replacement
                else "a restart"
            )
            pending.setdefault(what, []).append(group.id)
    for what, groups in pending.items():
        yield f"{what} is pending for {', '.join(groups)}. Let it happen, or revert the spec."


def _renamed(snapshot: Snapshot) -> Iterator[str]:
    start = snapshot.spec.ordinals.start
    if any(group.ordinal != start + place for place, group in enumerate(snapshot.members)):
        members = ", ".join(group.id for group in snapshot.members)
        yield f"Migrate has renumbered its groups to {members}, and a StatefulSet would count from {start}."
        return
    gap = min((ordinal for ordinal in snapshot.retired if ordinal >= start), default=None)
    if gap is not None and (beyond := [g.id for g in snapshot.groups if g.claims and g.ordinal > gap]):
        yield (
            f"Migrate has passed over the ordinal {gap}, and a StatefulSet that scales up would start it "
            f"empty, ahead of the retained claims of {', '.join(beyond)}."
        )
    for group in snapshot.groups:
        copies = {name: c for name, c in group.claims.items() if c.name != claim_name(name, group, 0)}
        for template, claim in copies.items():
            plain = claim_name(template, group, 0)
            has_failed = any(old.retired == names.RETIRED_WITH_NODE for old in group.replaced)
            mover = "The loss of a node" if has_failed else "Copy"
            yield (
                f"{mover} has moved {group.id} to the claim {claim.name}, "
                f"and a StatefulSet would mount {plain}."
            )
        for claim in group.replaced if group.ordinal >= start and not copies else ():
            if not claim.record.generation:
                yield (
                    f"a StatefulSet would mount the retired claim {claim.name} again. "
                    "Delete that claim first."
                )


def _unprepared_claims(snapshot: Snapshot) -> Iterator[str]:
    for group in snapshot.surplus:
        if (need := need_of(snapshot, group)) and need.is_replacement:
            yield (
                f"The retained claims of {group.id} are not prepared for the template "
                f"({', '.join(map(str, need.changes))}). A StatefulSet that scales up will "
                "mount them as they are."
            )
