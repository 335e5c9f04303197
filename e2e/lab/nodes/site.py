"""`python -m e2e.lab.nodes.site` is what surrounds three nodes: their switch, DNS, disks and provisioner.

It is process 1 of new Linux namespaces. The control plane runs in its network, and no fault touches it.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from e2e.lab.host.binaries import runtime_root
from e2e.lab.host.processes import run
from e2e.lab.kube.client import Client
from e2e.lab.nodes.disks import NodeDisks
from e2e.lab.nodes.node import ISOLATED, Programs, become_init, make_bridge, mount_tmpfs
from e2e.lab.nodes.node_settings import NODE_IP, write_settings
from e2e.lab.nodes.storage import Provisioner

SWITCH = "switch"
# What a node keeps across a restart, by the name of its folder. containerd's is configured, not mounted.
SYSTEM_DISKS = {"kubelet": "/var/lib/kubelet", "addresses": "/var/lib/cni"}


@dataclass(frozen=True)
class Place:
    """A node's name and addresses. All lie in POD_NETWORK, and the site has NODE_IP."""

    name: str
    zone: str
    address: str
    pods: str
    mac: str


PLACES = tuple(
    Place(f"node{n}", f"zone-{zone}", f"10.244.0.1{n}", f"10.244.{n + 1}.0/24", f"02:00:00:00:01:0{n}")
    for n, zone in enumerate("abc")
)


def main() -> None:
    folder = Path.cwd()
    run("mount", "--make-rshared", "/")  # so that the nodes see the volumes that are mounted later
    for place in PLACES:
        (folder / place.name).mkdir()
        mount_tmpfs(*(folder / place.name / disk for disk in ("containerd", *SYSTEM_DISKS)))
    make_bridge(SWITCH, f"{NODE_IP}/24")
    for place in PLACES:
        run("ip", "route", "add", place.pods, "via", place.address)
    write_settings(folder, runtime_root() / "usr/lib/cni")
    (folder / ISOLATED).touch()
    become_init()
    sys.stdin.readline()  # the API server is ready
    programs = Programs()
    programs.start("coredns", "-conf", "Corefile")
    Provisioner(Client(folder / "node.conf"), NodeDisks(folder / "volumes"))
    programs.exit_with_the_first()


if __name__ == "__main__":
    main()
