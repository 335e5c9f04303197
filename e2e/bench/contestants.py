"""The controllers that are compared. Each is a process and a user of its own, and only one runs at a time."""

import re
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2e.bench.options import Options
from e2e.bench.table import Who
from e2e.lab.clusters.simulated import SimulatedLab, simulated_lab
from e2e.lab.drivers.operator_process import Operator
from e2e.lab.host.binaries import kubernetes_bin
from e2e.lab.host.errors import LabError
from e2e.lab.host.processes import REPOSITORY, ProcessSet
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Client
from e2e.lab.kube.namespace import Namespace

PATIENCE = 1800
# Of the lab's own controllers, these would only spend the processor.
_SWITCHED_OFF = ("persistentvolume-binder", "persistentvolume-attach-detach", "garbage-collector")


class Contestant(ABC):
    who: Who
    user: str

    @abstractmethod
    def running(self, label: str) -> AbstractContextManager[int]:
        """A fresh process, and its ID, from the moment that it has listed everything."""


class Changeover(Contestant):
    def __init__(self, operator: Operator, who: Who, profile: Path | None) -> None:
        self._operator, self._profile = operator, profile
        self.who, self.user = who, operator.user

    @contextmanager
    def running(self, label: str) -> Iterator[int]:
        operator = self._operator
        if self._profile:
            operator.executable = _under_profiler(self._profile, f"{self.who.name.lower()}-{label}")
        starts = len(operator.lines("Operator started"))
        operator.start(replace=True, wait=False)
        wait_until(
            lambda: not operator.running or operator.lines("Operator started")[starts:],
            "the operator to start",
            PATIENCE,
        )
        if not operator.running:
            raise LabError(f"The operator exited at start:\n{operator.output()[-3000:]}")
        yield operator.process.pid
        operator.stop()
        if self._profile:
            Path(operator.executable).unlink()


class StatefulSetController(Contestant):
    """kube-controller-manager with that one controller."""

    def __init__(self, namespace: Namespace, who: Who) -> None:
        self._account = namespace.add_user("statefulsets", everywhere=True)
        self.who, self.user = who, self._account.name

    @contextmanager
    def running(self, label: str) -> Iterator[int]:
        with closing(ProcessSet()) as processes:
            process = processes.start(
                "controller",
                kubernetes_bin() / "kube-controller-manager",
                f"--kubeconfig={self._account.kubeconfig}",
                "--controllers=statefulset-controller",
                "--leader-elect=false",
                "--secure-port=0",
                *(["--kube-api-qps=2000", "--kube-api-burst=4000"] if self.who is Who.LIFTED else []),
            )
            processes.wait_until(
                lambda: re.search("Caches are synced.*stateful set", processes.log("controller")),
                "the StatefulSet controller had listed everything",
                PATIENCE,
            )
            yield process.pid


class RequestsAlone(Contestant):
    """`floor.py`. It can only restart the pods of clusters that the operator has made."""

    who = Who.FLOOR

    def __init__(self, namespace: Namespace) -> None:
        self._account, self._namespace = namespace.add_user("floor"), namespace.name
        self.user = self._account.name

    @contextmanager
    def running(self, label: str) -> Iterator[int]:
        with closing(ProcessSet()) as processes:
            program = ("env", f"PYTHONPATH={REPOSITORY}", sys.executable, "-m", "e2e.bench.floor")
            process = processes.start("floor", *program, self._account.kubeconfig, self._namespace)
            processes.wait_until(lambda: "listed" in processes.log("floor"), "it had listed", PATIENCE)
            yield process.pid


@dataclass(frozen=True)
class Arena:
    """A fresh simulated lab, and the contestants that work on one kind of fleet in it."""

    lab: SimulatedLab
    namespace: Namespace
    operator: Changeover
    contestants: tuple[Contestant, ...]
    """Those that are wanted."""
    builder: Contestant
    """It creates the fleet's pods."""


SIDES = {
    Who.OPERATOR: (Who.OPERATOR, Who.FLOOR),
    Who.ENROLLED: (Who.ENROLLED,),
    Who.LIFTED: (Who.LIFTED, Who.DEFAULT),
}
"""By the builder of a fleet, all that can work on it."""


def wanted_sides(options: Options, among: Collection[Who] = tuple(Who)) -> list[Who]:
    return [side for side, who in SIDES.items() if options.who.intersection(who, among)]


@contextmanager
def arena(options: Options, side: Who, among: Collection[Who] = tuple(Who)) -> Iterator[Arena]:
    """The lab's own StatefulSet controller, whose rate limit is lifted, runs only for enrolled workloads."""
    is_enrolled = side is Who.ENROLLED
    off = _SWITCHED_OFF if is_enrolled else ("statefulset", *_SWITCHED_OFF)
    with simulated_lab(controller_flags=[f"--controllers=-{name}-controller" for name in off]) as lab:
        if not is_enrolled:
            # It would slow the StatefulSet controller down for each StatefulCluster in the namespace.
            lab.client.delete("ValidatingAdmissionPolicyBinding", "changeover-statefulsets")
        namespace = Namespace(lab.kubeconfig, add_namespace(lab.client, "bench"))
        with closing(Operator(namespace, everywhere=is_enrolled)) as process:
            process.scope = "--all-namespaces" if is_enrolled else process.scope
            operator = Changeover(process, Who.ENROLLED if is_enrolled else Who.OPERATOR, options.profile)
            rivals = (StatefulSetController(namespace, who) for who in SIDES[Who.LIFTED])
            everyone = {each.who: each for each in (operator, RequestsAlone(namespace), *rivals)}
            wanted = tuple(everyone[who] for who in SIDES[side] if who in options.who and who in among)
            yield Arena(lab, namespace, operator, wanted, everyone[side])


def add_namespace(client: Client, name: str) -> str:
    """Not `lab.namespace()`, which would delete every pod on leaving."""
    client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    wait_until(lambda: client.get("ServiceAccount", "default", namespace=name), "the default service account")
    return name


def _under_profiler(folder: Path, label: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "cProfile", "-o", str(folder / f"{label}.prof"), "-m", "changeover"]
    wrapper = folder / f"{label}.sh"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper
