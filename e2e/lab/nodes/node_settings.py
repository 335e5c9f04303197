"""The configuration files of the real node's programs. docs/testing.md explains the odd settings."""

import json
from pathlib import Path

from e2e.lab.host.cleanup import CONTAINERD_STATE
from e2e.lab.host.versions import HAS_CRASH_BACK_OFF_LIMIT

NODE_NAME = "node0"
NODE_IP = "10.244.0.1"
POD_NETWORK = "10.244.0.0/22"
BRIDGE = "cni0"


def write_settings(folder: Path, cni_plugins: Path) -> None:
    (folder / "cni").mkdir()
    files = {
        "resolv.conf": "",
        "cni/10-lab.conflist": json.dumps(_NETWORK),
        "kubelet.json": json.dumps(_kubelet(folder)),
        "scheduler.json": json.dumps(_SCHEDULER),
        "containerd.toml": _containerd(folder, cni_plugins),
        "Corefile": _COREFILE,
    }
    for name, text in files.items():
        (folder / name).write_text(text)


_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "lab",
    "plugins": [
        {
            "type": "bridge",
            "bridge": BRIDGE,
            "isGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}

_SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "clientConnection": {"kubeconfig": "node.conf"},
    "leaderElection": {"leaderElect": False},
    "podMaxBackoffSeconds": 1,
}

_SHORT_BACK_OFF = {
    "featureGates": {"KubeletCrashLoopBackOffMax": True},
    "crashLoopBackOff": {"maxContainerRestartPeriod": "5s"},
}

_COREFILE = f"""
.:53 {{
  bind {NODE_IP}
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig node.conf lab
    ttl 1
  }}
}}
"""


def _containerd(folder: Path, cni_plugins: Path) -> str:
    return f"""
version = 2
root = "{folder}/containerd"
state = "{folder}/{CONTAINERD_STATE}"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {{bin_dir = "{cni_plugins}", conf_dir = "{folder}/cni"}}
"""


def _kubelet(folder: Path) -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "clusterDNS": [NODE_IP],
        "clusterDomain": "cluster.local",
        "resolvConf": f"{folder}/resolv.conf",
        "volumePluginDir": f"{folder}/flex",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "localStorageCapacityIsolation": False,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "maxPods": 250,
        "kubeAPIQPS": 500,
        "kubeAPIBurst": 1000,
        "syncFrequency": "10s",
        **(_SHORT_BACK_OFF if HAS_CRASH_BACK_OFF_LIMIT else {}),
    }
