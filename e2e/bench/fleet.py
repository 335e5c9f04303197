"""Many equal clusters, or StatefulSets, and the stopwatch for their restart."""

import queue
import secrets
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from e2e.bench.contestants import PATIENCE, Arena, add_namespace
from e2e.bench.table import Who
from e2e.lab.drivers.cluster import manifest
from e2e.lab.drivers.enrolled import enrollment
from e2e.lab.host.errors import LabError
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import is_ready
from e2e.lab.kube.watch import Watch

_STARTED = time.monotonic()
_POLL_SECONDS = 0.05
_ENROLLED_IN_A_NAMESPACE = 20
"""The guard runs once for each StatefulCluster in a namespace."""


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


def workload(kind: str, body: Json) -> Json:
    return body | {"apiVersion": "apps/v1", "kind": kind} if kind == "StatefulSet" else body


class Fleet:
    """Each pod has one claim. Pods are pinned to a node and claims stay unbound, so the lab does little."""

    def __init__(self, place: Arena, kind: str, prefix: str, replicas: int) -> None:
        self._client, self._kind, self._replicas = place.lab.client, kind, replicas
        self._prefix, self._namespace = f"{prefix}-{kind.lower()}", place.namespace.name
        self.names: dict[str, str] = {}
        """With their namespaces."""

    @property
    def pods(self) -> int:
        return len(self.names) * self._replicas

    def grow(self, count: int) -> None:
        """To that many in all. Their controller must be running."""
        progress(f"creating {count} x {self._replicas} as {self._kind}")
        numbers = range(len(self.names), count)
        new = {f"{self._prefix}{number:04}": self._namespace_for(number) for number in numbers}
        self.names |= new
        self._create(new)

    def restart(self, members: int | None = None) -> float:
        """Seconds from the first edit until the last new pod is ready. `members` limits it by a partition."""
        members = members or self._replicas
        progress(f"restarting {members} of each of {len(self.names)} x {self._replicas} as {self._kind}")
        token, done = secrets.token_hex(4), threading.Event()
        ready: set[str] = set()

        def see(change: str, pod: Json) -> None:
            if pod["metadata"].get("annotations", {}).get("checksum") == token and is_ready(pod):
                ready.add(pod["metadata"]["name"])
                if len(ready) == members * len(self.names):
                    done.set()

        watch = Watch(self._client, "Pod", see)
        began = time.monotonic()
        _each(self.names, partial(self._edit, token=token, members=members))
        finished = done.wait(PATIENCE)
        seconds = time.monotonic() - began
        watch.stop()
        if not finished:
            raise LabError(f"Only {len(ready)} pods of {self._prefix} were restarted in {PATIENCE} s.")
        self._wait_until_settled(self.names, members)
        return seconds

    def prepare_to_lose_a_pod(self) -> None:
        """While its controller still runs."""

    def lose_a_pod(self) -> Callable[[], float]:
        """Of the cluster that is listed last. Returns a function that waits for the moment of its return."""
        cluster, where = list(self.names.items())[-1]
        name, moments = f"{cluster}-0", queue.Queue[float]()
        self._client.delete("Pod", name, namespace=where)
        wait_until(lambda: not self._client.find("Pod", name, namespace=where), f"{name} to go")

        def time_its_return() -> None:
            while not self._client.find("Pod", name, namespace=where):
                time.sleep(_POLL_SECONDS)
            moments.put(time.monotonic())

        threading.Thread(target=time_its_return, daemon=True).start()
        return partial(moments.get, timeout=PATIENCE)

    def _namespace_for(self, number: int) -> str:
        return self._namespace

    def _create(self, names: Mapping[str, str]) -> None:
        _each(names, lambda name, where: self._add(self._manifest(name), where))
        self._wait_until_settled(names, self._replicas)

    def _add(self, body: Json, where: str) -> None:
        self._client.create(body | {"metadata": body["metadata"] | {"namespace": where}})

    def _edit(self, name: str, where: str, *, token: str, members: int) -> None:
        spec = {
            "template": {"metadata": {"annotations": {"checksum": token}}},
            "updateStrategy": {"rollingUpdate": {"partition": self._replicas - members}},
        }
        self._client.patch(self._kind, name, {"spec": spec}, namespace=where)

    def _wait_until_settled(self, names: Mapping[str, str], updated: int, kind: str = "") -> None:
        def is_settled(name: str) -> bool:
            found = self._client.get(kind or self._kind, name, namespace=names[name])
            counts = [
                found["status"][key] for key in ("observedGeneration", "readyReplicas", "updatedReplicas")
            ]
            return counts == [found["metadata"]["generation"], self._replicas, updated]

        for name in names:
            wait_until(partial(is_settled, name), f"{name} to settle", PATIENCE)

    def _manifest(self, name: str) -> Json:
        body = manifest(name, replicas=self._replicas)
        body["spec"]["template"]["spec"]["nodeName"] = "node0"
        return workload(self._kind, body)


class EnrolledFleet(Fleet):
    """StatefulSets, each with a StatefulCluster that names it."""

    def prepare_to_lose_a_pod(self) -> None:
        """Unless a change is waiting, Kubernetes brings it back."""
        name, where = list(self.names.items())[-1]
        self._client.patch(
            "StatefulCluster", name, {"spec": {"replacement": {"paused": True}}}, namespace=where
        )
        self._edit(name, where, token="waiting", members=self._replicas)
        self._wait_until_settled({name: where}, 0, "StatefulCluster")

    def _namespace_for(self, number: int) -> str:
        name = f"{self._prefix}-{number // _ENROLLED_IN_A_NAMESPACE}"
        return name if number % _ENROLLED_IN_A_NAMESPACE else add_namespace(self._client, name)

    def _create(self, names: Mapping[str, str]) -> None:
        super()._create(names)
        progress(f"enrolling {len(names)}")
        _each(names, lambda name, where: self._add(enrollment(self._kind, name), where))
        self._wait_until_settled(names, self._replicas, "StatefulCluster")


def fleet_in(place: Arena, prefix: str, replicas: int) -> Fleet:
    who = place.builder.who
    kind = "StatefulCluster" if who is Who.OPERATOR else "StatefulSet"
    return (EnrolledFleet if who is Who.ENROLLED else Fleet)(place, kind, prefix, replicas)


def _each(names: Mapping[str, str], write: Callable[[str, str], object]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, names, names.values()))
