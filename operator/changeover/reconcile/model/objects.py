"""Claims, revisions and what all objects share, reduced to what decisions need."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, ClassVar

from changeover.api import names
from changeover.api.names import Json
from changeover.api.pruning import prune_protection
from changeover.api.quantity import size_of
from changeover.api.template import revision_hash, without_nulls
from changeover.reconcile.model.interning import intern, intern_reference
from changeover.reconcile.model.records import ClaimRecord, ImageRecord, Record, Turn, decode
from changeover.reconcile.model.survey import Survey, read_surveys

NOTHING_KNOWN = ImageRecord()
_EXPANDING = ("ControllerResizeError", "NodeResizeError", "Resizing")


class Kind(StrEnum):
    POD = "pod"
    CLAIM = "claim"
    REVISION = "revision"
    STATEFULSET = "StatefulSet"
    DEPLOYMENT = "Deployment"
    REPLICASET = "ReplicaSet"
    CLUSTER = "StatefulCluster"


@dataclass(frozen=True, slots=True, kw_only=True)
class Object:
    kind: ClassVar[Kind]
    name: str
    uid: str = ""
    version: str = ""
    created: float = 0
    deleted: float | None = None
    """When its grace period ends, if it is terminating."""
    cluster: str | None = None
    """The value of the cluster label."""
    held: str | None = None
    """The value of the guard's marker."""
    controller: Json | None = None
    other_owners: tuple[Json, ...] = ()
    labels: Mapping[str, str] | None = None
    """Kept only while the object might be adopted."""
    unreadable: str | None = None
    """The annotation that could not be read, if any."""

    def controlled_by(self, uid: str) -> bool:
        return self.controller is not None and self.controller["uid"] == uid


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterObject(Object):
    """The StatefulCluster itself, as the target of a patch."""

    kind = Kind.CLUSTER


@dataclass(frozen=True, slots=True)
class Expansion:
    """What the storage says about an expansion that it has not finished."""

    message: str
    infeasible: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim(Object):
    kind = Kind.CLAIM
    record: ClaimRecord
    turn: Turn | None = None
    retired: str | None = None
    """The strategy that left it behind."""
    bound: bool = False
    size: str = "0"
    storage_class: str | None = None
    access_modes: tuple[str, ...] = ()
    node: str | None = None
    capacity: str | None = None
    expansion: Expansion | None = None
    unprotected: tuple[tuple[str, str], ...] = ()
    """The annotations against pruning that it lacks."""
    request: str | None = None
    """What `changeover replace` has annotated it with."""
    surveys: Mapping[str, Survey] | None = None

    @property
    def is_expanding(self) -> bool:
        """The operator has asked for a size that the volume does not have yet."""
        return size_of(self.record.size) == size_of(self.size) > size_of(self.capacity or self.size)


@dataclass(frozen=True, slots=True, kw_only=True)
class BareClaim(Object):
    """A claim with no record: made by hand, by a StatefulSet or by something else."""

    kind = Kind.CLAIM
    retired: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision(Object):
    kind = Kind.REVISION
    number: int
    template: Json
    hash: str
    turns: Mapping[int, Turn]
    """The turns of groups that have no claim to keep theirs on."""
    helper_checked: str | None = None
    hash_is_pinned: bool = False
    images: ImageRecord = NOTHING_KNOWN
    surveys: Mapping[str, Survey] | None = None
    """Of the shared claims, by name."""


class Annotations:
    """Reads records, and remembers the one that it could not read."""

    def __init__(self, raw: Json) -> None:
        self.values: Mapping[str, str] = raw["metadata"].get("annotations") or {}
        self.unreadable: str | None = None

    def read(self, kind: type[Record], key: str) -> Record | None:
        try:
            return decode(kind, self.values.get(key))
        except ValueError:
            self.unreadable = key
            return None


@lru_cache(maxsize=1024)
def seconds(timestamp: str | None) -> float | None:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else None


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def labels_of(raw: Json) -> Mapping[str, str]:
    return raw["metadata"].get("labels") or {}


