"""The pods of a StatefulCluster that has its own template: the operator does all that a StatefulSet would."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.api.template import digest, format_1_confuses, format_1_hash
from changeover.reconcile.checks.answers import ask
from changeover.reconcile.manifests.claims import annotate, claim_names
from changeover.reconcile.manifests.pods import group_pod
from changeover.reconcile.model import Claim, Kind, Outcome, ProcessGroup, Snapshot, act
from changeover.reconcile.model.actions import Create, Patch, Wait, Write
from changeover.reconcile.model.objects import Object, Revision
from changeover.reconcile.model.questions import Lookup
from changeover.reconcile.model.records import ALL_WORKLOADS
from changeover.reconcile.model.snapshot import Workload
from changeover.reconcile.workloads.numbered import numbered_groups
from changeover.reconcile.workloads.orphans import take_orphans


class TemplateWorkload(Workload):
    manages_storage = True

    def owns(self, snapshot: Snapshot, found: Object) -> bool:
        if found.cluster != snapshot.cluster.name:
            return False
        # Claims outlive their cluster unless the retention policy says otherwise, so they need no owner.
        return found.controlled_by(snapshot.cluster.uid) or (
            isinstance(found, Claim) and not found.controller and found.record.workload != ALL_WORKLOADS
        )

    def groups(self, snapshot: Snapshot) -> tuple[ProcessGroup, ...]:
        return numbered_groups(snapshot, snapshot.unsettled_pods)

    def desired_revision(self, snapshot: Snapshot) -> Revision:
        cluster, desired = snapshot.cluster, snapshot.desired
        if same := [revision for revision in snapshot.revisions.values() if revision.hash == desired.hash]:
            return max(same, key=lambda revision: revision.number)
        name = f"{cluster.name}-{desired.hash}"
        while name in snapshot.revisions:
            # Format 1 gave this name to another template.
            name = f"{cluster.name}-{digest(name)}"
        return Revision(name=name, number=0, template=desired.template, hash=desired.hash, turns={})

    def save_revision(self, snapshot: Snapshot) -> Iterator[Outcome]:
        update = snapshot.update_revision
        pin: dict[str, str | None] = {names.HASH: update.hash} if format_1_confuses(update.template) else {}
        # Format 1 saved no revision for an edit that its hash did not see. Its pods count as up to date.
        if pin and (unpinned := _saved_by_format_1(snapshot)):
            yield act(None, *(annotate(revision, pin) for revision in unpinned))
            return
        latest = max((revision.number for revision in snapshot.revisions.values()), default=0)
        if update.uid:
            if update.number < latest:
                yield act(None, Patch(update, {"revision": latest + 1}))
            return
        body = {
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": update.name,
                "labels": {names.CLUSTER: snapshot.cluster.name},
                "annotations": pin,
                "ownerReferences": [snapshot.cluster.owner_reference],
            },
            "revision": latest + 1,
            "data": {"spec": {"template": {**update.template, "$patch": "replace"}}},
        }
        yield act(None, Create(Kind.REVISION, body))

    def claim_names(self, snapshot: Snapshot, group: ProcessGroup) -> dict[str, str]:
        return claim_names(snapshot, group)

    def pod(self, snapshot: Snapshot, group: ProcessGroup, revision: Revision) -> Json:
        return group_pod(snapshot, group, revision, snapshot.cluster.owner_reference)

    def stop(self, snapshot: Snapshot, group: ProcessGroup, removal: Write) -> list[Write]:
        return [removal]

    def start(
        self, snapshot: Snapshot, group: ProcessGroup, revision: Revision, turn: str | None = None
    ) -> list[Write]:
        return [
            Create(Kind.POD, group_pod(snapshot, group, revision, snapshot.cluster.owner_reference, turn))
        ]

    def check(self, snapshot: Snapshot) -> Iterator[Outcome]:
        name = snapshot.cluster.name
        if (Kind.STATEFULSET, name) in snapshot.objects:
            exists = (
                Reason.STATEFULSET_EXISTS,
                f"A StatefulSet named {name} exists, and both would claim the same pods. "
                f"Run `changeover adopt statefulset/{name}`, or delete this StatefulCluster",
            )
            wait = ask(snapshot, Lookup(Kind.STATEFULSET, name), None, lambda _: exists, valid_for=-1)
            yield replace(wait if isinstance(wait, Wait) else Wait(*exists), halts=True)

    def adopt(self, snapshot: Snapshot) -> Iterator[Outcome]:
        return take_orphans(snapshot)


def _saved_by_format_1(snapshot: Snapshot) -> list[Revision]:
    unpinned = (revision for revision in snapshot.revisions.values() if not revision.hash_is_pinned)
    return [r for r in unpinned if format_1_hash(r.template) == format_1_hash(snapshot.desired.template)]
