"""What the operator holds in memory about one cluster. All of it can be lost at any moment."""

import asyncio
import time
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from changeover.api import names
from changeover.api.names import Json
from changeover.kube.kinds import ENROLLED, READERS
from changeover.reconcile.model import Kind, Snapshot
from changeover.reconcile.model.actions import WriteKey
from changeover.reconcile.model.cluster import Cluster, read_cluster
from changeover.reconcile.model.objects import Object, labels_of
from changeover.reconcile.model.questions import Answer, Probe, Question, RunHook
from changeover.reconcile.model.settled import NONE_SETTLED, Settled
from changeover.reconcile.model.snapshot import Policy, QueuePlace
from changeover.reconcile.model.workload_objects import edition_of
from changeover.reconcile.workloads import take_snapshot

ClusterKey = tuple[str, str]
"""A cluster's namespace and name."""
ObjectKey = tuple[Kind, str]


@dataclass
class ClusterState:
    """Watch events, replies and live reads arrive in any order, so resource versions decide which is kept."""

    namespace: str
    name: str
    cluster: Cluster | None = None
    labelled: dict[ObjectKey, Object] = field(default_factory=dict)
    foreign_objects: dict[ObjectKey, Object] = field(default_factory=dict)
    """Found under one of the cluster's names without its label. No watch reports on them."""
    deleted_at_version: dict[ObjectKey | None, int] = field(default_factory=dict)
    """The version at which a name, or with None the cluster, was last known to be free."""
    verified: bool = False
    """All of it has been compared with the API server since `unverified_since`."""
    unverified_since: float = field(default_factory=time.monotonic)
    """When the cluster was first seen, or a request last failed."""
    spec_changed: bool = False
    """Since the last live read."""
    edited_at: float = 0
    """When an edit of the cluster or of one of its workloads was last seen."""
    missed_events: bool = False
    """The resync has found a difference, so a live read is due even if there seems to be nothing to do."""
    answers: dict[Question, Answer] = field(default_factory=dict)
    refusals: dict[WriteKey, Answer] = field(default_factory=dict)
    running_hooks: dict[RunHook, asyncio.Task[None]] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)
    status_written_at: float = 0
    writes_applied: int = 0
    settled: Settled = NONE_SETTLED
    """As of the last pass."""

    @property
    def objects(self) -> Mapping[ObjectKey, Object]:
        return ChainMap(self.labelled, self.foreign_objects)

    @property
    def edition(self) -> tuple[object, ...]:
        return edition_of(self.cluster, self.objects)

    def snapshot(self, policy: Policy, queue: QueuePlace | None = None) -> Snapshot:
        assert self.cluster
        snapshot = take_snapshot(self.cluster, self.foreign_objects | self.labelled, policy, time.time())
        answers, refusals = dict(self.answers), dict(self.refusals)
        return replace(snapshot, answers=answers, refusals=refusals, queue=queue, edited_at=self.edited_at)

    def store_cluster(self, raw: Json) -> bool:
        """Returns whether the cache has changed, as the other `store` methods do."""
        known = self.cluster
        if version_of(raw) <= max(int(known.version) if known else 0, self.deleted_at_version.get(None, 0)):
            return False
        self.set_cluster(raw)
        return True

    def set_cluster(self, raw: Json | None) -> None:
        old, new = self.cluster, read_cluster(raw, self.cluster) if raw else None
        self.cluster = new
        if not old or not new or old.uid != new.uid:
            self.mark_unverified()
            self.forget_answers()
        elif (old.generation, old.retry) != (new.generation, new.retry):
            self._note_edit()

    def _note_edit(self) -> None:
        self.spec_changed, self.edited_at = True, time.time()
        self.forget_answers()

    def mark_unverified(self) -> None:
        self.verified, self.unverified_since = False, time.monotonic()
        # The request may have failed because the API server is restarting, which opens the guard.
        self.answers = {q: a for q, a in self.answers.items() if not (a.ok and isinstance(q, Probe))}

    def store_cluster_deletion(self, raw: Json) -> bool:
        self.deleted_at_version[None] = max(version_of(raw), self.deleted_at_version.get(None, 0))
        if self.cluster and self.cluster.uid == raw["metadata"]["uid"]:
            self.set_cluster(None)
        return True

    def store(self, kind: Kind, raw: Json) -> bool:
        if kind is Kind.CLUSTER:
            return self.store_cluster(raw)
        key = (kind, raw["metadata"]["name"])
        known = self.labelled.get(key)
        ours = labels_of(raw).get(names.CLUSTER) == self.name
        # An object that loses its label is gone to the watch, but it still holds its name.
        if version_of(raw) <= max(
            int(known.version) if known else 0, self.deleted_at_version.get(key, 0) if ours else 0
        ):
            return False
        edition = self.edition if kind in ENROLLED else None
        self.drop(key, 0)
        (self.labelled if ours else self.foreign_objects)[key] = READERS[kind](raw)
        if edition is not None and self.edition != edition:
            self._note_edit()
        return True

    def store_deletion(self, kind: Kind, raw: Json) -> bool:
        if kind is Kind.CLUSTER:
            return self.store_cluster_deletion(raw)
        key = (kind, raw["metadata"]["name"])
        known = self.labelled.get(key)
        if known and int(known.version) > version_of(raw):
            return False
        self.drop(key, version_of(raw))
        if self.cluster and key in self.cluster.workload_keys:
            # It may only have lost its label, which an earlier lookup cannot tell.
            self.forget_answers()
        return True

    def drop(self, key: ObjectKey, version: int) -> None:
        known = self.labelled.pop(key, None)
        self.foreign_objects.pop(key, None)
        if version := max(version, int(known.version) if known else 0):
            self.deleted_at_version[key] = max(version, self.deleted_at_version.get(key, 0))

    def forget_answers(self) -> None:
        self.answers.clear()
        self.refusals.clear()
        for task in self.running_hooks.values():
            task.cancel()
        self.running_hooks.clear()

    def forget_passed_hooks(self) -> None:
        """What a hook said no longer counts once something has been done, or waited for."""
        for question in [q for q, answer in self.answers.items() if answer.ok and isinstance(q, RunHook)]:
            del self.answers[question]


def version_of(raw: Json) -> int:
    return int(raw["metadata"]["resourceVersion"])


class States(dict[ClusterKey, ClusterState]):
    def __missing__(self, key: ClusterKey) -> ClusterState:
        self[key] = ClusterState(*key)
        return self[key]

    def apply(self, kind: Kind, raw: Json, *, gone: bool = False) -> ClusterKey | None:
        """Take in an object from a list or a watch. Returns its cluster, if that has changed."""
        name = raw["metadata"]["name"] if kind is Kind.CLUSTER else labels_of(raw).get(names.CLUSTER)
        if not name:
            return None
        key = (raw["metadata"]["namespace"], name)
        return key if (self[key].store_deletion if gone else self[key].store)(kind, raw) else None
