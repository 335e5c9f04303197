"""Everything that one decision may depend on, frozen at one moment. A cluster has one for each workload."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, Protocol

from changeover.api.names import DEFAULT_HELPER_IMAGE, Json
from changeover.api.spec import Hooks, Spec, Strategy
from changeover.api.status import ProcessGroupStatus, QueueStatus, WorkloadStatus
from changeover.api.template import digest
from changeover.api.window import Opening, next_opening
from changeover.reconcile.identity.identity import Identity, identity_of
from changeover.reconcile.model.actions import Act, Outcome, Report, Wait, Write, WriteKey
from changeover.reconcile.model.cluster import Cluster, Desired
from changeover.reconcile.model.groups import ProcessGroup, retired_ordinals
from changeover.reconcile.model.image_users import ImageUsers
from changeover.reconcile.model.objects import Claim, Kind, Object, Revision
from changeover.reconcile.model.pod import Pod
from changeover.reconcile.model.problems import account_problems, hook_problems
from changeover.reconcile.model.questions import Answer, Question
from changeover.reconcile.model.records import ALL_WORKLOADS, Goal
from changeover.reconcile.model.settled import NONE_SETTLED, Settled
from changeover.reconcile.model.workload_objects import WorkloadObject


@dataclass(frozen=True, slots=True)
class Policy:
    """The operator's settings, as they apply to one cluster."""

    replace: bool = False
    """--replace-on-security-context-change is on, and its selector matches."""
    helper_image: str = DEFAULT_HELPER_IMAGE
    service_account: tuple[str, str] | None = None
    """The operator's own, as namespace and name."""
    in_place_problem: str | None = None
    """Why the operator cannot work on a cluster that has workloadRefs."""
    has_lease: bool = False
    """Another operator may take over while a write of this one is still on its way."""


@dataclass(frozen=True, slots=True)
class QueuePlace:
    """Where a cluster stands under --max-concurrent-replacements."""

    limit: int
    entry: QueueStatus | None = None
    is_overfull: bool = False
    """More clusters than the limit are admitted, or may be."""


class Workload(Protocol):
    """Where a cluster's pods come from. `workloads/` has a class for each kind."""

    manages_storage: ClassVar[bool] = False
    """Resizing claims, their owners and old revisions are the operator's job, and no controller's."""
    creates_pods: ClassVar[bool] = True
    """The operator creates and deletes single pods to keep their number. If not, `roll_out` does that."""

    def owns(self, snapshot: "Snapshot", found: Object) -> bool:
        """Whether a pod, claim or revision is this workload's."""

    def groups(self, snapshot: "Snapshot") -> tuple[ProcessGroup, ...]:
        """Every member that is not settled, and every other group with a pod, a claim or a turn, in order."""

    def desired_revision(self, snapshot: "Snapshot") -> Revision:
        """It has no UID until it is saved."""

    def identity(self, snapshot: "Snapshot", pod_spec: Json) -> Identity:
        return identity_of(pod_spec, snapshot.desired.claim_templates)

    def claim_names(self, snapshot: "Snapshot", group: ProcessGroup) -> dict[str, str]:
        """By template: the claims that the group has, and those that it would be given."""

    def pod(self, snapshot: "Snapshot", group: ProcessGroup, revision: Revision) -> Json:
        """The manifest of the group's pod."""

    def pod_markers(self, snapshot: "Snapshot") -> dict[str, str]:
        """Labels that keep a controller from deleting a member's pod, or a helper that has its name."""
        return {}

    def helper_owner(self, snapshot: "Snapshot") -> Json:
        return snapshot.cluster.owner_reference

    def takes_turn(self, snapshot: "Snapshot", group: ProcessGroup) -> bool:
        """Whether an outdated group is updated by a turn, and not by `roll_out`."""
        return True

    def is_updating(self, snapshot: "Snapshot") -> bool:
        """Something has begun that the cluster's other workloads have to wait for."""
        return bool(snapshot.in_progress)

    def may_stop(self, snapshot: "Snapshot", group: ProcessGroup) -> Wait | None:
        """The gate asks this before every turn."""
        return None

    def stop(self, snapshot: "Snapshot", group: ProcessGroup, removal: Write) -> list[Write]:
        """The writes that stop a group's pod for its turn, once the gate has allowed its `removal`."""

    def start(
        self, snapshot: "Snapshot", group: ProcessGroup, revision: Revision, turn: str | None = None
    ) -> list[Write]:
        """The writes that give the group a pod."""

    def status(self, snapshot: "Snapshot") -> WorkloadStatus | None:
        return None

    # Each of these is the work of the sub-reconciler that has the same name, or a longer one.

    def hold(self, snapshot: "Snapshot") -> Iterable[Outcome]:
        return ()

    def check(self, snapshot: "Snapshot") -> Iterable[Outcome]:
        return ()

    def adopt(self, snapshot: "Snapshot") -> Iterable[Outcome]:
        return ()

    def save_revision(self, snapshot: "Snapshot") -> Iterable[Outcome]:
        return ()

    def check_guard(self, snapshot: "Snapshot") -> Iterable[Outcome]:
        return ()

    def roll_out(self, snapshot: "Snapshot") -> Iterable[Outcome]:
        return ()


