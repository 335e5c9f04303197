"""Enrolling, a replacement and a release end the same whichever write is the operator's last."""

import random

import pytest

from e2e.lab.drivers.enrolled import Enrolled, enrollment, markers
from e2e.lab.host.waiting import wait_until
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from tests.faults.in_place import allows_live_copy, assert_arrived, assert_one_user_per_claim
from tests.faults.test_every_write import BATCH, PATIENCE, Saboteur, _is_ready

pytestmark = pytest.mark.enrolled


class Life:
    """A workload is enrolled, goes to a new user and is released. Each stage is done for many at once."""

    def __init__(self, namespace, operator, observer, proxy, kind, strategy, *, fatal):
        self.namespace, self.operator, self.observer, self.proxy = namespace, operator, observer, proxy
        self.kind, self.strategy, self.saboteur = kind, strategy, Saboteur(proxy, fatal=fatal)

    def live(self, points):
        """One workload for each point. Its writes are counted from its enrollment to its release."""
        names = [f"db{len(self.saboteur.points) + n}" for n in range(len(points))]
        workloads = [Enrolled.of_kind(self.namespace, self.kind, name) for name in names]
        self.saboteur.points.update(zip(names, points, strict=True))
        self.enroll(workloads)
        self.replace(workloads)
        self.release(workloads)
        assert_files_fit_their_pods(self.observer)
        assert_one_user_per_claim(self.observer)

    def enroll(self, workloads):
        before = [each.uids() for each in workloads]
        for each in workloads:
            self.namespace.create(enrollment(each.kind, each.workload, strategy=self.strategy))
        self.wait(workloads, _is_ready)
        assert [each.uids() for each in workloads] == before

    def replace(self, workloads):
        started = [(self.observer.window(each.name), sorted(each.pods(), reverse=True)) for each in workloads]
        for each in workloads:
            each.set_user(2000)
        self.wait(workloads, _is_ready)
        for each, (window, members) in zip(workloads, started, strict=True):
            assert_arrived(self.observer, each, 2000)
            window.assert_guarantees()
            assert window.went_down() == members

    def release(self, workloads):
        before = [each.uids() for each in workloads]
        for each in workloads:
            self.namespace.delete("StatefulCluster", each.name)
        self.wait(workloads, lambda each: not self.namespace.find("StatefulCluster", each.name))
        assert [each.uids() for each in workloads] == before
        scratch = [each for each in markers(self.namespace) if each[2] == "changeover.dev/retired"]
        assert markers(self.namespace) == scratch
        claims = len(self.namespace.list("PersistentVolumeClaim"))
        assert len(scratch) == (claims / 2 if self.strategy == "Copy" else 0)

    def wait(self, workloads, is_done):
        """Until each is done or cut off. Then a new operator finishes those that were cut off."""
        dead = self.saboteur.dead
        while True:
            for each in workloads:
                what = f"{each.name}, with the point {self.saboteur.points[each.name]}"
                wait_until(lambda each=each: each.name in dead or is_done(each), what, PATIENCE)
            if not dead:
                return
            print({name: self.saboteur.struck[name] for name in dead})
            self.operator.kill()
            wait_until(lambda: not self.proxy.in_flight, "the dead operator's requests to end")
            dead.clear()
            self.operator.start(replace=True)


@pytest.fixture
def survive(lab, namespace, operator, observer, proxy):
    def run(kind, fault, choose, strategy="Reown"):
        lab.steer(namespace, allows_live_copy)
        life = Life(namespace, operator, observer, proxy, kind, strategy, fatal=fault == "killed")
        operator.start(replace=True)
        life.live([None])
        applied = life.saboteur.applied
        points = choose([(s, n + 1) for s in ("step", "status") for n in range(len(applied["db0", s]))])
        for start in range(0, len(points), BATCH):
            life.live(points[start : start + BATCH])
        return len(life.saboteur.struck)

    return run


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("StatefulSet", "killed"),
        ("StatefulSet", "reply lost"),
        ("Recreate", "killed"),
        ("RollingUpdate", "killed"),
        ("RollingUpdate", "reply lost"),
    ],
)
def test_every_write(survive, record_property, kind, fault):
    struck = survive(kind, fault, choose=list)
    record_property(f"crash points, {kind} in place, {fault}", struck)
    assert struck > BATCH


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("kind", "fault"), [("existingClaim", "killed"), ("Recreate", "killed"), ("Recreate", "reply lost")]
)
def test_every_write_of_a_copy(survive, record_property, kind, fault):
    struck = survive(kind, fault, choose=list, strategy="Copy")
    record_property(f"crash points, Copy of {kind} in place, {fault}", struck)
    assert struck > BATCH


@pytest.mark.slow
def test_a_sample_of_writes(survive):
    def sample(points):
        return random.Random(1).sample([point for point in points if point[0] == "step"], 3)

    assert survive("RollingUpdate", "killed", choose=sample)
