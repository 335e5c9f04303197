"""What a decision can come to. All of it is data; the executor does the work."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.api.status import HelperProgress
from changeover.reconcile.model.objects import Claim, Kind, Object, Revision
from changeover.reconcile.model.pod_removal import RemovePod
from changeover.reconcile.model.questions import Question

Verb = Literal["create", "patch", "expand", "scale", "ungate", "delete", "evict"]
WriteKey = tuple[Verb, Kind, str]
_SPEC_VERBS: dict[Kind, Verb] = {Kind.CLAIM: "expand", Kind.REPLICASET: "scale", Kind.POD: "ungate"}
"""The only specs that are ever patched."""


@dataclass(frozen=True, slots=True)
class Create:
    kind: Kind
    body: Json

    @property
    def key(self) -> WriteKey:
        return ("create", self.kind, self.body["metadata"]["name"])


@dataclass(frozen=True, slots=True)
class Patch:
    """A merge patch that applies only to the version of the object that was seen."""

    target: Object
    body: Json

    @property
    def key(self) -> WriteKey:
        kind = self.target.kind
        return (_SPEC_VERBS[kind] if "spec" in self.body else "patch", kind, self.target.name)


@dataclass(frozen=True, slots=True)
class Delete:
    """A graceful deletion of the very version that was seen. A pod is deleted only by `checks/gate.py`."""

    target: Claim | Revision

    @property
    def key(self) -> WriteKey:
        return ("delete", self.target.kind, self.target.name)


@dataclass(frozen=True, slots=True)
class Report:
    """A log line and, with a `once` key, an Event. A key makes one Event, across restarts too."""

    msg: str
    reason: Reason
    group: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    detail: str = ""
    """The fields in words, for the Event."""
    once: str | None = None
    warning: bool = False


Write = Create | Patch | Delete | RemovePod
Action = Write | Report


@dataclass(frozen=True, slots=True)
class Act:
    """Actions to take in order, stopping at the first that fails. Separate acts are independent."""

    actions: tuple[Action, ...]
    group: str | None = None
    confirm: bool = False
    """Take them only if a live read of the cluster leads to the same decision."""
    halts: bool = False
    """While the server refuses one of them, no later sub-reconciler may run."""


@dataclass(frozen=True, slots=True)
class Wait:
    reason: Reason
    message: str
    group: str | None = None
    until: float | None = None
    """When to decide again even if nothing changes."""
    asks: tuple[Question, ...] = ()
    """What to find out meanwhile."""
    halts: bool = False
    """No later sub-reconciler may run for its workload."""
    workload: str | None = None
    """Filled in by `decide`, in a cluster with workloadRefs."""
    progress: HelperProgress | None = None
    """Set if the message is a helper's own report. The deadline then counts from its last change."""

    def of_workload(self, workload: str | None) -> "Wait":
        return self if workload in (None, self.workload) else replace(self, workload=workload)


Outcome = Act | Wait
CHECK_UNDER_WAY = Wait(Reason.CHECKING, "a check is under way")


def act(group: str | None, *actions: Action, confirm: bool = False, halts: bool = False) -> Act:
    return Act(actions, group, confirm, halts)
