"""What the operator remembers, as JSON in annotations on claims, pods and revisions.

These are stored formats. A field may be added with a default; any other change needs a new `FORMAT`
and a migration.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Literal, Self, TypeVar

from pydantic import TypeAdapter

from changeover.api.reasons import Reason
from changeover.api.spec import Strategy
from changeover.api.status import Phase
from changeover.reconcile.identity.drift import Change
from changeover.reconcile.identity.identity import Identity
from changeover.reconcile.identity.image_user import ImageUser
from changeover.reconcile.model.interning import intern

FORMAT = 1
ALL_WORKLOADS = "*"
"""The `workload` of a shared claim's own record."""
_MAX_LEFTOVERS = 8
_COMMON = ("template", "revision", "requested", "owners", "size", "storage_class", "workload")
Role = Literal[
    "check",
    "image",
    "survey",
    "reown",
    "bind",
    "precopy",
    "copy",
    "rewrite",
    "inventory",
    "try-chown",
    "modes",
    "locate",
]
BESIDE_A_MEMBER: tuple[Role, ...] = ("image", "bind", "precopy", "inventory", "try-chown")
"""These helpers run on a member's node while its pod does."""


@dataclass(frozen=True, slots=True)
class Goal:
    """What the spec asked for when something was tried."""

    digest: str
    """Of the revision, the strategy and the claim templates."""
    retry: str = ""

    def covers(self, earlier: "Goal") -> bool:
        """Whether `earlier` was a try at this very goal. Removing the retry annotation asks for nothing."""
        return self.digest == earlier.digest and self.retry in ("", earlier.retry)


@dataclass(frozen=True, slots=True)
class Found:
    """Who owned most of a claim's files while the pod's user was unknown or root."""

    user: int | None
    """None if only the group was unknown."""
    group: int
    turn: str


@dataclass(frozen=True, slots=True)
class Failure:
    goal: Goal
    message: str


@dataclass(frozen=True, slots=True)
class User:
    uid: int
    gid: int | None = None


@dataclass(frozen=True, slots=True)
class Scratch:
    """Where a claim's data is while a Copy in place rewrites it."""

    claim: str
    owners: Identity
    reader: User
    """Whom the files there belong to, and who can read them all."""
    old_user: User
    """Who can remove the files that were on the original."""
    writers: tuple[User, ...] = ()
    """Those who have begun to rewrite it."""


@dataclass(frozen=True, slots=True)
class Request:
    """One run of `changeover replace`."""

    id: str
    receivers: tuple[tuple[str, str], ...]
    """By claim template, the container that gets the files which are no other container's."""


@dataclass(frozen=True, slots=True)
class ClaimRecord:
    template: str
    ordinal: int
    revision: str
    """The revision that the claim was last prepared for."""
    requested: Identity
    """That revision's identity."""
    owners: Identity
    """The same after admission: whom the files belong to."""
    size: str
    storage_class: str | None
    """The template's values when the claim was made, which tell an edit from a claim expanded by hand."""
    generation: int = 0
    """Counts the copies of this group's claims."""
    copied_for: str | None = None
    """The turn that this claim was made or rewritten for."""
    replaces_failed: bool = False
    """It began empty, in the place of a claim whose node is gone."""
    preparing: tuple[Identity, ...] = ()
    """The targets of Reown runs and rewrites that have not finished. No pod starts while there is one."""
    leftovers: tuple[Identity, ...] = ()
    """Earlier owners whose files Keep left as they were."""
    found: Found | None = None
    served: bool = False
    """The group has been available."""
    departed: Literal["Leaving", "Left", "Stopped"] | None = None
    """Scaling down has come to this group: before or after its leave hook, or without one."""
    expendable: bool = False
    """The retention policy said Delete at that time."""
    staged: Literal["Created", "Bound"] | None = None
    """Marks the destination of a Copy until the switch, and a scratch claim for good."""
    precopied: bool = False
    """Copying to it beside the member has been tried."""
    verified: bool = False
    """A scratch claim holds a whole copy, which may be the only one. The operator never deletes it."""
    scratch: Scratch | None = None
    """This claim may be empty or partly written. It is also `preparing`."""
    retired_ordinals: tuple[int, ...] = ()
    """Ordinals that Migrate retired, so that deleting their claims does not revive them."""
    failure: Failure | None = None
    grown_from: str | None = None
    """`size` before the expansion that the operator last asked for."""
    shared_with: str | None = None
    """What else mounted this named claim when a replacement was last due. Its files are left alone."""
    bypassed: Goal | None = None
    """A controller has started a pod on these files although the guard seemed to hold."""
    bypassed_by: str | None = None
    """Tells that pod from the next."""
    workload: str | None = None
    """Which of a cluster's workloadRefs it belongs to."""
    saved_modes: str | None = None
    """The files' modes before fsGroup widened them, as helper/modes.sh lists them."""
    request: str | None = None
    """The last `changeover replace` that its files were handed over for."""

    def with_new_owners(self, revision: str, requested: Identity, owners: Identity) -> Self:
        """The record of a claim that goes to new owners with its files as they are."""
        earlier = dict.fromkeys((*self.leftovers, self.owners, *self.preparing))
        leftovers = tuple(identity for identity in earlier if identity != owners)[-_MAX_LEFTOVERS:]
        return replace(
            self,
            revision=revision,
            requested=requested,
            owners=owners,
            preparing=(),
            leftovers=leftovers,
            bypassed=None,
            bypassed_by=None,
        )

    def with_retired_ordinals(self, retired: Iterable[int]) -> Self:
        """The record, with more ordinals that must never be members again."""
        return replace(self, retired_ordinals=tuple(sorted({*self.retired_ordinals, *retired})))


