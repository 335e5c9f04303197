"""The etcd of examples/etcd on three nodes, in either form, and a writer that outlives any of the nodes."""

import re
import sys
from pathlib import Path
from typing import Self

from e2e.lab.clusters.three_nodes import ThreeNodeLab
from e2e.lab.drivers.enrolled import Enrolled
from e2e.lab.host.processes import ProcessSet
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import Namespace
from e2e.lab.nodes.node_settings import NODE_IP
from e2e.workloads.etcd import Etcd, Writes, etcd_example


def spread_etcd_example(name: str, storage_class: str | None = None) -> list[Json]:
    """`etcd_example`, with members that prefer a zone each. One may join another when its own is lost."""
    objects = etcd_example(name, storage_class)
    pod = objects[-1]["spec"]["template"]["spec"]
    apart = {"labelSelector": {"matchLabels": {"app": "etcd"}}, "topologyKey": "topology.kubernetes.io/zone"}
    preferred = [{"weight": 100, "podAffinityTerm": apart}]
    pod["affinity"] = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    # With the default of one second, a stall of a busy machine elects another leader.
    pod["containers"][0]["env"] = [{"name": "ETCD_ELECTION_TIMEOUT", "value": "3000"}]
    return objects


class EnrolledEtcd(Enrolled, Etcd):
    @classmethod
    def apply(cls, namespace: Namespace, objects: list[Json]) -> Self:
        """Run the StatefulCluster's template as a StatefulSet, and enroll that with the same settings."""
        *others, cluster = objects
        for each in others:
            namespace.apply(each)
        spec = dict(cluster["spec"])
        replacement = spec.pop("replacement")
        workload = cluster | {"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec}
        return cls.start(namespace, workload).enroll(**replacement)


FORMS: dict[str, type[Etcd]] = {"template": Etcd, "enrolled": EnrolledEtcd}


def start_etcd(namespace: Namespace, form: str, objects: list[Json]) -> Etcd:
    """One of `FORMS`, once it is Ready. The operator must be running."""
    return FORMS[form].apply(namespace, objects).wait_ready(300)


class OutsideWriter:
    """Like `Writer`, but beside the control plane: no drain or power cut ends it. Close it."""

    def __init__(self, lab: ThreeNodeLab, namespace: Namespace) -> None:
        self._processes = ProcessSet()
        (self._processes.folder / "resolv.conf").write_text(f"nameserver {NODE_IP}\n")
        with_cluster_dns = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
        self._processes.start(
            "writer",
            *(*lab.enter_network, "unshare", "--mount", "sh", "-c", with_cluster_dns, "sh"),
            *(sys.executable, "-P", Path(__file__).with_name("etcd_client.py")),
            f"etcd.{namespace.name}.svc.cluster.local",
        )
        self._processes.wait_until(self.writes, "the first write was acknowledged")

    def writes(self) -> Writes:
        lines = re.findall(r"^acknowledged (\d+) (\S+)\n", self._processes.log("writer"), re.MULTILINE)
        return Writes({int(number): float(moment) for number, moment in lines})

    def wait_for_a_write(self) -> None:
        so_far = len(self.writes())
        wait_until(lambda: len(self.writes()) > so_far, "one more write to be acknowledged")

    def finish(self) -> Writes:
        """Stop after one more write, so that an outage at the very end counts as a pause too."""
        self.wait_for_a_write()
        self._processes.kill("writer")
        return self.writes()

    def close(self) -> None:
        self._processes.close()
