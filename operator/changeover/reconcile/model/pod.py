"""A pod, reduced to what decisions need."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from changeover.api import names
from changeover.api.names import Json
from changeover.reconcile.identity.identity import Identity, all_claims, identity_of
from changeover.reconcile.model.container_states import PULL_FAILURES, ContainerState, read_container_states
from changeover.reconcile.model.interning import intern
from changeover.reconcile.model.objects import Annotations, Kind, Object, identify, labels_of, seconds
from changeover.reconcile.model.quota import Usage, usage_of
from changeover.reconcile.model.records import PodRecord, Task

_STARTING = {"ContainerCreating", "PodInitializing", "CrashLoopBackOff", None}
# Only the scheduler's words tell. The names that it quotes, of taints and resources, hold no spaces.
_VOLUME_ELSEWHERE = re.compile(
    r"\d node\(s\) "
    r"(had volume node affinity conflict|didn't match PersistentVolume's|had no available volume zone)"
)
_LOST_CONTAINER = {"ContainerStatusUnknown", "Unknown"}
_CRASHES = "has a container,"
_SHORTEST_LIFE_SECONDS = 5
_STEADY_SECONDS = 5
_STEADY_AFTER_RESTART_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Exit:
    code: int
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod(Object):
    kind = Kind.POD
    revision: str | None = None
    record: PodRecord | None = None
    live: Identity
    containers: tuple[str, ...] = ()
    """With those that admission added."""
    first_container: str = ""
    usage: Usage
    node: str | None = None
    scheduling_gates: tuple[str, ...] = ()
    phase: str = "Pending"
    is_initializing: bool = False
    """One of a helper's own init containers has started."""
    ready: bool = False
    ready_changed: float = 0
    never_ready: bool = False
    steady_at: float | None = None
    """If all its containers run: when they will have done so for long enough not to be crash-looping."""
    trouble: str | None = None
    """Why it does not run, in words that stay the same while the cause does."""
    cannot_pull: bool = False
    states: tuple[ContainerState, ...] = ()
    volume_is_elsewhere: bool = False
    """The scheduler finds no node that both suits the pod and reaches its volumes."""
    interrupted: bool = False
    """The cluster stopped it or turned it away, which says nothing about what it runs."""
    task: Task | None = None
    """Set on helpers, like `exits` and `claims`."""
    exits: Mapping[str, Exit] | None = None
    claims: tuple[str, ...] = ()

    @property
    def requested(self) -> Identity:
        return self.record.requested if self.record else self.live

    @property
    def is_gated(self) -> bool:
        """It still has the operator's scheduling gate."""
        return names.LEASE_GATE in self.scheduling_gates

    @property
    def has_started(self) -> bool:
        return self.phase != "Pending" or self.is_initializing

    @property
    def crashes(self) -> bool:
        return (self.trouble or "").startswith(_CRASHES)

    @property
    def activity(self) -> str:
        return self.trouble or ("is running" if self.has_started else "has not started")

    @property
    def result(self) -> Exit | None:
        """What a helper did, or None while it runs. Its phase is no guide: a sidecar may never finish."""
        exits = list((self.exits or {}).values())
        if failed := [ended for ended in exits if ended.code]:
            return Exit(failed[0].code, "; ".join(dict.fromkeys(ended.message for ended in failed)))
        if self.task and len(exits) == len(self.task.containers):
            return Exit(0, "\n".join(ended.message for ended in exits))
        return Exit(1, self.trouble or "it ended before its script ran") if self.ended else None

    @property
    def may_be_recreated_at(self) -> float:
        """A node that turns a pod away at once must not have it recreated without pause."""
        return self.created + _SHORTEST_LIFE_SECONDS

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def read_pod(raw: Json) -> Pod:
    annotations, spec, status = Annotations(raw), raw["spec"], raw.get("status") or {}
    record, task = annotations.read(PodRecord, names.POD_RECORD), annotations.read(Task, names.HELPER_RECORD)
    common = identify(raw, annotations)
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
    containers = status.get("containerStatuses") or ()
    inits = status.get("initContainerStatuses") or ()
    own_inits = [each for each in inits if task and each["name"] in task.containers]
    ready = conditions.get("Ready", {})
    is_ready = ready.get("status") == "True" and status.get("phase") == "Running"
    ready_changed = seconds(ready.get("lastTransitionTime")) or common["created"]
    started = seconds(status.get("startTime"))
    gates = spec.get("schedulingGates") or ()
    if not gates and conditions.get("PodScheduled", {}).get("reason") == "SchedulingGated":
        del conditions["PodScheduled"]  # It stays until the scheduler has tried the pod.
    live = identity_of(spec, _claim_volumes(raw))
    return Pod(
        **common,
        revision=intern(labels_of(raw).get(names.REVISION)),
        record=record,
        live=intern(live.without_injected(record.requested) if record else live),
        containers=intern(tuple(container.name for container in live.containers)),
        first_container=intern(_first_own_container(spec, record)),
        usage=intern(usage_of(spec)),
        node=intern(spec.get("nodeName")),
        scheduling_gates=tuple(gate["name"] for gate in gates),
        phase=intern(status.get("phase", "Pending")),
        is_initializing=any("waiting" not in each.get("state", {}) for each in own_inits),
        ready=is_ready,
        ready_changed=ready_changed,
        never_ready=not is_ready and (started is None or ready_changed <= started + 1),
        steady_at=_steady_at(containers),
        trouble=None if is_ready else _trouble(status, conditions),
        cannot_pull=any(_waiting_reason(container) in PULL_FAILURES for container in containers),
        states=intern(read_container_states(status)),
        volume_is_elsewhere=bool(
            _VOLUME_ELSEWHERE.search(conditions.get("PodScheduled", {}).get("message", ""))
        ),
        interrupted=_is_interrupted(status, [*own_inits, *containers], conditions),
        task=task,
        exits=_exits([*own_inits, *containers], task) if task else None,
        claims=all_claims(spec) if task else (),
    )


