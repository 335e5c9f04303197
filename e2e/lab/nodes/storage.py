"""The lab's storage classes, and the provisioner that makes, grows and deletes their volumes."""

from decimal import Decimal
from typing import Protocol

from e2e.lab.kube.client import Client, Json
from e2e.lab.kube.watch import Watch
from e2e.lab.kube.work_queue import WorkQueue

PROVISIONER = "changeover.dev/lab"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
CLASSES = ("local", "hostpath", "expandable", "limited", "nochown")
SHARED_CLASS = "shared"
"""Every node can mount its volumes, all at once whatever the access mode, as with NFS."""
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
# The kubelet applies fsGroup to `local` volumes and leaves `hostPath` ones alone.
_IGNORES_FS_GROUP = ("hostpath", "nochown")


class Disks(Protocol):
    def make(self, name: str, storage_class: str, size: int) -> str:
        """Prepare a volume's folder, if that has not been done, and return its path."""

    def remove(self, name: str) -> None: ...


class Provisioner:
    def __init__(self, client: Client, disks: Disks) -> None:
        self._client = client
        self._disks = disks
        for name in (*CLASSES, SHARED_CLASS):
            default = {"storageclass.kubernetes.io/is-default-class": str(name == "local").lower()}
            client.apply(
                {
                    "apiVersion": "storage.k8s.io/v1",
                    "kind": "StorageClass",
                    "metadata": {"name": name, "annotations": default},
                    "provisioner": PROVISIONER,
                    "volumeBindingMode": "WaitForFirstConsumer",
                    "allowVolumeExpansion": name == "expandable",
                }
            )
        self._provisioned: set[str] = set()
        self._claims = WorkQueue(self._serve_claim)
        self._volumes = WorkQueue(self._reclaim)
        self._watches = [
            Watch(client, "PersistentVolumeClaim", self._on_claim),
            Watch(client, "PersistentVolume", self._on_volume),
        ]

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()
        self._claims.stop()
        self._volumes.stop()

    def _on_claim(self, change: str, claim: Json) -> None:
        if change == "DELETED":
            self._provisioned.discard(claim["metadata"]["uid"])
        elif "deletionTimestamp" not in claim["metadata"]:
            self._claims.put(claim)

    def _on_volume(self, change: str, volume: Json) -> None:
        if (
            change != "DELETED"
            and volume["metadata"].get("annotations", {}).get(_PROVISIONED_BY) == PROVISIONER
            and volume["status"].get("phase") == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        ):
            self._volumes.put(volume)

    def _serve_claim(self, claim: Json) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        annotations = metadata.get("annotations", {})
        # The volume controller sets this only when no existing volume fits the claim.
        if annotations.get("volume.kubernetes.io/storage-provisioner") != PROVISIONER:
            return
        size = spec["resources"]["requests"]["storage"]
        if capacity := claim["status"].get("capacity"):
            if _bytes(size) > _bytes(capacity["storage"]):
                grown = {"capacity": {"storage": size}}
                self._client.patch("PersistentVolume", spec["volumeName"], {"spec": grown})
                status, namespace = f"{metadata['name']}/status", metadata["namespace"]
                self._client.patch("PersistentVolumeClaim", status, {"status": grown}, namespace=namespace)
        elif SELECTED_NODE in annotations and metadata["uid"] not in self._provisioned:
            self._provision(claim, size, annotations[SELECTED_NODE])
            self._provisioned.add(metadata["uid"])

    def _provision(self, claim: Json, size: str, node: str) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        name, storage_class = f"pvc-{metadata['uid']}", spec["storageClassName"]
        path = self._disks.make(name, storage_class, _bytes(size))
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        if storage_class == SHARED_CLASS:  # a `local` volume must have some affinity
            on_node = {"key": "kubernetes.io/hostname", "operator": "Exists"}
        self._client.create(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": name, "annotations": {_PROVISIONED_BY: PROVISIONER}},
                "spec": {
                    "hostPath" if storage_class in _IGNORES_FS_GROUP else "local": {"path": path},
                    "capacity": {"storage": size},
                    "accessModes": spec["accessModes"],
                    "volumeMode": spec["volumeMode"],
                    "storageClassName": storage_class,
                    "persistentVolumeReclaimPolicy": "Delete",
                    "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
                },
            }
        )

    def _reclaim(self, volume: Json) -> None:
        self._disks.remove(volume["metadata"]["name"])
        self._client.delete("PersistentVolume", volume["metadata"]["name"])


def _bytes(quantity: str) -> int:
    units = {f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
    units |= {letter: Decimal(1000) ** power for power, letter in enumerate("m kMGTPE", -1)}
    number = quantity.rstrip("".join(units))
    return int(Decimal(number) * units.get(quantity.removeprefix(number), 1))
