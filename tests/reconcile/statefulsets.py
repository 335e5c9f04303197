"""A `World` whose cluster names a StatefulSet. Its controller does nothing but save revisions."""

import copy

from changeover.api import names
from changeover.api.template import digest
from changeover.reconcile.model.objects import Kind, timestamp
from tests.reconcile.world import World


class EnrolledStatefulSet(World):
    def __init__(self, *, flag=True, replacement=None, **options):
        super().__init__(flag=flag, **options)
        metadata = {"name": "db", "uid": "set", "generation": 1, "creationTimestamp": timestamp(self.now)}
        self.workload = self.objects[Kind.STATEFULSET, "db"] = {"metadata": metadata, "spec": self.spec}
        refs = [{"kind": "StatefulSet", "name": "db"}]
        self.cluster["spec"] = {"workloadRefs": refs, "replacement": replacement or {}}
        self.cluster["metadata"]["finalizers"] = [names.FINALIZER]
        self._observe()

    @property
    def spec(self):
        return getattr(self, "workload", self.cluster)["spec"]

    def edit(self, *, replacement=None, **change):
        self.cluster["spec"]["replacement"] |= replacement or {}
        super().edit(**change)
        self.workload["metadata"]["generation"] += 1
        self._observe()
        return self

    def _observe(self):
        name, generation = f"db-{digest(self.spec['template'])}", self.workload["metadata"]["generation"]
        owner = {"kind": "StatefulSet", "name": "db", "uid": "set", "controller": True}
        metadata = {"name": name, "uid": name, "labels": {}, "ownerReferences": [owner]}
        new = {"metadata": metadata, "data": {"spec": {"template": copy.deepcopy(self.spec["template"])}}}
        revision = self.objects.setdefault((Kind.REVISION, name), new)
        revision["revision"] = generation
        self.workload["status"] = {"observedGeneration": generation, "updateRevision": name}
        self.touch(revision)
        self.touch(self.workload)
