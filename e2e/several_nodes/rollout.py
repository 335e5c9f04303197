"""An etcd on three nodes that changes user while a client writes, and can be held in each phase of a turn."""

import os
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path

from e2e.lab.clusters.three_nodes import Node, ThreeNodeLab
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import Namespace
from e2e.lab.nodes.containers import Container
from e2e.lab.observer.changes import POD
from e2e.lab.observer.containers import ContainerObserver
from e2e.lab.observer.pods import claims_of, name_of, role_of
from e2e.lab.observer.recorder import Observer
from e2e.workloads.spread_etcd import OutsideWriter, spread_etcd_example, start_etcd

OLD, NEW = 1000, 2000
PATIENCE = 240
_BALLAST_FILES = 8000
_IS_HELD = "[ -e /holds/$(hostname)-{}-$(id -u) ]"
_WHILE_HELD = f"trap exit TERM; while {_IS_HELD}; do sleep 0.2; done"


class Rollout:
    """etcd-0 leads, so the turns are etcd-2's, etcd-1's and etcd-0's. The operator must be running."""

    def __init__(
        self,
        lab: ThreeNodeLab,
        namespace: Namespace,
        form: str,
        storage_class: str,
        *,
        strategy: str = "Reown",
        budget: bool = True,
    ) -> None:
        self._lab, self._namespace, self._holds = lab, namespace, lab.folder / "holds"
        self._holds.mkdir()
        objects = spread_etcd_example("reown", storage_class)
        objects[-1]["spec"]["replacement"]["strategy"] = strategy
        _obey_holds(objects[-1]["spec"], self._holds)
        wanted = [each for each in objects if budget or each["kind"] != "PodDisruptionBudget"]
        self.etcd = start_etcd(namespace, form, wanted)
        self.etcd.elect("etcd-0")
        self.homes = {name: lab.node_of(pod) for name, pod in self.etcd.pods().items()}
        """Where each member began."""
        assert len(set(self.homes.values())) == 3
        with ExitStack() as stack:
            self.observer = stack.enter_context(closing(Observer(namespace)))
            self.window = self.observer.window("etcd")
            self.containers = stack.enter_context(closing(ContainerObserver(lab.containers)))
            self.writer = stack.enter_context(closing(OutsideWriter(lab, namespace)))
            self.close = stack.pop_all().close

    def hold(self, member: str, *phases: str) -> None:
        """Keep its turn in Stopping, Starting or Verifying, until `release`. See also `freeze_reown`."""
        for phase in phases:
            self._hold(member, phase).touch()

    def release(self, member: str, phase: str) -> None:
        self._hold(member, phase).unlink()

    def wait_for_phase(self, member: str, phase: str) -> None:
        def is_there() -> bool:
            group = self.etcd.group(int(member.rpartition("-")[2]))
            assert group.get("phase") == phase, group
            return True

        wait_until(is_there, f"{member} to be in {phase}", PATIENCE)

    def wait_for_container(self, pod: str, name: str) -> Container:
        found = wait_until(
            lambda: [each for each in self._lab.containers() if (each.pod, each.name) == (pod, name)],
            f"the container {name} of {pod} to run",
            PATIENCE,
        )
        return found[0]

    def wait_unschedulable(self, name: str) -> Json:
        def is_refused() -> Json:
            pod = self._namespace.get("Pod", name)
            (scheduled,) = (each for each in pod["status"]["conditions"] if each["type"] == "PodScheduled")
            assert scheduled.get("reason") == "Unschedulable", scheduled
            return pod

        return wait_until(is_refused, f"{name} to find no node", PATIENCE)

    def add_ballast(self, member: str) -> None:
        """Files that keep its Reown busy for long enough to be caught at work."""
        folder = self._volume(member) / "ballast"
        folder.mkdir()
        for file in (folder, *(folder / str(number) for number in range(_BALLAST_FILES))):
            file.touch()
            os.chown(file, OLD, OLD)

    def freeze_reown(self, member: str) -> Container:
        """Stop its helper with SIGSTOP, once that has begun to change the ballast."""
        sample = list((self._volume(member) / "ballast").iterdir())[::100]
        deadline = time.monotonic() + PATIENCE
        # Not `wait_until`, whose pauses grow longer than the helper takes.
        while time.monotonic() < deadline:
            for helper in self._lab.containers():
                if (helper.pod, helper.name) == (member, "reown"):
                    helper.send_signal(signal.SIGSTOP)
                    if any(file.stat().st_uid == NEW for file in sample):
                        return helper
                    helper.send_signal(signal.SIGCONT)
            time.sleep(0.01)
        raise AssertionError(f"the Reown of {member} was never seen at work")

    def pods_seen(self) -> list[Json]:
        """Every pod since the start, as it was last seen."""
        return list({c.uid: c.object for c in self.observer.history() if c.kind == POD}.values())

    def helper_nodes(self, member: str) -> dict[str, set[Node]]:
        """By role, where the helpers ran that had one of the member's claims."""
        found: dict[str, set[Node]] = {}
        for pod in self.pods_seen():
            is_own = any(claim.startswith(f"data-{member}") for claim in claims_of(pod).values())
            if is_own and (role := role_of(pod)) and "nodeName" in pod["spec"]:
                found.setdefault(role, set()).add(self._lab.node_of(pod))
        return found

    def assert_ends_well(self) -> None:
        """On the new user, with every acknowledged write, and never two members down or two writers."""
        self.etcd.wait_ready(PATIENCE)
        writes = self.writer.finish()
        for name, pod in self.etcd.pods().items():
            assert not writes.missing_from(self.etcd.contents(name)), f"{name} lacks acknowledged writes"
            assert set(self.etcd.file_owners(name_of(pod)).values()) == {f"{NEW}:{NEW}"}
        assert self.etcd.users() == [NEW] * 3
        self.window.assert_never_two_down()
        assert self.containers.fewest("etcd") == 2
        self.containers.assert_one_writer_per_volume()
        assert not {f"data-{member}" for member in self.homes} & set(self.window.deleted_claims())
        print(f"longest pause {writes.longest_pause:.2f} s in {len(writes)} writes")

    def _hold(self, member: str, phase: str) -> Path:
        return self._holds / f"{member}-{phase}-{OLD if phase == 'Stopping' else NEW}"

    def _volume(self, member: str) -> Path:
        claim = self._namespace.get("PersistentVolumeClaim", f"data-{member}")
        return self._lab.folder / "volumes" / str(claim["spec"]["volumeName"])


def _obey_holds(spec: Json, folder: Path) -> None:
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    pod["volumes"].append({"name": "holds", "hostPath": {"path": str(folder)}})
    container["volumeMounts"].append({"name": "holds", "mountPath": "/holds", "readOnly": True})
    container["lifecycle"] = {"preStop": {"exec": {"command": ["sh", "-c", _WHILE_HELD.format("Stopping")]}}}
    container["command"][:0] = ["sh", "-c", f'{_WHILE_HELD.format("Starting")}; exec "$@"', "sh"]
    # A busy machine must not make a member look down.
    container["readinessProbe"]["failureThreshold"] = 10
    healthy = spec["replacement"]["hooks"]["healthy"]["command"]
    healthy[:0] = ["sh", "-c", f'! {_IS_HELD.format("Verifying")} && exec "$@"', "sh"]
