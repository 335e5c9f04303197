"""Stands in for the scheduler and the kubelets: places pods and reports their status, but runs nothing."""

import threading
from datetime import UTC, datetime
from itertools import count

from e2e.lab.host.versions import KUBERNETES_VERSION
from e2e.lab.kube.client import Client, Json
from e2e.lab.kube.watch import Watch
from e2e.lab.kube.work_queue import WorkQueue
from e2e.lab.nodes.behaviour import PENDING, Behaviour, Rule, by_convention, pod_status, unschedulable
from e2e.lab.nodes.storage import SELECTED_NODE

NODES = {f"node{i}": {"kubernetes.io/hostname": f"node{i}", "kubernetes.io/os": "linux"} for i in range(3)}
REAL_SCHEDULER = "real"
"""Pods with this schedulerName are left to `SimulatedLab.real_scheduler`."""
ClaimKey = tuple[str, str]


class SimulatedNodes:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._rules: dict[str, Rule] = {}
        self._pinned: dict[str, Behaviour] = {}  # by pod UID, as are the next two
        self._reported: dict[str, object] = {}
        self._unplaced: dict[str, Json] = {}
        self._claims: dict[ClaimKey, tuple[str, str | None]] = {}  # phase, node
        self._waiting: dict[ClaimKey, set[str]] = {}
        self._lock = threading.Lock()
        self._turn = count()
        for name, labels in NODES.items():
            status = {
                "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
                "nodeInfo": {"kubeletVersion": f"v{KUBERNETES_VERSION}-simulated"},
                "allocatable": {"pods": "110"},
            }
            metadata = {"name": name, "labels": labels}
            client.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
        self._queue = WorkQueue(self._sync, threads=4)
        self._watches = [
            Watch(client, "PersistentVolumeClaim", self._on_claim),
            Watch(client, "Pod", self._on_pod),
        ]

    def steer(self, namespace: str, rule: Rule | None) -> None:
        self._rules[namespace] = rule or (lambda _: None)
        for pod in self._client.list("Pod", namespace=namespace):
            self._queue.put(pod)

    def flip(self, namespace: str, name: str, behaviour: Behaviour | None) -> None:
        pod = self._client.get("Pod", name, namespace=namespace)
        if behaviour:
            self._pinned[pod["metadata"]["uid"]] = behaviour
        else:
            self._pinned.pop(pod["metadata"]["uid"], None)
        self._queue.put(pod)

    def release(self, namespace: str) -> None:
        for pod in self._client.list("Pod", namespace=namespace):
            self._pinned.pop(pod["metadata"]["uid"], None)
        self.steer(namespace, None)

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()
        self._queue.stop()

    def _on_pod(self, change: str, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        with self._lock:
            self._unplaced.pop(uid, None)
            if change == "DELETED":
                self._pinned.pop(uid, None)
                self._reported.pop(uid, None)
                return
            if "nodeName" not in pod["spec"]:
                self._unplaced[uid] = pod
            self._queue.put(pod)

    def _on_claim(self, change: str, claim: Json) -> None:
        metadata = claim["metadata"]
        key = (metadata["namespace"], metadata["name"])
        with self._lock:
            if change == "DELETED" or "deletionTimestamp" in metadata:
                self._claims.pop(key, None)
                return
            self._claims[key] = (claim["status"]["phase"], metadata.get("annotations", {}).get(SELECTED_NODE))
            for uid in self._waiting.pop(key, set()) & self._unplaced.keys():
                self._queue.put(self._unplaced[uid])

    def _sync(self, pod: Json) -> None:
        metadata = pod["metadata"]
        namespace, uid = metadata["namespace"], metadata["uid"]
        rule = self._rules.get(namespace)
        behaviour = self._pinned.get(uid) or (rule(pod) if rule else None) or by_convention(pod)
        if "deletionTimestamp" in metadata:
            if behaviour.terminates and metadata.get("deletionGracePeriodSeconds"):
                self._remove(pod)
        elif "nodeName" not in pod["spec"]:
            if not pod["spec"].get("schedulingGates") and pod["spec"]["schedulerName"] != REAL_SCHEDULER:
                self._place(pod, behaviour)
        elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
            self._report(pod, (behaviour, metadata.get("generation")), pod_status(pod, behaviour))

    def _remove(self, pod: Json) -> None:
        metadata = pod["metadata"]
        in_grace = datetime.now(UTC) < datetime.fromisoformat(metadata["deletionTimestamp"])
        if in_grace and self._is_in_a_budget(pod):
            self._queue.put_later(pod, 0.05)
            return
        options: Json = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        self._client.delete("Pod", metadata["name"], namespace=metadata["namespace"], **options)

    def _is_in_a_budget(self, pod: Json) -> bool:
        """A budget lists an evicted pod by name, until its controller has seen the pod go.

        If the name is back before that, the budget counts the new pod as down for two minutes. A real pod
        takes long enough to stop.
        """
        if not any(each["type"] == "DisruptionTarget" for each in pod["status"].get("conditions", [])):
            return False
        metadata = pod["metadata"]
        budgets = self._client.list("PodDisruptionBudget", namespace=metadata["namespace"])
        return any(metadata["name"] in each["status"].get("disruptedPods", {}) for each in budgets)

    def _place(self, pod: Json, behaviour: Behaviour) -> None:
        metadata, spec = pod["metadata"], pod["spec"]
        namespace = metadata["namespace"]
        sources = [volume.get("persistentVolumeClaim") for volume in spec.get("volumes", [])]
        keys = [(namespace, source["claimName"]) for source in sources if source]
        with self._lock:
            claims = {key: self._claims.get(key, ("Missing", None)) for key in keys}
            unbound = [key for key, (phase, _) in claims.items() if phase != "Bound"]
            for key in unbound:
                self._waiting.setdefault(key, set()).add(metadata["uid"])
        fitting = [
            name for name, labels in NODES.items() if spec.get("nodeSelector", {}).items() <= labels.items()
        ]
        if behaviour == PENDING or not fitting:
            message = f"0/{len(NODES)} nodes are available (simulated)."
            self._report(pod, message, unschedulable(message))
            return
        chosen = [node for _, node in claims.values() if node]
        node = chosen[0] if chosen else fitting[next(self._turn) % len(fitting)]
        for key in unbound:
            if claims[key] == ("Pending", None):
                patch = {"metadata": {"annotations": {SELECTED_NODE: node}}}
                self._client.patch("PersistentVolumeClaim", key[1], patch, namespace=namespace)
        if not unbound:
            binding = {
                "metadata": {"name": metadata["name"], "uid": metadata["uid"]},
                "target": {"name": node},
            }
            self._client.send(
                "POST", self._client.path("Pod", f"{metadata['name']}/binding", namespace), json=binding
            )

    def _report(self, pod: Json, state: object, status: Json) -> None:
        metadata = pod["metadata"]
        if self._reported.get(metadata["uid"]) != state:
            # Names are reused: without the UID, this could land on the pod's successor.
            patch = {"metadata": {"uid": metadata["uid"]}, "status": status}
            name = f"{metadata['name']}/status"
            self._client.patch("Pod", name, patch, how="strategic", namespace=metadata["namespace"])
            self._reported[metadata["uid"]] = state
