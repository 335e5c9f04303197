"""Random edits of enrolled workloads, against the real controllers: safe throughout, and converging."""

import random
from collections import deque

import pytest

from e2e.lab.drivers.enrolled import KINDS, Enrolled
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import NotFound
from e2e.lab.kube.namespace import is_ready
from e2e.lab.nodes.behaviour import exits
from e2e.lab.observer.changes import CLUSTER
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from e2e.lab.observer.pods import role_of
from tests.faults.in_place import allows_live_copy, assert_one_user_per_claim, has_crashed, pod_steps
from tests.faults.rollouts import PATIENCE, slow_but
from tests.faults.test_interference import wipe_status
from tests.faults.test_watches import NO_RESYNC

pytestmark = pytest.mark.enrolled
STEPS = 14


class History:
    """Each step comes after some writes of the operator, or sooner if the workload comes to rest."""

    def __init__(self, namespace, kind, seed, strategy):
        self.namespace, self.kind, self.chance = namespace, kind, random.Random(f"{kind} {seed}")
        self.workload = (
            Enrolled.of_kind(namespace, kind, kind.lower()).enroll(strategy=strategy).wait_ready(PATIENCE)
        )
        self.replicas, self.templates, self.helpers_fail = len(self.workload.pods()), [(1000, "1")], False
        steps = [self.edit] * 4 + [self.revert, self.lose, self.scale] * 2
        steps += [self.pause, self.wipe, self.fail_helpers, self.partition]
        steps += [self.choose] if strategy == "Copy" else []
        self.steps = deque([self.edit, *self.chance.choices(steps, k=STEPS)])
        self.writes_left = 0

    def on_write(self):
        self.writes_left -= 1
        if self.writes_left == 0:
            self.step()

    def step(self):
        if self.steps:
            step = self.steps.popleft()
            print(self.kind, step.__name__, step())
            self.writes_left = self.chance.randint(1, 10)

    def is_at_rest(self):
        try:
            ready, stalled = map(self.workload.condition, ("Ready", "Stalled"))
        except (LookupError, AssertionError):
            return False
        is_broken = any(map(has_crashed, self.workload.pods().values())) or "repair waits" in ready["message"]
        return "True" in (ready["status"], stalled["status"]) or ready["reason"] == "Paused" or is_broken

    def edit(self, template=None):
        template = template or (self.chance.choice([1000, 2000, 3000]), self.chance.choice([*"112", "crash"]))
        self.templates.append(template)
        self.workload.set_user(template[0], image=f"localhost/busybox:{template[1]}")
        return template

    def revert(self):
        return self.edit(self.templates[-2])

    def scale(self):
        """A second replica on a named claim would make it shared, and its files would stay as they are."""
        self.workload.scale(replicas := self.chance.choice([0, 1, 3, 3] if self.replicas > 1 else [0, 1, 1]))
        return replicas

    def partition(self, ordinal=None):
        ordinal = self.chance.randint(0, 2) if ordinal is None else ordinal
        if self.kind == "StatefulSet":
            strategy = {"rollingUpdate": {"partition": ordinal}}
            self.workload.edit(lambda spec: spec.update(updateStrategy=strategy))
        return ordinal

    def lose(self):
        pick, pods = self.chance.randrange(6), self.namespace.list("Pod", f"{CLUSTER}={self.workload.name}")
        try:
            self.namespace.delete("Pod", name := pods[pick % len(pods)]["metadata"]["name"])
        except (NotFound, ZeroDivisionError):
            return None
        return name

    def pause(self):
        self.workload.patch(replacement={"paused": (paused := self.chance.random() < 0.5)})
        return paused

    def choose(self):
        self.workload.patch(replacement={"strategy": (strategy := self.chance.choice(["Copy", "Reown"]))})
        return strategy

    def wipe(self):
        wipe_status(self.namespace, self.workload.name)

    def fail_helpers(self):
        self.helpers_fail = not self.helpers_fail
        return self.helpers_fail

    def mend(self):
        self.helpers_fail = False
        self.partition(0)
        self.workload.scale(self.replicas)
        self.workload.patch(replacement={"paused": False})
        self.edit((4000, "1"))


def assert_one_evicted_at_a_time(observer):
    """The test loses pods at any moment, so only the operator's own evictions are held against it."""
    down = None
    for change, present in pod_steps(observer):
        if not change.name.startswith("statefulset-") or change.helper:
            continue
        reasons = [each.get("reason") for each in change.object["status"].get("conditions", ())]
        if change.going and "EvictionByEvictionAPI" in reasons and is_ready(present[change.uid].object):
            assert down in (None, change.name), f"{change.name} was evicted while {down} was down"
            down = change.name
        elif change.name == down and is_ready(change.object):
            down = None


@pytest.mark.parametrize(
    ("strategy", "seed"),
    slow_but(("Reown", 0), *(("Reown", n) for n in range(8)), *(("Copy", n) for n in range(4))),
)
def test_every_history_is_safe_and_converges(lab, namespace, operator, observer, proxy, strategy, seed):
    operator.start(replace=True, args=NO_RESYNC)
    histories = {kind.lower(): History(namespace, kind, seed, strategy) for kind in KINDS}

    def fails(pod):
        return (
            role_of(pod) in ("reown", "rewrite")
            and histories[pod["metadata"]["labels"][CLUSTER]].helpers_fail
        )

    def count(call):
        for name in histories.keys() & call.name.split("-") if call.is_write else ():
            histories[name].on_write()

    def proceed():
        for each in histories.values():
            if each.steps and each.is_at_rest():
                each.step()
        return not any(each.steps for each in histories.values())

    lab.steer(namespace, lambda pod: exits(1) if fails(pod) else allows_live_copy(pod))
    proxy.on_request = count
    wait_until(proceed, "every step to be taken", PATIENCE)
    wait_until(lambda: not proxy.in_flight, "the last step to end")
    for each in histories.values():
        each.mend()

    for each in histories.values():
        each.workload.wait_ready(PATIENCE).wait_rolled_out(PATIENCE)
        assert each.workload.users() == [4000] * each.replicas
        deleted = observer.window(each.workload.name, from_start=True).deleted_claims()
        assert all("-copy-" in name for name in deleted), deleted
    assert_files_fit_their_pods(observer)
    assert_one_user_per_claim(observer)
    assert_one_evicted_at_a_time(observer)
    assert not operator.lines(level="error")