def _claim_volumes(raw: Json) -> set[str]:
    """The volumes whose claims are named as this group's own."""
    own = set()
    for volume in raw["spec"].get("volumes") or ():
        claim = (volume.get("persistentVolumeClaim") or {}).get("claimName", "")
        if f"{claim}-".startswith(f"{volume['name']}-{raw['metadata']['name']}-"):
            own.add(volume["name"])
    return own


def _first_own_container(spec: Json, record: PodRecord | None) -> str:
    containers: list[str] = [container["name"] for container in spec["containers"]]
    return next((name for name in containers if record and record.requested.container(name)), containers[0])


def _steady_at(containers: list[Json] | tuple[()]) -> float | None:
    moments = []
    for container in containers:
        if (running := (container.get("state") or {}).get("running")) is None:
            return None
        settle = _STEADY_AFTER_RESTART_SECONDS if container.get("restartCount") else _STEADY_SECONDS
        moments.append((seconds(running.get("startedAt")) or 0) + settle)
    return max(moments, default=None)


def _exits(containers: list[Json], task: Task) -> dict[str, Exit]:
    return {
        container["name"]: Exit(
            ended["exitCode"], (ended.get("message") or ended.get("reason") or "").strip()
        )
        for container in containers
        if container["name"] in task.containers
        and (ended := (container.get("state") or {}).get("terminated"))
    }


def _waiting_reason(container: Json) -> str | None:
    return ((container.get("state") or {}).get("waiting") or {}).get("reason")


def _is_interrupted(status: Json, containers: list[Json], conditions: Mapping[str, Json]) -> bool:
    """By a shutdown, preemption or eviction, by a restart of the node, or before any container ran."""
    ended = [(each.get("state") or {}).get("terminated") for each in containers]
    return (
        conditions.get("DisruptionTarget", {}).get("status") == "True"
        or any(each.get("reason") in _LOST_CONTAINER for each in ended if each)
        or (status.get("phase") == "Failed" and not any(ended))
    )


def _trouble(status: Json, conditions: Mapping[str, Json]) -> str | None:
    if (scheduled := conditions.get("PodScheduled", {})).get("status") == "False":
        return f"cannot be scheduled: {scheduled.get('message', scheduled.get('reason'))}"
    for container in [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]:
        state, name = container.get("state") or {}, container["name"]
        waiting = state.get("waiting") or {}
        ended = state.get("terminated") or (container.get("lastState") or {}).get("terminated")
        if waiting.get("reason") in PULL_FAILURES:
            return f"cannot pull the image {container.get('image')}"
        if ended and not container.get("ready") and (ended["exitCode"] or container.get("restartCount")):
            return f"{_CRASHES} {name}, that exits with status {ended['exitCode']}; see its logs"
        if waiting.get("reason") not in _STARTING:
            return f"cannot start the container {name}: {waiting.get('message', waiting['reason'])}"
    return status.get("message")
