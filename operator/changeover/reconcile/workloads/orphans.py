"""Takes in pods, claims and revisions that have the cluster's names and belong to nothing else."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.names import Json
from changeover.reconcile.checks.names_in_use import is_adoptable, slot_of
from changeover.reconcile.manifests.claims import new_record
from changeover.reconcile.model.actions import CHECK_UNDER_WAY, Outcome, Patch, act
from changeover.reconcile.model.objects import BareClaim, Kind, Object, Revision
from changeover.reconcile.model.pod import Pod
from changeover.reconcile.model.questions import Lookup
from changeover.reconcile.model.records import ClaimRecord, PodRecord, encode
from changeover.reconcile.model.snapshot import Snapshot


def take_orphans(snapshot: Snapshot) -> Iterator[Outcome]:
    """Revisions, then pods, then claims: each takes its identity from the one before."""
    if unasked := tuple(
        question for question in _unknown_names(snapshot) if question not in snapshot.answers
    ):
        yield replace(CHECK_UNDER_WAY, asks=unasked, halts=True)
        return
    orphans = [found for found in snapshot.unsettled_objects if is_adoptable(snapshot, found)]
    for kind in (Kind.REVISION, Kind.POD, Kind.CLAIM):
        if patches := [
            Patch(found, {"metadata": _as_ours(snapshot, found)}) for found in orphans if found.kind is kind
        ]:
            # An orphaning deletion of this very cluster looks the same from here. Taking the pods back
            # then would have them deleted with it.
            yield from (act(None, patch, confirm=True) for patch in patches)
            return


def _unknown_names(snapshot: Snapshot) -> Iterator[Lookup]:
    """Objects without the cluster's label are not watched, so each name is looked up before its first use."""
    wanted = []
    for group in snapshot.unsettled_members:
        if len(group.claims) < len(snapshot.desired.claim_templates):
            wanted += [(Kind.CLAIM, name) for name in snapshot.workload.claim_names(snapshot, group).values()]
        if not group.claims and not group.turn:
            wanted.append((Kind.POD, group.id))
    for found in snapshot.unsettled_objects:
        if isinstance(found, Pod) and found.revision and is_adoptable(snapshot, found):
            wanted.append((Kind.REVISION, found.revision))
    return (Lookup(*key) for key in dict.fromkeys(wanted) if key not in snapshot.objects)


def _as_ours(snapshot: Snapshot, found: Object) -> Json:
    metadata: Json = {"labels": {names.CLUSTER: snapshot.cluster.name}}
    if isinstance(found, Pod | Revision):
        metadata["ownerReferences"] = [*found.other_owners, snapshot.cluster.owner_reference]
    if isinstance(found, Pod) and not found.record and not found.task:
        revision = snapshot.revisions.get(found.revision or "")
        requested = snapshot.identity(revision) if revision else found.live
        metadata["annotations"] = {names.POD_RECORD: encode(PodRecord(requested))}
    if isinstance(found, BareClaim):
        metadata["annotations"] = {names.CLAIM_RECORD: encode(_first_record(snapshot, found))}
    return metadata


def _first_record(snapshot: Snapshot, claim: BareClaim) -> ClaimRecord:
    template, ordinal = slot_of(snapshot, claim.name) or ("", 0)
    group = next((group for group in snapshot.groups if group.ordinal == ordinal), None)
    if group and (pod := group.pod):
        record = new_record(snapshot, template, ordinal, pod.revision or "", pod.requested, pod.live)
        # It ran under something else before, so an outage now is no proof that it never served.
        return replace(record, served=not pod.never_ready)
    if group and (sibling := group.record):
        return new_record(snapshot, template, ordinal, sibling.revision, sibling.requested, sibling.owners)
    # If it holds files, they are most likely of the revision that the others run.
    identity = snapshot.identity(snapshot.current_revision)
    return new_record(snapshot, template, ordinal, snapshot.current_revision.name, identity, identity)
