"""The lab with three real nodes, and what can happen to each: a drain, a power cut, a lost network."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from e2e.lab.clusters.real import (
    NODE_PID,
    UNSHARE,
    RealLab,
    import_image,
    is_node_ready,
    node_environment,
    start_network,
)
from e2e.lab.host.binaries import kubernetes_bin
from e2e.lab.host.cleanup import CONTAINERD_STATE, container_cgroups
from e2e.lab.host.images import BASE_IMAGES
from e2e.lab.host.processes import ProcessSet, python_module, run
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Client, Json
from e2e.lab.nodes.containers import Container, running_containers
from e2e.lab.nodes.node import ISOLATED
from e2e.lab.nodes.site import PLACES, SWITCH, Place
from e2e.lab.nodes.site_node import UPLINK

GRACE_SECONDS = 15
"""A node that is silent for so long becomes unreachable, and its pods stop being Ready."""
TOLERATION_SECONDS = 10
"""So much later its pods are deleted, unless they have a toleration of their own. They stay Terminating."""
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


class Node:
    """One node. A fault returns once it has happened, and usually before Kubernetes has noticed."""

    def __init__(self, place: Place, processes: ProcessSet, client: Client) -> None:
        self.name, self.zone = place.name, place.zone
        self._place, self._processes, self._client = place, processes, client
        self._folder = processes.folder / place.name
        self._site = f"--target={(processes.folder / NODE_PID).read_text()}"
        self._pid = 0

    def drain(self, timeout: float = 300) -> None:
        """`kubectl drain`: cordon, evict every pod as the budgets allow, and wait until they are gone."""
        self._kubectl("drain", self.name, "--force", "--delete-emptydir-data", f"--timeout={timeout}s")

    def cordon(self) -> None:
        self._client.patch("Node", self.name, {"spec": {"unschedulable": True}})

    def uncordon(self) -> None:
        self._client.patch("Node", self.name, {"spec": {"unschedulable": None}})

    def kill(self) -> None:
        """A power cut: the kubelet, containerd and every container die, and close no connection.

        Its volumes and images stay, for `start`.
        """
        self._ip("link", "delete", self.name)
        self._processes.kill(self.name)

        def forget_containers() -> bool:
            with suppress(OSError):  # dying processes hold their cgroups for a moment
                for cgroup in container_cgroups(self._folder):
                    cgroup.rmdir()
                shutil.rmtree(self._folder / CONTAINERD_STATE)
            return not (self._folder / CONTAINERD_STATE).exists()

        wait_until(forget_containers, f"the containers of {self.name} to die")

    def start(self) -> None:
        """Boot it, as after `kill`. If its Node was deleted, it registers again. See `wait_ready`."""
        (self._folder / ISOLATED).unlink(missing_ok=True)
        process = self._processes.start(
            self.name,
            *("nsenter", self._site, "--mount", "env", f"--chdir={self._folder}"),
            *(*UNSHARE, "--propagation=slave", *python_module("nodes.site_node"), self.name),
            stdin=subprocess.PIPE,
            env=node_environment(),
        )
        self._pid = process.pid
        self._processes.wait_until((self._folder / ISOLATED).exists, f"{self.name} had its namespaces")
        peer = ("peer", "name", UPLINK, "address", self._place.mac, "netns", str(process.pid))
        self._ip("link", "add", self.name, "master", SWITCH, "up", "type", "veth", *peer)
        assert process.stdin
        with process.stdin:
            process.stdin.write(b"\n")

    def cut_off(self) -> None:
        """Pull its cable. Its containers keep running, and keep their volumes, shared ones too."""
        self._ip("link", "set", self.name, "down")

    def reconnect(self) -> None:
        self._ip("link", "set", self.name, "up")

    def delete(self) -> None:
        """Declare it gone as a cloud does, by deleting the Node. `kill` it first.

        Kubernetes removes its pods 40 to 80 seconds later. No flag shortens that.
        """
        self._client.delete("Node", self.name)

    def mark_out_of_service(self) -> None:
        """Declare it gone as a person does, with the out-of-service taint. `kill` it first.

        Kubernetes removes its pods within 20 seconds of finding it unreachable.
        """
        self._kubectl("taint", "node", self.name, f"{_OUT_OF_SERVICE}=nodeshutdown:NoExecute")

    def mark_in_service(self) -> None:
        self._kubectl("taint", "node", self.name, f"{_OUT_OF_SERVICE}-")

    def wait_ready(self) -> None:
        """Until it is Ready, and no longer tainted as unreachable or not ready."""

        def is_ready() -> bool:
            return (
                is_node_ready(self._client, self.name) and not {"unreachable", "not-ready"} & self._taints()
            )

        self._processes.wait_until(is_ready, f"{self.name} was ready")

    def wait_unreachable(self) -> None:
        """Until Kubernetes has noticed a `kill` or `cut_off`, which takes GRACE_SECONDS."""
        wait_until(lambda: "unreachable" in self._taints(), f"{self.name} to be unreachable", 120)

    def containers(self) -> list[Container]:
        """What really runs there, also while it is cut off."""
        return running_containers(self._folder)

    def import_image(self, archive: Path) -> None:
        import_image(archive, self._pid)

    def tag_image(self, image: str, name: str) -> None:
        enter = ("nsenter", f"--target={self._pid}", "--mount")
        run(*enter, "ctr", "--namespace=k8s.io", "images", "tag", image, name, env=node_environment())

    def _taints(self) -> set[str]:
        taints = self._client.get("Node", self.name)["spec"].get("taints", ())
        return {each["key"].removeprefix("node.kubernetes.io/") for each in taints}

    def _ip(self, *arguments: str) -> None:
        run("nsenter", self._site, "--net", "ip", *arguments, env=node_environment())

    def _kubectl(self, *arguments: str) -> None:
        files = (f"--kubeconfig={self._client.kubeconfig}", f"--cache-dir={self._folder}/kubectl-cache")
        run(kubernetes_bin() / "kubectl", *files, *arguments)


class ThreeNodeLab(RealLab):
    """`nodes` are node0, node1 and node2, each in a zone of its own.

    A volume of the class "shared" can be mounted on every node. Any other stays on its first pod's node.
    """

    description = "three real nodes; their pods are containers"

    def __init__(self, processes: ProcessSet, enter: tuple[str, ...]) -> None:
        super().__init__(processes.folder)
        self.nodes = {place.name: Node(place, processes, self.client) for place in PLACES}
        self.enter_network = enter
        """Before a command, these words run it where it reaches every pod and no fault reaches it."""

    def node_of(self, pod: Json) -> Node:
        return self.nodes[pod["spec"]["nodeName"]]

    def containers(self) -> list[Container]:
        return [each for node in self.nodes.values() for each in node.containers()]

    def load_image(self, image: str | Path) -> None:
        """Onto every node. None may be off."""
        if image not in BASE_IMAGES:
            for node in self.nodes.values():
                node.import_image(self._archive(image))


@contextmanager
def three_node_lab() -> Iterator[ThreeNodeLab]:
    with closing(ProcessSet()) as processes:
        control_plane, enter = start_network(
            processes,
            "nodes.site",
            f"--default-unreachable-toleration-seconds={TOLERATION_SECONDS}",
        )
        lab = ThreeNodeLab(processes, enter)
        for node in lab.nodes.values():
            node.start()
        lab.install_crds()
        control_plane.start_controller_manager(
            "--node-monitor-period=1s",
            f"--node-monitor-grace-period={GRACE_SECONDS}s",
            "--node-eviction-rate=10",
            node_lifecycle=True,
        )
        control_plane.start("kube-scheduler", "--config=scheduler.json", "--secure-port=0")
        processes.wait_until(
            lambda: (
                lab.client.get("ServiceAccount", "default", namespace="default")
                and lab.client.get("StorageClass", "shared")
            ),
            "the controllers ran",
        )
        for node in lab.nodes.values():
            node.wait_ready()
        yield lab
