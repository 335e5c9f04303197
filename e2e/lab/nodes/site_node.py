"""`python -m e2e.lab.nodes.site_node NAME` is one of three nodes: process 1 of new Linux namespaces.

It works in the node's folder, and boots once a line on its input says that its cable is plugged in.
"""

import json
import sys
from pathlib import Path

from e2e.lab.host.binaries import runtime_root
from e2e.lab.host.processes import run
from e2e.lab.nodes.node import ISOLATED, Programs, become_init, shield_machine
from e2e.lab.nodes.node_settings import NODE_IP, write_settings
from e2e.lab.nodes.site import PLACES, SYSTEM_DISKS, Place

UPLINK = "eth0"
# A heartbeat every two seconds. The second setting is also the timeout of each.
_HEARTBEAT = {"nodeLeaseDurationSeconds": 8, "nodeStatusUpdateFrequency": "4s"}


def configure(folder: Path, place: Place) -> None:
    """The one node's settings, with this node's pod addresses and the site's API server."""
    write_settings(folder, runtime_root() / "usr/lib/cni")
    network, kubelet = folder / "cni/10-lab.conflist", folder / "kubelet.json"
    plugins = json.loads(network.read_text())
    plugins["plugins"][0]["ipam"]["subnet"] = place.pods
    network.write_text(json.dumps(plugins))
    kubelet.write_text(json.dumps(json.loads(kubelet.read_text()) | _HEARTBEAT))
    kubeconfig = (folder.parent / "node.conf").read_text()
    (folder / "node.conf").write_text(kubeconfig.replace("//127.0.0.1:", f"//{NODE_IP}:"))


def connect(place: Place) -> None:
    commands = [
        "link set lo up",
        f"address add {place.address}/24 dev {UPLINK}",
        f"link set {UPLINK} up",
        f"route add default via {NODE_IP}",
        *(f"route add {other.pods} via {other.address}" for other in PLACES if other != place),
    ]
    run("ip", "-batch", "-", input="\n".join(commands) + "\n")


def main(name: str) -> None:
    folder = Path.cwd()
    (place,) = (each for each in PLACES if each.name == name)
    shield_machine(name)
    for disk, path in SYSTEM_DISKS.items():
        Path(path).mkdir(exist_ok=True)
        run("mount", "--bind", folder / disk, path)
    if not (folder / "node.conf").exists():
        configure(folder, place)
    (folder / ISOLATED).touch()
    become_init()
    sys.stdin.readline()
    connect(place)
    programs = Programs()
    programs.start_containerd()
    programs.join_cluster(place.address, f"--node-labels=topology.kubernetes.io/zone={place.zone}")
    programs.exit_with_the_first()


if __name__ == "__main__":
    main(sys.argv[1])
