"""A StatefulCluster as decisions see it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from pydantic import ValidationError

from changeover.api import names
from changeover.api.names import Json
from changeover.api.quantity import canonical_size
from changeover.api.spec import Replacement, Spec
from changeover.api.status import Status
from changeover.api.template import digest, format_1_hash, revision_hash, without_nulls
from changeover.api.validation import read_in_place_spec, read_spec
from changeover.reconcile.model.objects import Kind, labels_of, seconds


@dataclass(frozen=True, slots=True)
class Enrollment:
    """One of a cluster's workloadRefs."""

    kind: Kind
    name: str
    replacement: Replacement
    """With the workload's own hooks, if it has any."""

    @property
    def key(self) -> tuple[Kind, str]:
        return self.kind, self.name

    @property
    def id(self) -> str:
        """As records and the status store it."""
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True, slots=True)
class Desired:
    """One generation of the spec."""

    name: str
    """The workload's, after which its pods and claims are named."""
    spec: Spec
    """Without its templates, whose models serve only to validate them."""
    template: Json
    hash: str
    claim_templates: Mapping[str, Json]
    """By name, in the order of their names: the first claim of a group keeps its turn."""
    goal: str
    format_1_goal: str
    """The same as format 1 computed it, which its records hold."""
    named_claims: Mapping[str, str] = field(default_factory=dict)
    """Of `claim_templates`, those that only stand for a claim that the pod template names, with its name."""
    enrollment: Enrollment | None = None


@dataclass(frozen=True, slots=True)
class Cluster:
    namespace: str
    name: str
    uid: str
    version: str
    generation: int
    deleting: bool
    labels: Mapping[str, str]
    retry: str
    survey_request: str
    created: float
    finalizers: tuple[str, ...]
    desired: Desired | None
    enrollments: tuple[Enrollment, ...]
    """A cluster has one of these two, unless its spec cannot be read at all."""
    problems: tuple[str, ...]
    packed_status: bytes
    """As compressed JSON, which takes a small part of the models' memory."""

    @property
    def status(self) -> Status:
        return _read_status(self.packed_status)

    @property
    def workload_keys(self) -> tuple[tuple[Kind, str], ...]:
        return tuple(each.key for each in self.enrollments)

    @property
    def is_active(self) -> bool:
        """A cluster that is being deleted still has work while its finalizer is on."""
        return not self.deleting or names.FINALIZER in self.finalizers

    @property
    def owner_reference(self) -> Json:
        return {
            "apiVersion": names.API_VERSION,
            "kind": names.KIND,
            "name": self.name,
            "uid": self.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }

    def asks_the_same_as(self, other: "Cluster") -> bool:
        """Whether they differ at most in their status."""
        return replace(self, version=other.version, packed_status=other.packed_status) == other


def read_cluster(raw: Json, previous: Cluster | None = None) -> Cluster:
    """`previous` saves reading a spec that has not changed."""
    metadata = raw["metadata"]
    uid, generation = metadata.get("uid", ""), metadata.get("generation", 1)
    if previous and (previous.uid, previous.generation) == (uid, generation):
        desired, enrollments, problems = previous.desired, previous.enrollments, previous.problems
    elif "workloadRefs" in (spec := raw.get("spec") or {}):
        desired, (enrollments, problems) = None, _read_enrollments(spec)
    else:
        enrollments, (desired, problems) = (), _read_desired(metadata["name"], spec)
    return Cluster(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=uid,
        version=metadata.get("resourceVersion", ""),
        generation=generation,
        deleting="deletionTimestamp" in metadata,
        labels=labels_of(raw),
        retry=(metadata.get("annotations") or {}).get(names.RETRY, ""),
        survey_request=(metadata.get("annotations") or {}).get(names.SURVEY_REQUEST, ""),
        created=seconds(metadata.get("creationTimestamp")) or 0,
        finalizers=tuple(metadata.get("finalizers") or ()),
        desired=desired,
        enrollments=enrollments,
        problems=problems,
        packed_status=zlib.compress(json.dumps(raw.get("status") or {}).encode(), 1),
    )


@lru_cache(maxsize=64)
def _read_status(packed: bytes) -> Status:
    try:
        return Status.model_validate_json(zlib.decompress(packed))
    except ValidationError:
        return Status()


def _read_enrollments(raw: Json) -> tuple[tuple[Enrollment, ...], tuple[str, ...]]:
    spec, problems = read_in_place_spec(raw)
    enrollments = []
    for ref in spec.workload_refs if spec else ():
        assert spec
        replacement = spec.replacement.model_copy(update={"hooks": ref.hooks or spec.replacement.hooks})
        enrollments.append(Enrollment(Kind(ref.kind), ref.name, replacement))
    return tuple(enrollments), tuple(map(str, problems))


def _read_desired(name: str, raw: Json) -> tuple[Desired | None, tuple[str, ...]]:
    spec, problems = read_spec(raw)
    return desired_of(name, spec, raw) if spec else None, tuple(map(str, problems))


def desired_of(name: str, spec: Spec, raw: Json) -> Desired:
    raw = without_nulls(raw)
    template = {"metadata": raw["template"].get("metadata", {}), "spec": raw["template"]["spec"]}
    claims = dict(sorted({c["metadata"]["name"]: c for c in raw.get("volumeClaimTemplates", ())}.items()))
    written = [
        (c["spec"]["resources"]["requests"], c["spec"].get("storageClassName")) for c in claims.values()
    ]
    storage = [({"storage": canonical_size(requests["storage"])}, kind) for requests, kind in written]
    hashed, strategy = revision_hash(template), spec.replacement.strategy
    goals = digest(hashed, strategy, storage), digest(format_1_hash(template), strategy, written)
    spec = spec.model_copy(update={"template": None, "volume_claim_templates": None})
    return Desired(name, spec, template, hashed, claims, *goals)