def identify(raw: Json, annotations: Annotations | None = None) -> dict[str, Any]:
    """The fields of `Object`."""
    metadata, labels = raw["metadata"], labels_of(raw)
    owners = metadata.get("ownerReferences") or ()
    controller = next((owner for owner in owners if owner.get("controller")), None)
    return {
        "name": metadata["name"],
        "uid": metadata["uid"],
        "version": metadata["resourceVersion"],
        "created": seconds(metadata.get("creationTimestamp")) or 0,
        "deleted": seconds(metadata.get("deletionTimestamp")),
        "cluster": intern(labels.get(names.CLUSTER)),
        "held": intern(labels.get(names.HELD) or (metadata.get("annotations") or {}).get(names.HELD)),
        "controller": controller and intern_reference(controller),
        "other_owners": tuple(owner for owner in owners if owner is not controller),
        "labels": None if controller else labels,
        "unreadable": annotations and annotations.unreadable,
    }


def read_claim(raw: Json) -> Claim | BareClaim:
    annotations = Annotations(raw)
    record, turn = annotations.read(ClaimRecord, names.CLAIM_RECORD), annotations.read(Turn, names.TURN)
    common: dict[str, Any] = identify(raw, annotations) | {"retired": labels_of(raw).get(names.RETIRED)}
    if record is None:
        return BareClaim(**common)
    common["labels"], status = None, raw.get("status") or {}
    return Claim(
        **common,
        record=record,
        turn=turn,
        bound=status.get("phase") == "Bound",
        size=intern(raw["spec"]["resources"]["requests"]["storage"]),
        storage_class=intern(raw["spec"].get("storageClassName")),
        access_modes=intern(tuple(raw["spec"].get("accessModes") or ())),
        node=intern(annotations.values.get(names.SELECTED_NODE)),
        capacity=intern((status.get("capacity") or {}).get("storage")),
        expansion=_expansion(status),
        request=annotations.values.get(names.REPLACE) or None,
        unprotected=intern(tuple(prune_protection(annotations.values).items())),
        surveys=read_surveys(annotations.values.get(names.SURVEY)),
    )


def _expansion(status: Json) -> Expansion | None:
    """FileSystemResizePending is left out: it waits only for the pod's next start."""
    conditions = {each["type"]: each for each in status.get("conditions") or () if each["status"] == "True"}
    state = (status.get("allocatedResourceStatuses") or {}).get("storage", "")
    infeasible = state.endswith(("Infeasible", "Failed"))
    found = [conditions[kind] for kind in _EXPANDING if kind in conditions]
    if not found and not infeasible:
        return None
    return Expansion((found and found[0].get("message")) or state or "it is being resized", infeasible)


def read_revision(raw: Json) -> Revision:
    """The data has the shape of a StatefulSet's revision, so that those can be adopted."""
    annotations = Annotations(raw)
    turns = {}
    for key in annotations.values:
        prefix, _, ordinal = key.rpartition("-")
        if prefix == names.TURN and ordinal.isdecimal() and (turn := annotations.read(Turn, key)):
            turns[int(ordinal)] = turn
    try:
        stored = raw["data"]["spec"]["template"]
        template = without_nulls({"metadata": stored.get("metadata") or {}, "spec": stored["spec"]})
    except (KeyError, TypeError, AttributeError):
        template = {}
    images = annotations.read(ImageRecord, names.IMAGES) or NOTHING_KNOWN
    common = identify(raw, annotations)
    # Its StatefulSet rolls out any change, even one that only spells out a default.
    by_name = (common["controller"] or {}).get("kind") == Kind.STATEFULSET and common["name"]
    return Revision(
        **common,
        number=raw.get("revision", 0),
        template=template,
        hash=by_name or annotations.values.get(names.HASH) or revision_hash(template),
        hash_is_pinned=names.HASH in annotations.values,
        turns=turns,
        images=images,
        helper_checked=annotations.values.get(names.HELPER_CHECKED),
        surveys=read_surveys(annotations.values.get(names.SURVEY)),
    )
