"""The status of a StatefulCluster. It is a report: everything in it can be rebuilt."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from changeover.api.embedded import IntOrString
from changeover.api.model import Model
from changeover.api.spec import MAX_WORKLOADS


class FieldChange(Model):
    field: str
    """The field that differs."""
    container: str | None = None
    """The container that it belongs to, if any."""
    live: IntOrString | None = None
    """The value now. Absent means unset."""
    desired: IntOrString | None = None
    """The value that the spec asks for. Absent means unset."""


class WaitingFor(Model):
    reason: str
    """Why the group does not move, in one word."""
    message: str | None = None
    """The same for a person."""
    since: str | None = None
    """When this wait began, for a wait that the progress deadline limits."""
    blocked: bool | None = None
    """True once a budget, a hook or a pod that cannot run has held the group for 20 seconds."""


class HelperProgress(Model):
    files: int | None = None
    """How many files, directories and links the helper's present step has dealt with."""
    total_files: int | None = None
    """How many there are."""
    bytes: int | None = None
    """How many bytes that step has dealt with."""
    total_bytes: int | None = None
    """How many there are."""


class DataStatus(Model):
    files: int | None = None
    """The files, directories and links on the group's own claims and, under StopAll, its shared ones."""
    bytes: int | None = None
    """Their size."""
    surveyed_at: str | None = None
    """When they were counted."""
    estimated_downtime_seconds: int | None = None
    """Roughly how long its replacement keeps it down, apart from its shutdown."""
    not_checked: str | None = None
    """Why they could not be counted."""


class Phase(StrEnum):
    STOPPING = "Stopping"
    MOVING_DATA = "MovingData"
    STARTING = "Starting"
    VERIFYING = "Verifying"
    STUCK = "Stuck"
    # A turn that brings in a successor stores these four, so their values are a stored format.
    JOINING = "Joining"
    LEAVING = "Leaving"
    LEFT = "Left"
    WITHDRAWING = "Withdrawing"


class ProcessGroupStatus(Model):
    id: str
    """The name of the group's pod."""
    workload: str | None = None
    """Its workload, such as StatefulSet/db, in a cluster with workloadRefs."""
    revision: str | None = None
    """The revision that the group runs, or will come back on."""
    state: Literal["UpToDate", "Outdated", "InFlight", "Leaving"]
    """Where the group stands in a rollout."""
    phase: Phase | None = None
    """How far its restart or replacement has come, while one is in progress."""
    available: bool
    """Ready for minReadySeconds and not terminating."""
    reason: str | None = None
    """Why the group is, or will be, taken down."""
    changes: list[FieldChange] | None = None
    """What its replacement changes. Given for the first 100 such groups."""
    waiting_for: WaitingFor | None = None
    """What the group waits for."""
    data: DataStatus | None = None
    """What the survey found, while the group needs a replacement. Given for the first 100 such groups."""
    progress: HelperProgress | None = None
    """How far its helper has come."""


class Condition(Model):
    type: str
    """Available, Ready or Stalled."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """Why, in one word."""
    message: str = ""
    """Why, for a person."""
    observed_generation: int | None = None
    """The generation that the condition describes."""
    last_transition_time: str
    """When the status last changed."""


class OperatorSettings(Model):
    replacements_enabled: bool
    """Whether the flag allows replacements in this cluster."""
    helper_image: str
    """The image that helpers run."""


class WorkloadStatus(Model):
    kind: Annotated[str, Field(max_length=63)]
    """StatefulSet or Deployment."""
    name: Annotated[str, Field(max_length=253)]
    """The workload's name."""
    observed_generation: int | None = None
    """The workload's generation that this status describes. Absent if it does not exist."""
    current_revision: str | None = None
    """The last revision that all its groups reached."""
    update_revision: str | None = None
    """The revision of its template."""
    approved_revision: str | None = None
    """The revision whose pods the guard lets the StatefulSet controller create. Absent means none."""
    missing_since: str | None = None
    """Since when it has not existed. After progressDeadlineSeconds it counts as uninstalled."""
    released_at: str | None = None
    """Set while the guard lets go: the cluster is being deleted, or the workload is gone or another's."""


class WindowStatus(Model):
    open: bool
    """Whether a member that is serving may go down now."""
    opens_at: str | None = None
    """When it next opens, in UTC. Given while it is closed."""


class QueueStatus(Model):
    admitted: bool
    """True while the cluster counts towards the limit, and false while it waits."""
    since: str
    """When it joined the queue, to the microsecond. The earliest is admitted first."""


class Status(Model):
    observed_generation: int | None = None
    """The generation that this status describes."""
    desired_replicas: int | None = None
    """The replicas that the spec, or the workload that it names, asks for."""
    replicas: int = 0
    """Groups that have a pod."""
    ready_replicas: int = 0
    """Groups whose pod is Ready."""
    available_replicas: int = 0
    """Groups that are available."""
    current_replicas: int = 0
    """Groups whose pod is on currentRevision."""
    updated_replicas: int = 0
    """Groups whose pod is on updateRevision."""
    current_revision: str | None = None
    """The last revision that every group reached."""
    update_revision: str | None = None
    """The revision of the template in the spec. With several workloads, both are in `workloads`."""
    selector: str | None = None
    """The pods' selector, for the scale subresource."""
    replacements_enabled: bool | None = None
    """Whether the operator's flag allows replacements in this cluster. Given while one is needed."""
    operator: OperatorSettings | None = None
    """The settings of the operator that wrote this status."""
    process_groups: list[ProcessGroupStatus] | None = None
    """Each member: an ordinal, its pod and its claims."""
    workloads: Annotated[list[WorkloadStatus], Field(max_length=MAX_WORKLOADS)] | None = None
    """One for each of spec.workloadRefs. The guard reads it."""
    window: WindowStatus | None = None
    """Given with spec.replacement.window."""
    queue: QueueStatus | None = None
    """Given while the cluster has or wants a place under the operator's --max-concurrent-replacements."""
    admission_overrides: list[FieldChange] | None = None
    """Values that admission set in the pods. They are never replaced."""
    conditions: list[Condition] | None = None
    """Available: every group is. Ready: and updated as far as the spec allows. Stalled: a person must act."""

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions or () if condition.type == kind), None)
