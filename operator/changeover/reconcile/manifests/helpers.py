"""Helper pods: short-lived, unselectable, and with no more rights or mounts than their script needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from changeover.api import names
from changeover.api.names import Json
from changeover.api.quantity import size_of
from changeover.helper import script
from changeover.reconcile.identity.identity import Identity
from changeover.reconcile.manifests.pods import claim_volumes
from changeover.reconcile.model import ProcessGroup, Snapshot, Turn
from changeover.reconcile.model.records import BESIDE_A_MEMBER, Role, Task, encode

_INHERITED = (
    "hostUsers",
    "imagePullSecrets",
    "nodeName",
    "nodeSelector",
    "os",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "serviceAccount",
    "serviceAccountName",
    "tolerations",
)
_NO_SIDECAR_LABELS = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_NO_SIDECAR_ANNOTATIONS = {
    "sidecar.istio.io/inject": "false",
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
    "vault.hashicorp.com/agent-inject": "false",
}
_DO_NOT_EVICT = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
# A helper has a member's name, and must not show as 1/1 while that member is down. The probe never runs.
_NEVER_READY = {"exec": {"command": ["false"]}, "initialDelaySeconds": 365 * 24 * 3600}
_RUNTIME_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
"""Those that containerd or CRI-O give a container by default."""
_MOST = {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
TO_CHOWN = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID")
_SCRATCH = "changeover-scratch"
_HARMFUL_IF_LATE: tuple[Role, ...] = ("survey", "reown", "precopy", "copy", "rewrite", "modes")
"""These write a member's data, or decide how it is written. See `steps/cancel_late_writes.py`."""


@dataclass(frozen=True, slots=True)
class Errand:
    """What a helper that belongs to no turn is built from. The fields are those of a `Turn`."""

    id: str
    target: str
    requested: Identity
    node: str | None
    plain_helpers: bool = False


def mount_path(claim: str) -> str:
    return f"/claims/{claim}"


def helper_container(
    name: str,
    command: Sequence[str],
    *,
    user: int,
    group: int | None = None,
    capabilities: Sequence[str] = (),
    mounts: Mapping[str, str] | None = None,
    read_only: bool = False,
) -> Json:
    """`command` is a script's name and arguments; `mounts` maps claim templates to volume names."""
    # The kubelet expands $(NAME) in a command, and reduces $$ to $.
    text = script(command[0]).replace("$", "$$")
    return {
        "name": name,
        "command": ["sh", "-c", text, *command],
        "securityContext": {
            "runAsUser": user,
            **({} if group is None else {"runAsGroup": group}),
            "runAsNonRoot": user != 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"], "add": list(capabilities)},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": _SCRATCH, "mountPath": "/scratch"},
            *(
                {"name": volume, "mountPath": mount_path(claim), "readOnly": read_only}
                for claim, volume in (mounts or {}).items()
            ),
        ],
    }


def root_helper(
    snapshot: Snapshot,
    group: ProcessGroup,
    turn: Turn,
    role: Role,
    arguments: Sequence[str],
    claims: Iterable[str],
    *,
    first: bool = False,
) -> Json:
    """It takes the group's pod name, so the API server lets it exist only while the pod does not."""
    mounts = {name: name for name in claims}
    needed = (*TO_CHOWN, "SETFCAP") if turn.has_setfcap and role == "reown" else TO_CHOWN
    container = helper_container(
        role, [role, *arguments], user=0, group=0, capabilities=needed, mounts=mounts
    )
    volumes = claim_volumes({name: group.claims[name].name for name in mounts})
    return helper_pod(snapshot, turn, group.id, role, [container], volumes=volumes, first=first)


