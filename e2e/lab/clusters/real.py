"""The lab whose pods really run: one node with a kubelet and containerd, without Docker or a registry."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from e2e.lab.clusters.control_plane import ControlPlane
from e2e.lab.clusters.lab import Lab
from e2e.lab.host.binaries import install_packages, runtime_path
from e2e.lab.host.cache import locked
from e2e.lab.host.errors import LabError
from e2e.lab.host.images import BASE_IMAGES, image_archive
from e2e.lab.host.processes import ProcessSet, free_port, python_module, run
from e2e.lab.kube.audit import AUDIT_LOG, AuditLog
from e2e.lab.kube.client import Client
from e2e.lab.nodes.node import IMPORT_IMAGE, ISOLATED
from e2e.lab.nodes.node_settings import NODE_IP, NODE_NAME

NODE_PID = "node.pid"
UNSHARE = (
    "unshare",
    "--net",
    "--mount",
    "--pid",
    "--ipc",
    "--uts",
    "--fork",
    "--mount-proc",
    "--kill-child",
)


class RealLab(Lab):
    """Any process can make one from the folder of a running node."""

    description = "one real node; its pods are containers"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "admin.conf")
        self.folder = folder

    @property
    def audit(self) -> AuditLog:
        return AuditLog(self.folder / AUDIT_LOG)

    def load_image(self, image: str | Path) -> None:
        if image in BASE_IMAGES:
            return
        archive = self._archive(image)
        status = archive.stat()
        loaded = self.folder / "loaded" / f"{status.st_ino}-{status.st_mtime_ns}"
        with locked(self.folder / "loaded" / "lock"):
            if not loaded.exists():
                import_image(archive, (self.folder / NODE_PID).read_text())
                loaded.touch()


def why_no_real_node() -> str | None:
    """What keeps this machine from running one, if anything does."""
    if not shutil.which("apt-get"):
        return "it needs Debian or Ubuntu"
    if os.geteuid():
        return "it needs root"
    try:
        run(*UNSHARE, "true")
    except (LabError, OSError):
        return "it needs to create namespaces, which an unprivileged container forbids"
    return None


def start_network(
    processes: ProcessSet, module: str, *api_server_flags: str
) -> tuple[ControlPlane, tuple[str, ...]]:
    """Run a module as process 1 of new namespaces, and the API server in its network.

    Also returns the words that run a command in that network.
    """
    if obstacle := why_no_real_node():
        raise LabError(
            f"No real node can start here: {obstacle}. "
            "Run as root on Debian or Ubuntu, or name a test cluster with --kubeconfig."
        )
    install_packages("iproute2", "iptables", "libseccomp2", "openssl", "bindfs")
    for image in BASE_IMAGES:
        image_archive(image)
    first = processes.start(
        "node", *UNSHARE, *python_module(module), stdin=subprocess.PIPE, env=node_environment()
    )
    processes.wait_until((processes.folder / ISOLATED).exists, "the node had its namespaces")
    (processes.folder / NODE_PID).write_text(str(first.pid))
    enter = ("nsenter", f"--target={first.pid}", "--net", "env", "NO_PROXY=*")
    with socket.create_server(("127.0.0.1", free_port())) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        processes.start(
            "relay", *enter, *python_module("nodes.relay"), str(descriptor), pass_fds=[descriptor]
        )
    control_plane = ControlPlane(processes, port, prefix=enter, address=NODE_IP)
    control_plane.start_api_server(*api_server_flags)
    assert first.stdin
    with first.stdin:
        first.stdin.write(b"\n")
    return control_plane, enter


def node_environment() -> dict[str, str]:
    # A proxy of the machine's cannot be reached from the node's network.
    return {**os.environ, "PATH": runtime_path(), "NO_PROXY": "*"}


def import_image(archive: Path, node_pid: int | str) -> None:
    with archive.open("rb") as content:
        enter = ("nsenter", f"--target={node_pid}", "--mount", "--net")
        run(*enter, *IMPORT_IMAGE, "-", stdin=content, env=node_environment())


def is_node_ready(client: Client, name: str) -> bool:
    conditions = client.get("Node", name)["status"]["conditions"]
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


@contextmanager
def real_lab(*, crds: bool = True) -> Iterator[RealLab]:
    with closing(ProcessSet()) as processes:
        control_plane, _ = start_network(processes, "nodes.node")
        lab = RealLab(processes.folder)
        if crds:
            lab.install_crds()
        control_plane.start_controller_manager()
        control_plane.start("kube-scheduler", "--config=scheduler.json", "--secure-port=0")

        def ready() -> bool:
            lab.client.get("ServiceAccount", "default", namespace="default")
            lab.client.get("StorageClass", "local")
            return is_node_ready(lab.client, NODE_NAME)

        processes.wait_until(ready, "the node was ready")
        yield lab
