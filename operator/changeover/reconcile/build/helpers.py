"""Helper pods: short-lived, unselectable, and with no more rights or mounts than their script needs."""

from collections.abc import Mapping, Sequence

from changeover.api import names
from changeover.api.names import Json
from changeover.api.quantity import quantity
from changeover.reconcile.objects import Revision
from changeover.reconcile.records import Role, Task, encode
from changeover.reconcile.snapshot import Snapshot
from changeover.scripts import script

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
_MOST = {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
_SCRATCH = "changeover-scratch"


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
            *({"name": volume, "mountPath": mount_path(claim)} for claim, volume in (mounts or {}).items()),
        ],
    }


def helper_pod(
    snapshot: Snapshot,
    revision: Revision,
    name: str,
    role: Role,
    key: str,
    containers: Sequence[Json],
    *,
    volumes: Sequence[Json] = (),
    context: Json | None = None,
    node: str | None = None,
    first: bool = False,
) -> Json:
    """`context` must have no fsGroup where existing data is mounted: the kubelet would change its modes."""
    workload = revision.template["spec"]
    main = next(
        (c for c in workload["containers"] if _mounts_a_claim(snapshot, c)), workload["containers"][0]
    )
    security = workload.get("securityContext", {}) | main.get("securityContext", {})
    selinux = {key: security[key] for key in ("seLinuxOptions", "seLinuxChangePolicy") if key in security}
    task = Task(
        role, key, tuple(container["name"] for container in containers), snapshot.policy.helper_image, first
    )
    common = {"image": snapshot.policy.helper_image, "resources": _resources(main)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {names.CLUSTER: snapshot.cluster.name, names.HELPER: role, **_NO_SIDECAR_LABELS},
            "annotations": {names.HELPER_RECORD: encode(task), **_NO_SIDECAR_ANNOTATIONS},
            "ownerReferences": [snapshot.cluster.owner_reference],
        },
        "spec": {
            **{field: workload[field] for field in _INHERITED if field in workload},
            "affinity": _affinity(workload, node, in_place=role not in ("check", "bind")),
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "restartPolicy": "Never",
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}, **selinux, **(context or {})},
            "containers": [container | common for container in containers],
            "volumes": [{"name": _SCRATCH, "emptyDir": {}}, *volumes],
        },
    }


def _mounts_a_claim(snapshot: Snapshot, container: Json) -> bool:
    return any(
        mount["name"] in snapshot.desired.claim_templates for mount in container.get("volumeMounts", ())
    )


def _resources(main: Json) -> Json:
    """Never more than the workload asks for, so that a helper fits the quota and the node that it frees."""
    asked = main.get("resources", {})
    limits = asked.get("limits", {})
    sides = {"requests": limits | asked.get("requests", {}), "limits": limits}
    return {
        side: {
            name: min(most, sides[side][name], key=lambda value: quantity(value) or 0)
            for name, most in _MOST[side].items()
            if name in sides[side]
        }
        for side in sides
    }


def _affinity(workload: Json, node: str | None, *, in_place: bool) -> Json:
    """Anti-affinity is only for a helper that stands in for the pod; beside it, it could never be met."""
    wanted = ("nodeAffinity", "podAntiAffinity") if in_place else ("nodeAffinity",)
    affinity = {key: value for key, value in workload.get("affinity", {}).items() if key in wanted}
    if node:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        affinity["nodeAffinity"] = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}
        }
    return affinity
