"""Keeps the spec's template as a ControllerRevision."""

from collections.abc import Iterator

from changeover.api import names
from changeover.reconcile.actions import Create, Outcome, Patch, act
from changeover.reconcile.objects import Kind
from changeover.reconcile.snapshot import Snapshot


def save_revision(snapshot: Snapshot) -> Iterator[Outcome]:
    if snapshot.problems:
        return
    update = snapshot.update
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
            "ownerReferences": [snapshot.cluster.owner_reference],
        },
        "revision": latest + 1,
        "data": {"spec": {"template": {**update.template, "$patch": "replace"}}},
    }
    yield act(None, Create(Kind.REVISION, body))
