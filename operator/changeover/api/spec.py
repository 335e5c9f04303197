"""The spec of a StatefulCluster: `replacement`, with either a StatefulSet's fields or `workloadRefs`."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from changeover.api.embedded import ClaimTemplate, IntOrString, Name, PodTemplate, Selector
from changeover.api.model import OpenModel

MAX_REPLICAS = 1000
MAX_WORKLOADS = 32
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]


class Strategy(StrEnum):
    REOWN = "Reown"
    KEEP = "Keep"
    COPY = "Copy"
    MIGRATE = "Migrate"


NO_DATA_STEP = Strategy.KEEP
"""What a restart uses, and a replacement in which no file has to change."""
BY_CHOWN = Strategy.REOWN
"""What StopAll uses for a shared claim, and the one that can take the files of any owner."""
BY_REPLICATION = Strategy.MIGRATE
"""What the replacement of a failed member is reported as: the software fills its new claims."""
IN_PLACE_STRATEGIES = (Strategy.REOWN, Strategy.KEEP, Strategy.COPY)
"""Those that leave claims and ordinals with the names that Kubernetes' controllers expect."""


class SharedClaims(StrEnum):
    KEEP = "Keep"
    STOP_ALL = "StopAll"


class Hook(OpenModel):
    command: Annotated[list[str], Field(min_length=1)]
    """The command, run without a shell. $(PROCESS_GROUP) becomes the ID of the group concerned."""
    container: str | None = None
    """The container to run it in. The default is the first."""
    run_in: Literal["Self", "Peer"] | None = None
    """Self is the group concerned and Peer is another available one.

    The default is Self, and Peer for join.
    """
    timeout_seconds: Annotated[int, Field(ge=1, le=86400)] = 10
    """How long to wait for the command before it counts as failed."""


class Hooks(OpenModel):
    healthy: Hook | None = None
    """Must pass before an available group goes down, and before a group ends its turn."""
    is_leader: Hook | None = None
    """Exits 0 in the leader, which goes last, and 1 in any other group."""
    handover: Hook | None = None
    """Runs before the leader goes down. Needs isLeader."""
    join: Hook | None = None
    """Runs in a peer before a new group's pod is created in a running cluster."""
    leave: Hook | None = None
    """Runs until it succeeds before a group is removed, by Migrate, by scaling down or as failed."""


class HelperResources(OpenModel):
    requests: dict[str, IntOrString] | None = None
    """As in a container's resources."""
    limits: dict[str, IntOrString] | None = None
    """As in a container's resources."""


class Window(OpenModel):
    schedule: Annotated[str, Field(max_length=253)]
    """When it opens, as the five fields of a cron line: "0 2 * * 1-5"."""
    duration: Annotated[str, Field(max_length=32)]
    """How long it stays open, in hours, minutes and seconds that really pass: 4h, 1h30m."""
    time_zone: Name = "UTC"
    """The IANA time zone of the schedule, such as Europe/Berlin."""


class Replacement(OpenModel):
    strategy: Strategy = Strategy.REOWN
    """What happens to the data. Reown hands the files to the new owner, Keep leaves them as they are,
    Copy copies them without root, and Migrate lets the software replicate them to a new group."""
    shared_claims: SharedClaims | None = None
    """What happens to a claim that several pods mount. Keep leaves its files as they are, and StopAll stops
    all those members at once to hand it over. Unset is Keep, but stalls if the new user is locked out."""
    paused: bool = False
    """Start no restart or replacement. Lost pods still come back."""
    window: Window | None = None
    """Outside it, no member that is serving is restarted or replaced. A turn that has begun finishes."""
    progress_deadline_seconds: Annotated[int, Field(ge=1, le=2**31 - 1)] = 600
    """How long a group may wait for one thing before the cluster is Stalled."""
    replace_failed_after_seconds: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """Replace a member, on empty claims, once no Node has been able to reach its volume for this long. Its
    old claims are kept. Needs the join and leave hooks, and a template. Unset is never."""
    hooks: Hooks = Hooks()
    """Commands run in the cluster's own pods around a restart or replacement. Each may run more than once."""
    helper_resources: HelperResources | None = None
    """The resources of each container of a helper pod. The default is a small share of the workload's."""


class RollingUpdate(OpenModel):
    partition: Count = 0
    """The number of groups, counted from the lowest ordinal, that keep their revision."""
    max_unavailable: IntOrString | None = None
    """Only 1 can be honoured: groups go one at a time."""


class UpdateStrategy(OpenModel):
    type: Literal["RollingUpdate", "OnDelete"] = "RollingUpdate"
    """Under OnDelete, a group's turn comes when its pod is deleted."""
    rolling_update: RollingUpdate | None = None
    """Settings for RollingUpdate."""


class RetentionPolicy(OpenModel):
    when_deleted: Literal["Retain", "Delete"] = "Retain"
    """What happens to the claims when the cluster is deleted."""
    when_scaled: Literal["Retain", "Delete"] = "Retain"
    """What happens to a group's claims when scaling down removes it."""


class Ordinals(OpenModel):
    start: Count = 0
    """The first group's ordinal."""


class Spec(OpenModel):
    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS)] = 1
    """The number of process groups."""
    selector: Selector
    """Must match the template's labels. Immutable."""
    template: PodTemplate
    """The pod of each process group."""
    volume_claim_templates: Annotated[list[ClaimTemplate], Field(max_length=32)] | None = None
    """The claims of each process group. Only the size and the storage class can change."""
    service_name: Annotated[str, Field(max_length=63)] | None = None
    """The headless Service that gives each pod its DNS name. Immutable."""
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    """Whether scaling waits for each group before the next. Immutable."""
    update_strategy: UpdateStrategy = UpdateStrategy()
    """When groups move to a new template."""
    min_ready_seconds: Count = 0
    """How long a pod must be Ready before its group is available."""
    revision_history_limit: Count = 10
    """How many revisions to keep besides those that a pod or claim names."""
    persistent_volume_claim_retention_policy: RetentionPolicy = RetentionPolicy()
    """When claims are deleted. The default is never."""
    ordinals: Ordinals = Ordinals()
    """How groups are numbered."""
    replacement: Replacement = Replacement()
    """How groups move to a new fsGroup, fsGroupChangePolicy, runAsUser or runAsGroup."""


class WorkloadRef(OpenModel):
    kind: Literal["StatefulSet", "Deployment"]
    """The workload's kind."""
    name: Name
    """Its name, in the cluster's namespace."""
    hooks: Hooks | None = None
    """Used for this workload instead of replacement.hooks."""


class InPlaceSpec(OpenModel):
    workload_refs: Annotated[list[WorkloadRef], Field(min_length=1, max_length=MAX_WORKLOADS)]
    """Instead of a template: workloads that stay their author's, and that are updated in this order."""
    replacement: Replacement = Replacement()
