"""The lab that needs no root: a real control plane whose nodes are simulated."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from e2e.lab.clusters.control_plane import ControlPlane
from e2e.lab.clusters.lab import Lab
from e2e.lab.host.processes import ProcessSet, free_port
from e2e.lab.kube.audit import AUDIT_LOG, AuditLog
from e2e.lab.kube.client import Client
from e2e.lab.kube.namespace import Namespace
from e2e.lab.nodes.behaviour import Behaviour, Rule
from e2e.lab.nodes.simulated_nodes import REAL_SCHEDULER, SimulatedNodes
from e2e.lab.nodes.storage import Provisioner

_API_SERVER_FLAGS = ("--bind-address=127.0.0.1", "--endpoint-reconciler-type=none")


class _NoDisks:
    def make(self, name: str, storage_class: str, size: int) -> str:
        return f"/simulated/{name}"

    def remove(self, name: str) -> None:
        """There are no files."""


class SimulatedLab(Lab):
    description = "a real control plane; its pods are simulated, so no container runs"
    simulated = True

    def __init__(self, processes: ProcessSet, control_plane: ControlPlane, nodes: SimulatedNodes) -> None:
        super().__init__(control_plane.kubeconfig)
        self.processes = processes
        self._control_plane = control_plane
        self._nodes = nodes
        self._controller_flags: Sequence[str] = ()

    @property
    def audit(self) -> AuditLog:
        return AuditLog(self.processes.folder / AUDIT_LOG)

    def load_image(self, image: str | Path) -> None:
        """Simulated pods need no image."""

    @contextmanager
    def namespace(self, prefix: str = "test") -> Iterator[Namespace]:
        with super().namespace(prefix) as namespace:
            try:
                yield namespace
            finally:
                self._nodes.release(namespace.name)

    def steer(self, namespace: Namespace, rule: Rule | None) -> None:
        """Let a rule decide what the namespace's present and future pods do. None means the usual."""
        self._nodes.steer(namespace.name, rule)

    def flip(self, namespace: Namespace, pod: str, behaviour: Behaviour | None) -> None:
        """Set what one existing pod does, whatever the rule says. Its successor is not affected."""
        self._nodes.flip(namespace.name, pod, behaviour)

    @contextmanager
    def real_scheduler(self) -> Iterator[str]:
        """Run kube-scheduler for the pods that have the schedulerName which this yields."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "admin.conf"},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
            "profiles": [{"schedulerName": REAL_SCHEDULER}],
        }
        (self.processes.folder / "scheduler.json").write_text(json.dumps(config))
        self._control_plane.start("kube-scheduler", "--config=scheduler.json", "--secure-port=0")
        try:
            yield REAL_SCHEDULER
        finally:
            self.processes.kill("kube-scheduler")

    @contextmanager
    def api_server_down(self) -> Iterator[None]:
        self.processes.kill("kube-apiserver")
        try:
            yield
        finally:
            self.restart_api_server()

    def restart_api_server(self) -> None:
        self._control_plane.start_api_server(*_API_SERVER_FLAGS)
        # Its informers would otherwise back off for up to a minute, into the next test.
        self._control_plane.start_controller_manager(*self._controller_flags)

    def restart_controller_manager(self, *flags: str) -> None:
        """The flags override the lab's, which lift the rate limit."""
        self._controller_flags = flags
        self._control_plane.start_controller_manager(*flags)


@contextmanager
def simulated_lab(*, crds: bool = True, controller_flags: Sequence[str] = ()) -> Iterator[SimulatedLab]:
    with ExitStack() as stack:
        processes = stack.enter_context(closing(ProcessSet()))
        control_plane = ControlPlane(processes, free_port())
        control_plane.start_api_server(*_API_SERVER_FLAGS)
        client = Client(processes.folder / "node.conf")
        nodes = SimulatedNodes(client)
        stack.callback(nodes.stop)
        stack.callback(Provisioner(client, _NoDisks()).stop)
        lab = SimulatedLab(processes, control_plane, nodes)
        if crds:
            lab.install_crds()
        lab.restart_controller_manager(*controller_flags)
        processes.wait_until(
            lambda: client.get("ServiceAccount", "default", namespace="default"), "the controllers ran"
        )
        yield lab
