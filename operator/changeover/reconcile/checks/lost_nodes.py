"""Whether a member's node is gone for good, found out without the right to read Nodes or volumes.

The member's own pod cannot tell. The scheduler gives only its first objection to each node, and those to a
cordoned, an unreachable or a full one hide whether the volume is there. So it is asked about a second pod,
`<cluster>-locate`, which names the same claims and to which it has no earlier objection.
"""

import re

from changeover.api import names
from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.api.template import digest
from changeover.reconcile.manifests.helpers import Errand, helper_container, helper_pod
from changeover.reconcile.manifests.pods import claim_volumes
from changeover.reconcile.model import Kind, Pod, ProcessGroup, Snapshot

_NOBODY = 65534
_ALL_NODES = r"0/([1-9]\d*) nodes are available: "
_NO_NODE_HAS_THE_VOLUME = [
    re.compile(f"cannot be scheduled: {words}")
    for words in (
        _ALL_NODES + r"\1 node\(s\) didn't match PersistentVolume's node affinity",
        _ALL_NODES + r"\1 node\(s\) had volume node affinity conflict",
        # Schedulers such as 1.29.4 and 1.30.3 try only the node that a local volume names.
        r"nodeinfo not found for node name ",
        _ALL_NODES + "preemption: ",
    )
]
# The scheduler looks at pod affinity after volumes. No pod has this label, so the locator never runs.
_BESIDE_NO_POD = {
    "podAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {
                "labelSelector": {"matchLabels": {names.HELPER: "none"}},
                "topologyKey": "kubernetes.io/hostname",
            }
        ]
    }
}
_NARROW_THE_NODES = ("nodeName", "nodeSelector", "priorityClassName", "runtimeClassName")


def locator_of(snapshot: Snapshot) -> Pod | None:
    found = snapshot.objects.get((Kind.POD, _locator_name(snapshot)))
    is_locator = isinstance(found, Pod) and found.task and found.task.role == "locate"
    return found if isinstance(found, Pod) and is_locator and snapshot.owns(found) else None


def locator_pod(snapshot: Snapshot, group: ProcessGroup, *, requests_nothing: bool, is_plain: bool) -> Json:
    """No container mounts the claims, so it could not touch them even if it were scheduled."""
    revision = snapshot.update_revision
    errand = Errand(_key(group), revision.name, snapshot.identity(revision), None, is_plain)
    user = next((each.user for each in errand.requested.containers if each.user), _NOBODY)
    container = helper_container("locate", ["check"], user=user) | {"command": ["true"]}
    volumes = claim_volumes({name: claim.name for name, claim in group.claims.items()})
    pod = helper_pod(snapshot, errand, _locator_name(snapshot), "locate", [container], volumes=volumes)
    spec = {key: value for key, value in pod["spec"].items() if key not in _NARROW_THE_NODES}
    if requests_nothing:
        resources = spec["containers"][0]["resources"]
        asked = ("cpu", "memory", *resources.get("requests", ()), *resources.get("limits", ()))
        resources["requests"] = dict.fromkeys(asked, "0")
    return pod | {"spec": spec | {"affinity": _BESIDE_NO_POD, "tolerations": [{"operator": "Exists"}]}}


def located_by(snapshot: Snapshot, locator: Pod) -> ProcessGroup | None:
    """The member whose claims it names, unless that has found a node or is being replaced."""
    for group in snapshot.members:
        if locator.task and _may_be_replaced(group) and _key(group) == locator.task.key:
            holder = group.pod or group.helper
            return None if holder and holder.node else group
    return None


def is_unschedulable(group: ProcessGroup) -> bool:
    """A pod has one name, so the one on the old node is gone if this one exists."""
    pod = group.pod or (group.helper if group.in_progress else None)
    return bool(pod and pod.trouble and not pod.node and not pod.deleted and _may_be_replaced(group))


def finds_no_node(locator: Pod) -> bool:
    """Any other objection, to even one node, and any wording that is not known, count as no."""
    return any(words.match(locator.trouble or "") for words in _NO_NODE_HAS_THE_VOLUME)


def failed_member(snapshot: Snapshot) -> tuple[ProcessGroup, float] | None:
    """The member whose volume no Node can reach, and when it is due to be replaced."""
    seconds, locator = snapshot.spec.replacement.replace_failed_after_seconds, locator_of(snapshot)
    if seconds is None or not locator or locator.deleted or not finds_no_node(locator):
        return None
    since, group = locator.task and locator.task.no_node_since, located_by(snapshot, locator)
    return (group, since + seconds) if since and group and is_unschedulable(group) else None


def _may_be_replaced(group: ProcessGroup) -> bool:
    """If no node could ever reach its claims, new ones might fail the same way, without end."""
    record, turn = group.record, group.turn
    if record is None or record.departed or (turn and turn.rejoin):
        return False
    return record.served or bool(turn and turn.reason is not Reason.MEMBER_FAILED)


def _locator_name(snapshot: Snapshot) -> str:
    return f"{snapshot.cluster.name}-locate"


def _key(group: ProcessGroup) -> str:
    return digest(*(claim.uid for claim in group.claims.values()))