@dataclass(frozen=True, slots=True)
class Turn:
    """A group's restart or replacement, frozen when it begins."""

    id: str
    goal: Goal
    started: float
    reason: Reason
    changes: tuple[Change, ...]
    strategy: Strategy
    method: Strategy
    """The strategy that does the work. It is not `strategy` where no file has to change."""
    target: str
    requested: Identity
    admitted: Identity
    """The revision that it goes to, that revision's identity, and the same after admission."""
    origin: str | None
    origin_identity: Identity
    """Where the group stood before this turn and any that it repairs. Going back there needs no flag."""
    node: str | None = None
    moves: tuple[str, ...] = ()
    """The claim templates that need new claims."""
    returning: bool = False
    """The turn was given up, and the group is going back to what its claims were prepared for."""
    stuck: bool = False
    """Going back failed too."""
    successor: int | None = None
    stage: Phase | None = None
    """The phase of a turn that has a successor, which pods and claims do not show."""
    origin_admitted: Identity | None = None
    """`origin_identity` after admission, if that differs."""
    plain_helpers: bool = False
    """Admission takes its helpers only without a seccomp profile and added capabilities."""
    has_setfcap: bool = False
    """Admission lets its Reown helper have SETFCAP, with which it puts back the files' capabilities."""
    restores_modes: bool = False
    """A helper puts back the setuid and setgid bits that an unfinished Reown cleared."""
    interruptions: int = 0
    """How many of its helpers the cluster has stopped."""
    in_place: bool = False
    """It is an enrolled workload's, whose claims keep their names."""
    saves_modes: tuple[tuple[str, str], ...] = ()
    """By claim template, the modes that the kubelet is going to widen for its new pod."""
    request: Request | None = None
    targets: tuple[tuple[str, str], ...] = ()
    origins: tuple[tuple[str, str], ...] = ()
    """In a shared claim's turn: the workloads that it stops, and the revision that each goes (back) to."""
    rejoin: Literal["Leaving", "Joining"] | None = None
    """The hook that a failed member has yet to pass before it gets empty claims."""

    @property
    def request_id(self) -> str | None:
        return self.request.id if self.request else None

    @property
    def origin_owners(self) -> Identity:
        return self.origin_admitted or self.origin_identity


@dataclass(frozen=True, slots=True)
class PodRecord:
    requested: Identity
    turn: str | None = None


@dataclass(frozen=True, slots=True)
class Task:
    """What a helper is for."""

    role: Role
    key: str
    """The turn or rollout that it belongs to."""
    containers: tuple[str, ...]
    """Its own containers; admission may add others that never finish."""
    image: str
    """As requested; admission may rewrite it."""
    first: bool = False
    """No earlier helper can have changed these claims."""
    workload: str | None = None
    """Which of a cluster's workloadRefs it works for."""
    no_node_since: float | None = None
    """Of `locate`: since when the scheduler has found no Node that can reach the claims."""


@dataclass(frozen=True, slots=True)
class ImageRecord:
    """What has been found out about a revision's images."""

    users: tuple[ImageUser, ...] = ()
    checks: tuple[str, ...] = ()
    """The latest checks that are over. Each names a rollout, a node and the revision that it leaves."""


Record = TypeVar("Record", ClaimRecord, ImageRecord, Turn, PodRecord, Task)


def encode(record: Record) -> str:
    fields = _adapter(type(record)).dump_python(record, mode="json", exclude_defaults=True)  # type: ignore[arg-type]
    return json.dumps({"format": FORMAT, **fields}, separators=(",", ":"))


def decode(kind: type[Record], text: str | None) -> Record | None:
    """Raises ValueError for a damaged record, or one from a later release."""
    record: Record | None = None if text is None else _decode(kind, text)  # type: ignore[arg-type]
    return record


@lru_cache(maxsize=512)
def _decode(kind: type, text: str) -> Any:
    fields = json.loads(text)
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"not format {FORMAT}")
    record = _adapter(kind).validate_python(fields)
    return replace(
        record, **{name: intern(getattr(record, name)) for name in _COMMON if hasattr(record, name)}
    )


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