@dataclass(frozen=True)
class Snapshot:
    cluster: Cluster
    desired: Desired
    workload: Workload
    objects: Mapping[tuple[Kind, str], Object]
    """Those that carry the cluster's label, and those that were found under one of its names."""
    policy: Policy
    now: float
    answers: Mapping[Question, Answer] = field(default_factory=dict)
    refusals: Mapping[WriteKey, Answer] = field(default_factory=dict)
    queue: QueuePlace | None = None
    """None without a limit."""
    edited_at: float = 0
    """When the operator last saw an edit of the cluster or of one of its workloads."""
    sources: tuple[tuple[Desired, Workload], ...] = ()
    """Of all the cluster's workloads, if it has several."""
    settled: Settled = NONE_SETTLED
    """A sub-reconciler that looks for work on each member or object looks only at the `unsettled_` ones."""

    @property
    def all_workloads(self) -> tuple["Snapshot", ...]:
        """The same moment for each of the cluster's workloads, in their order. This one is among them."""
        return self._siblings if self.sources else (self,)

    @cached_property
    def _siblings(self) -> tuple["Snapshot", ...]:
        siblings = tuple(
            self if workload is self.workload else replace(self, desired=desired, workload=workload)
            for desired, workload in self.sources
        )
        for each in siblings:
            # So that they share what each has worked out.
            each.__dict__["_siblings"] = siblings
        return siblings

    @property
    def workload_id(self) -> str | None:
        return enrollment.id if (enrollment := self.desired.enrollment) else None

    @property
    def spec(self) -> Spec:
        return self.desired.spec

    @property
    def strategy(self) -> Strategy:
        return self.spec.replacement.strategy

    @property
    def hooks(self) -> Hooks:
        return self.spec.replacement.hooks

    @property
    def deadline(self) -> int:
        return self.spec.replacement.progress_deadline_seconds

    @property
    def on_delete(self) -> bool:
        return self.spec.update_strategy.type == "OnDelete"

    @property
    def partition(self) -> int:
        rolling = self.spec.update_strategy.rolling_update
        return rolling.partition if rolling and not self.on_delete else 0

    @cached_property
    def goal(self) -> Goal:
        """While a record of format 1 names it, it keeps that name: an upgrade must not look like an edit."""
        goal, earlier = self.desired.goal, self.desired.format_1_goal
        if goal != earlier:
            records = [*(g.turn for g in self.groups), *(claim.record.failure for claim in self.claims)]
            goal = earlier if any(record and record.goal.digest == earlier for record in records) else goal
        return Goal(goal, self.cluster.retry)

    @cached_property
    def problems(self) -> tuple[str, ...]:
        cluster, pod_spec = self.cluster, self.desired.template["spec"]
        account = account_problems(cluster.namespace, pod_spec, self.policy.service_account)
        return (*cluster.problems, *account, *hook_problems(self.desired, self.pods))

    @property
    def usable(self) -> bool:
        """The spec may be acted on. While it may not, lost pods still come back."""
        return not self.problems and bool(self.update_revision.uid)

    @property
    def enrolled(self) -> WorkloadObject | None:
        found = self.objects.get(enrollment.key) if (enrollment := self.desired.enrollment) else None
        return found if isinstance(found, WorkloadObject) else None

    @cached_property
    def reported_workload(self) -> WorkloadStatus | None:
        entries = self.cluster.status.workloads or ()
        return next((each for each in entries if f"{each.kind}/{each.name}" == self.workload_id), None)

    @property
    def status_is_current(self) -> bool:
        """The cluster's status was written for this spec, and for this spec of this workload."""
        enrolled, entry = self.enrolled, self.reported_workload
        return self.cluster.status.observed_generation == self.cluster.generation and (
            not enrolled or (entry is not None and entry.observed_generation == enrolled.generation)
        )

    @cached_property
    def opening(self) -> Opening | None:
        """The window's present or next one. None without a window, and while the spec is invalid."""
        window = self.spec.replacement.window
        return next_opening(window, self.now) if window and not self.cluster.problems else None

    def owns(self, found: Object) -> bool:
        return self.workload.owns(self, found)

    @cached_property
    def unsettled_objects(self) -> tuple[Object, ...]:
        settled = self.settled.objects
        return tuple([found for key, found in self.objects.items() if key not in settled])

    @cached_property
    def unsettled_pods(self) -> tuple[Pod, ...]:
        own = (o for o in self.unsettled_objects if isinstance(o, Pod) and self.owns(o))
        return tuple(map(self.image_users.in_pod, own))

    @cached_property
    def pods(self) -> tuple[Pod, ...]:
        return (*self.unsettled_pods, *[member.pod for member in self.settled.members.values()])

    @cached_property
    def unsettled_claims(self) -> tuple[Claim, ...]:
        """A cluster that was deleted and made again with other claim templates leaves the earlier claims
        alone."""
        own = (o for o in self.unsettled_objects if isinstance(o, Claim) and self.owns(o))
        used = (claim for claim in own if claim.record.template in self.desired.claim_templates)
        return tuple(map(self.image_users.in_claim, used))

    @cached_property
    def claims(self) -> tuple[Claim, ...]:
        settled = (member.group for member in self.settled.members.values())
        return (*self.unsettled_claims, *(c for g in settled for c in (*g.claims.values(), *g.replaced)))

    @cached_property
    def image_users(self) -> ImageUsers:
        return ImageUsers(self.revisions, self.desired.claim_templates)

    @cached_property
    def shared_claims(self) -> tuple[Claim, ...]:
        """Those that StopAll has given a record. They are the whole cluster's."""
        claims = (
            o for o in self.unsettled_objects if isinstance(o, Claim) and o.cluster == self.cluster.name
        )
        return tuple(claim for claim in claims if claim.record.workload == ALL_WORKLOADS)

    @cached_property
    def revisions(self) -> Mapping[str, Revision]:
        own = (o for o in self.unsettled_objects if isinstance(o, Revision) and self.owns(o))
        return {revision.name: revision for revision in own if revision.template}

    @cached_property
    def update_revision(self) -> Revision:
        return self.workload.desired_revision(self)

    @cached_property
    def current_revision(self) -> Revision:
        """The last revision that every member reached. Without a status, the oldest one in use."""
        in_use = [self.revision_of(group) for group in self.members]
        if (
            self.usable
            and not self.in_progress
            and all(r and r.hash == self.update_revision.hash for r in in_use)
        ):
            return self.update_revision
        oldest = min(filter(None, in_use), key=lambda revision: revision.number, default=self.update_revision)
        reported = self.reported_workload or self.cluster.status
        return self.revisions.get(reported.current_revision or "", oldest)

    @cached_property
    def groups(self) -> tuple[ProcessGroup, ...]:
        settled = [member.group for member in self.settled.members.values()]
        groups = self.workload.groups(self)
        return tuple(sorted([*settled, *groups], key=attrgetter("ordinal"))) if settled else groups

    @cached_property
    def unsettled_groups(self) -> tuple[ProcessGroup, ...]:
        settled = self.settled.members
        return tuple([group for group in self.groups if group.ordinal not in settled])

    @cached_property
    def unsettled_members(self) -> tuple[ProcessGroup, ...]:
        return tuple(group for group in self.unsettled_groups if group.position is not None)

    @cached_property
    def members(self) -> tuple[ProcessGroup, ...]:
        return tuple([group for group in self.groups if group.position is not None])

    @cached_property
    def in_progress(self) -> tuple[ProcessGroup, ...]:
        return tuple(group for group in self.unsettled_groups if group.in_progress)

    @cached_property
    def surplus(self) -> tuple[ProcessGroup, ...]:
        """The groups that scaling down removes, or has removed."""
        others = (group for group in self.unsettled_groups if group.position is None)
        return tuple(group for group in others if not group.is_successor and not group.in_progress)

    @cached_property
    def retired(self) -> frozenset[int]:
        return retired_ordinals(self.unsettled_claims)

    @cached_property
    def reported(self) -> Mapping[str, ProcessGroupStatus]:
        """The last status of each group. It is only ever a hint."""
        groups = self.cluster.status.process_groups or ()
        return {group.id: group for group in groups if group.workload == self.workload_id}

    def successor_of(self, group: ProcessGroup) -> ProcessGroup | None:
        """The group that Migrate is bringing in for this one."""
        if group.turn is None or group.turn.successor is None:
            return None
        return next(other for other in self.groups if other.ordinal == group.turn.successor)

    def is_refused(self, act: Act) -> tuple[WriteKey, Answer] | None:
        """The write in it that the server has refused, if it is too early to try that again."""
        for action in act.actions if self.refusals else ():
            refusal = None if isinstance(action, Report) else self.refusals.get(action.key)
            if refusal and not isinstance(action, Report) and self.now < refusal.retry_at:
                return action.key, refusal
        return None

    def revision_name(self, group: ProcessGroup) -> str | None:
        """The revision that a group runs, or that its claims were last prepared for."""
        if group.pod:
            return group.pod.revision
        if self.desired.claim_templates or group.turn:
            return record.revision if (record := group.record) else None
        # Of a lost pod with no claims, only the status remembers anything.
        return reported.revision if (reported := self.reported.get(group.id)) else None

    def revision_of(self, group: ProcessGroup) -> Revision | None:
        """The one that `revision_name` names, if it still exists."""
        return self.revisions.get(self.revision_name(group) or "")

    def turn_id(self, group: ProcessGroup, target: Revision) -> str:
        """The same decision always has the same ID, so it is reported once however often it is retried."""
        pod, goal = group.pod, self.goal
        occasion = group.turn.id if group.turn and group.in_progress else (pod.uid if pod else group.id)
        return digest(
            self.cluster.uid, occasion, goal.digest, goal.retry, target.name, self.update_revision.number
        )

    def identity(self, revision: Revision) -> Identity:
        if revision.hash not in self.results:
            self.results[revision.hash] = self.identity_in(revision.template["spec"])
        return self.image_users.in_identity(self.results[revision.hash], revision)

    def identity_in(self, pod_spec: Json) -> Identity:
        return self.workload.identity(self, pod_spec)

    @cached_property
    def results(self) -> dict[object, Any]:
        """What has been worked out from it: identities by their revisions' hashes, and see `memo.py`."""
        return {}
