"""`python -m e2e.lab.nodes.node` is the real node: process 1 of new Linux namespaces.

When it dies, the kernel ends every container and drops every mount. It works in the lab's folder.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from e2e.lab.host.binaries import runtime_root
from e2e.lab.host.images import BASE_IMAGES, image_archive
from e2e.lab.host.processes import Process, run
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Client
from e2e.lab.nodes.disks import NodeDisks
from e2e.lab.nodes.node_settings import BRIDGE, NODE_IP, NODE_NAME, POD_NETWORK, write_settings
from e2e.lab.nodes.storage import Provisioner

ISOLATED = "isolated"  # this file says that the network is ready for the control plane
IMPORT_IMAGE = ("ctr", "--namespace=k8s.io", "images", "import")
# The kubelet writes these machine-wide settings unless it reads the values that it wants.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def mount_tmpfs(*folders: str | Path) -> None:
    for folder in folders:
        Path(folder).mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=0755", "tmpfs", folder)


def shield_machine(name: str) -> None:
    """Keep a node's name, sockets and kernel settings from reaching the machine."""
    socket.sethostname(name)
    run("mount", "--make-rshared", "/")
    mount_tmpfs("/run", "/var/log")
    for key, value in _SYSCTLS.items():
        cover = Path("/run", key.replace("/", "."))
        cover.write_text(f"{value}\n")
        run("mount", "--bind", cover, f"/proc/sys/{key}")


def become_init() -> None:
    """Return in a child. Process 1 inherits every orphan, such as the containers' shims, and reaps them."""
    if child := os.fork():
        while os.wait()[0] != child:
            pass
        sys.exit(1)


class Programs:
    """A node's daemons. They work in the current folder, and log to PROGRAM.log there."""

    def __init__(self) -> None:
        self._running: dict[str, Process] = {}

    def start(self, program: str, *flags: str) -> None:
        with Path(f"{program}.log").open("ab") as log:
            self._running[program] = subprocess.Popen([program, *flags], stdout=log, stderr=log)

    def start_containerd(self) -> None:
        self.start("containerd", "--config=containerd.toml")
        wait_until(Path("/run/containerd/containerd.sock").exists, "containerd to listen")
        for image in BASE_IMAGES:
            run(*IMPORT_IMAGE, image_archive(image))

    def join_cluster(self, address: str, *kubelet_flags: str) -> None:
        self.start(
            "kubelet",
            *("--config=kubelet.json", "--kubeconfig=node.conf", "--cert-dir=pki", f"--node-ip={address}"),
            "--housekeeping-interval=30s",
            *kubelet_flags,
        )
        self.start(
            "kube-proxy",
            *("--kubeconfig=node.conf", f"--cluster-cidr={POD_NETWORK}", "--oom-score-adj=0"),
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        )

    def exit_with_the_first(self) -> None:
        while not (ended := [name for name, each in self._running.items() if each.poll() is not None]):
            time.sleep(0.5)
        sys.exit(f"{ended[0]} exited:\n{Path(f'{ended[0]}.log').read_text(errors='replace')[-2000:]}")


def make_bridge(name: str, address: str) -> None:
    commands = f"""
        link set lo up
        link add {name} address 02:00:00:00:00:01 type bridge
        address add {address} dev {name}
        link set {name} up
        route add default dev {name}
    """
    run("ip", "-batch", "-", input=commands)


def main() -> None:
    folder = Path.cwd()
    shield_machine(NODE_NAME)
    mount_tmpfs("/var/lib/kubelet", "/var/lib/cni", folder / "containerd")
    make_bridge(BRIDGE, f"{NODE_IP}/{POD_NETWORK.partition('/')[2]}")
    (folder / ISOLATED).touch()
    become_init()
    write_settings(folder, runtime_root() / "usr/lib/cni")
    programs = Programs()
    programs.start_containerd()
    sys.stdin.readline()  # the API server is ready
    programs.join_cluster(NODE_IP)
    programs.start("coredns", "-conf", "Corefile")
    Provisioner(Client(folder / "node.conf"), NodeDisks(folder / "volumes"))
    programs.exit_with_the_first()


if __name__ == "__main__":
    main()
