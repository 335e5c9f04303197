"""How long one member is down on the real node, from its eviction until its successor is ready."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from e2e.bench.contestants import PATIENCE, Changeover
from e2e.bench.fleet import progress, workload
from e2e.bench.options import Options
from e2e.bench.table import Row, Who, shown, verdict
from e2e.lab.clusters.real import real_lab
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.operator_process import HELPER_IMAGE, Operator
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import Namespace, is_ready
from e2e.lab.kube.watch import Watch
from e2e.lab.observer.changes import HELPER

ROWS = ("downtime",)
_MOST_RESTARTS = 1.75
_RESTART = {"spec": {"template": {"metadata": {"annotations": {"checksum": "new"}}}}}


def measure(options: Options) -> Iterator[Row]:
    replicas = options.scaled(3, at_least=1)
    progress("starting the real node")
    with real_lab() as lab, lab.namespace() as namespace, closing(Operator(namespace)) as operator:

        def row(work: str, figures: dict[Who, float]) -> Row:
            progress(f"{work}: {figures[Who.OPERATOR]:.1f} s")
            return Row(f"one member down on the real node, {work}", shown(figures, "{:.1f} s"))

        restart = {}
        if not options.operator_only:
            # The real lab's own controller manager has its limit lifted.
            namespace.create(workload("StatefulSet", manifest("set", replicas=replicas)))
            namespace.wait_ready(*(f"set-{n}" for n in range(replicas)), timeout=PATIENCE)
            restart[Who.LIFTED] = seconds_down(
                namespace, replicas, lambda: namespace.patch("StatefulSet", "set", _RESTART)
            )
        with Changeover(operator, Who.OPERATOR, options.profile).running("downtime"):
            cluster = Cluster.create(namespace, manifest(replicas=replicas)).wait_ready(PATIENCE)
            restart[Who.OPERATOR] = seconds_down(
                namespace, replicas, lambda: cluster.annotate_template("new")
            )
            yield row("a restart", restart)
            for strategy, user in (("Reown", 2000), ("Copy", 3000)):
                cluster.patch(replacement={"strategy": strategy})
                cluster.wait_ready(PATIENCE)
                seconds = seconds_down(namespace, replicas, partial(cluster.set_user, user))
                measured = row(f"{strategy} of an empty claim", {Who.OPERATOR: seconds})
                if strategy == "Reown":
                    plain, least = restart[Who.OPERATOR], _life_of_an_idle_pod(namespace, replicas)
                    floor = (
                        f"a pod that does nothing lives {least:.1f} s, which makes {1 + least / plain:.2f}x"
                    )
                    result = verdict(seconds <= _MOST_RESTARTS * plain, f"{seconds / plain:.2f}x; {floor}")
                    measured = replace(measured, goal=f"at most {_MOST_RESTARTS}x a restart", result=result)
                yield measured


def _life_of_an_idle_pod(namespace: Namespace, runs: int) -> float:
    """With no operator and no volume, from its creation until its name can be freed without force."""
    container = {"name": "main", "image": HELPER_IMAGE, "command": ["true"]}
    spec = {"containers": [container], "restartPolicy": "Never", "automountServiceAccountToken": False}
    spans = []
    for number in range(runs):
        ended, name = threading.Event(), f"idle-{number}"

        def see(_: str, pod: Json, name: str = name, ended: threading.Event = ended) -> None:
            if pod["metadata"]["name"] == name and pod["status"]["phase"] == "Succeeded":
                ended.set()

        watch, began = Watch(namespace, "Pod", see), time.monotonic()
        namespace.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        assert ended.wait(PATIENCE), f"{name} never ended"
        spans.append(time.monotonic() - began)
        watch.stop()
        namespace.delete("Pod", name)
    return statistics.median(spans)


def seconds_down(namespace: Namespace, replicas: int, edit: Callable[[], object]) -> float:
    """The median over the members."""
    since: dict[str, float] = {}
    spans: list[float] = []

    def see(change: str, pod: Json) -> None:
        metadata = pod["metadata"]
        if HELPER in metadata["labels"]:
            return
        if not is_ready(pod):
            since.setdefault(metadata["name"], time.monotonic())
        elif metadata["name"] in since:
            spans.append(time.monotonic() - since.pop(metadata["name"]))

    watch = Watch(namespace, "Pod", see)
    edit()
    wait_until(lambda: len(spans) >= replicas, "each member to come back", PATIENCE)
    watch.stop()
    return statistics.median(spans)