def helper_pod(
    snapshot: Snapshot,
    turn: Turn | Errand,
    name: str,
    role: Role,
    containers: Sequence[Json],
    *,
    init_containers: Sequence[Json] = (),
    volumes: Sequence[Json] = (),
    context: Json | None = None,
    first: bool = False,
) -> Json:
    """`context` must have no fsGroup where existing data is mounted: the kubelet would change its modes."""
    workload = snapshot.revisions.get(turn.target, snapshot.update_revision).template["spec"]
    users = [c.name for c in turn.requested.containers if c.writes or c.reads]
    main = next((c for c in workload["containers"] if c["name"] in users), workload["containers"][0])
    security = workload.get("securityContext", {}) | main.get("securityContext", {})
    selinux = {key: security[key] for key in ("seLinuxOptions", "seLinuxChangePolicy") if key in security}
    image, asked = snapshot.policy.helper_image, main.get("resources") or workload.get("resources", {})
    own = tuple(each["name"] for each in (*init_containers, *containers))
    task = Task(role, turn.id, own, image, first, snapshot.workload_id)
    resources = _resources(snapshot, asked, len(containers))
    common = {"image": image, "resources": resources, "readinessProbe": _NEVER_READY}
    # Should admission add the fsGroup that the volume has already, this keeps the kubelet from its modes.
    pod_security = {"fsGroupChangePolicy": "OnRootMismatch", **selinux, **(context or {})}
    if turn.plain_helpers:
        containers = [_without_added_capabilities(container) for container in containers]
        init_containers = [_without_added_capabilities(container) for container in init_containers]
    else:
        pod_security["seccompProfile"] = {"type": "RuntimeDefault"}
    inits = [container | {"image": image, "resources": resources} for container in init_containers]
    # The API server refuses a gate on a pod that names its node.
    is_gated = snapshot.policy.has_lease and role in _HARMFUL_IF_LATE and not workload.get("nodeName")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {names.CLUSTER: snapshot.cluster.name, names.HELPER: role, **_NO_SIDECAR_LABELS}
            | snapshot.workload.pod_markers(snapshot),
            "annotations": {names.HELPER_RECORD: encode(task), **_NO_SIDECAR_ANNOTATIONS, **_DO_NOT_EVICT},
            "ownerReferences": [snapshot.workload.helper_owner(snapshot)],
        },
        "spec": {
            **{field: workload[field] for field in _INHERITED if field in workload},
            "affinity": _affinity(workload, role, turn.node),
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "restartPolicy": "Never",
            **({"schedulingGates": [{"name": names.LEASE_GATE}]} if is_gated else {}),
            "securityContext": pod_security,
            **({"initContainers": inits} if inits else {}),
            "containers": [container | common for container in containers],
            "volumes": [{"name": _SCRATCH, "emptyDir": {}}, *volumes],
        },
    }


def _without_added_capabilities(container: Json) -> Json:
    """The same rights by another spelling: drop every default capability but those that it needs."""
    security = container["securityContext"]
    if not (needed := security["capabilities"]["add"]):
        return container
    dropped = [name for name in _RUNTIME_CAPABILITIES if name not in needed]
    return container | {"securityContext": security | {"capabilities": {"drop": dropped}}}


def _resources(snapshot: Snapshot, asked: Json, containers: int) -> Json:
    """For each container. Together they request no more than the workload frees on its node."""
    if chosen := snapshot.spec.replacement.helper_resources:
        return chosen.model_dump(exclude_none=True)
    limits = asked.get("limits", {})
    shares = {name: size_of(n) / containers for name, n in (limits | asked.get("requests", {})).items()}
    requests = {name: f"{int(n * 1000)}m" if name == "cpu" else str(int(n)) for name, n in shares.items()}
    return {
        side: {name: min(most, own[name], key=size_of) for name, most in _MOST[side].items() if name in own}
        for side, own in (("requests", requests), ("limits", limits))
    }


def _affinity(workload: Json, role: Role, node: str | None) -> Json:
    """Anti-affinity is only for a helper that stands in for the pod; beside it, it could never be met."""
    wanted = (
        ("nodeAffinity",)
        if role == "check" or role in BESIDE_A_MEMBER
        else ("nodeAffinity", "podAntiAffinity")
    )
    affinity = {key: value for key, value in workload.get("affinity", {}).items() if key in wanted}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    if node and role in BESIDE_A_MEMBER:
        affinity["nodeAffinity"] = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}
        }
    elif node:
        # The volume is still attached there. Elsewhere it would have to be detached first.
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        affinity["nodeAffinity"] = affinity.get("nodeAffinity", {}) | preferred
    return affinity
