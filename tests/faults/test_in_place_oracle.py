"""Given the same manifests and edits, a workload does the same whether it is enrolled or not."""

from contextlib import closing
from datetime import datetime, timedelta

import pytest

from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, mounting, statefulset
from e2e.lab.faults.pods import wait_for_successor
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import ApiError
from e2e.lab.kube.namespace import is_ready
from e2e.lab.observer.pods import image_of, name_of
from e2e.lab.observer.recorder import Observer
from tests.faults import test_statefulset_oracle as oracle
from tests.faults.rollouts import slow_but
from tests.server.test_budgets import set_budget

pytestmark = pytest.mark.enrolled
CLAIM = "PersistentVolumeClaim"


class Side(oracle.Side):
    def state(self):
        state = super().state()
        for item in filter(lambda each: isinstance(each, dict), state.values()):
            item["labels"].pop("changeover.dev/held", None)
        return state


class Pair(oracle.Pair):
    def create(self, body, tags):
        for side in self.sides:
            side.namespace.create(body | {"apiVersion": "apps/v1", "kind": "StatefulSet"})
        self.agree(tags)
        Enrolled(self.ours.namespace, "StatefulSet").enroll().wait_ready()
        self.agree(tags)


@pytest.fixture
def other(lab, operator):
    """The namespace in which nothing is enrolled."""
    operator.start()
    with lab.namespace() as namespace:
        yield namespace


@pytest.fixture
def pair(lab, namespace, observer, other):
    with closing(Observer(other)) as watching:
        yield Pair(lab, Side("StatefulSet", other, watching), Side("StatefulSet", namespace, observer))


@pytest.mark.parametrize("policy", slow_but("OrderedReady", "OrderedReady", "Parallel"))
def test_restarts_scaling_a_partition_and_on_delete(pair, policy):
    oracle.test_restarts_and_scaling(pair, policy)


@pytest.mark.slow
def test_retention_and_ordinals(pair):
    oracle.test_retention_and_ordinals(pair)


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        oracle.test_a_partition_with_a_first_ordinal,
        oracle.test_a_pod_lost_while_a_rollout_is_stuck,
        oracle.test_an_updated_pod_lost_below_a_raised_partition,
    ],
)
def test_partitions_and_lost_pods_differ_as_for_a_cluster_with_a_template(pair, scenario):
    scenario(pair, ("data",))


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", [oracle.test_a_revert_of_a_bad_revision, oracle.test_a_budget_that_allows_no_disruption]
)
def test_reverts_and_budgets_differ_as_for_a_cluster_with_a_template(pair, scenario):
    scenario(pair)


@pytest.mark.slow
def test_retention_deletes_the_claims_of_templates_and_never_one_that_is_named(pair):
    policy = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    for side in pair.sides:
        side.namespace.create(claim())
    pair.create(mounting(statefulset(replicas=1, claims=("log",), **{oracle.RETENTION: policy})), "0:1")

    pair.patch(replicas=0)
    pair.agree("")
    pair.patch(replicas=1)
    pair.agree("0:1")
    for side in pair.sides:
        side.namespace.delete("StatefulSet", "db")

    for side in pair.sides:
        wait_until(lambda side=side: list(map(name_of, side.namespace.list(CLAIM))) == ["files"], "one claim")
    assert not [c for c in pair.ours.observer.history() if c.name == "files" and c.going]


@pytest.mark.slow
def test_min_ready_seconds(pair):
    pair.create(statefulset(replicas=2, minReadySeconds=3, podManagementPolicy="OrderedReady"), "0:1 1:1")

    pair.set_tag(2)

    pair.agree("0:2 1:2")
    for side in pair.sides:
        last, first = side.namespace.list("Pod")
        [ready] = (c["lastTransitionTime"] for c in first["status"]["conditions"] if c["type"] == "Ready")
        created = datetime.fromisoformat(last["metadata"]["creationTimestamp"])
        assert created >= datetime.fromisoformat(ready) + timedelta(seconds=3)
    assert pair.ours.order() == pair.theirs.order()


def evict(namespace, name):
    """As `kubectl drain` does it. Returns whether a budget allowed it."""
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        return namespace.send("POST", namespace.path("Pod", f"{name}/eviction"), json=body).ok
    except ApiError as error:
        assert error.code == 429
        return False


@pytest.mark.slow
def test_a_drain_evicts_within_the_budget(pair):
    pair.create(statefulset(replicas=2), "0:1 1:1")

    for side in pair.sides:
        set_budget(side.namespace, "db", maxUnavailable=0)
        assert not evict(side.namespace, "db-0")
        set_budget(side.namespace, "db", maxUnavailable=1)
        for pod in side.namespace.list("Pod"):
            wait_until(lambda side=side, pod=pod: evict(side.namespace, name_of(pod)), "the eviction")
            wait_for_successor(side.namespace, pod)

    pair.agree("0:1 1:1")
    assert pair.ours.order()[2:] == pair.theirs.order()[2:]


class Twins:
    """Two workloads that are given the same kubectl commands. The second is enrolled."""

    def __init__(self, namespaces, body):
        for namespace in namespaces:
            namespace.create(claim())
        self.both = [Enrolled.start(namespace, body) for namespace in namespaces]
        self.both[1].enroll().wait_ready()
        self.target = f"{body['kind']}/db"

    def kubectl(self, command, *arguments):
        return [each.namespace.kubectl(*command.split(), self.target, *arguments) for each in self.both]

    def roll(self, command, *arguments, tags):
        """Once `rollout status` returns, the new pods are there."""
        self.kubectl(command, *arguments)
        self.kubectl("rollout status")
        for each in self.both:
            assert tags_of(each) == tags
        self.agree(tags)

    def agree(self, tags):
        def same():
            theirs, ours = ([tags_of(each), len(each.pods()), replica_sets(each)] for each in self.both)
            assert ours == theirs and ours[0] == tags
            return True

        wait_until(same, "both to have the same pods and ReplicaSets")


def tags_of(workload):
    return " ".join(sorted(image_of(pod).split(":")[1] for pod in workload.pods().values() if is_ready(pod)))


def replica_sets(workload):
    found = workload.namespace.list("ReplicaSet")
    return sorted(
        (
            each["metadata"]["annotations"]["deployment.kubernetes.io/revision"],
            image_of(each["spec"]["template"]),
            each["spec"]["replicas"],
        )
        for each in found
    )


BODIES = {
    "StatefulSet": lambda: statefulset(replicas=1),
    "Recreate": lambda: mounting(deployment(strategy={"type": "Recreate"})),
    "RollingUpdate": lambda: mounting(deployment(revisionHistoryLimit=2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*BODIES])
def test_kubectl_rollout_and_scale(namespace, other, kind):
    twins = Twins((other, namespace), BODIES[kind]())

    twins.roll("set image", "main=localhost/busybox:2", tags="2")
    before = twins.both[1].uids()
    twins.roll("rollout restart", tags="2")
    assert not before & twins.both[1].uids()
    twins.roll("rollout undo", "--to-revision=1", tags="1")
    twins.roll("scale", "--replicas=3", tags="1 1 1")
    twins.roll("set image", "main=localhost/busybox:3", tags="3 3 3")
    twins.roll("rollout undo", tags="1 1 1")
    twins.kubectl("scale", "--replicas=0")
    twins.agree("")
    twins.roll("scale", "--replicas=1", tags="1")

    theirs, ours = twins.kubectl("rollout history")
    assert ours == theirs
    twins.both[1].wait_ready()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Recreate", "RollingUpdate"])
def test_a_paused_deployment_scales_and_gathers_its_edits(namespace, other, kind):
    twins = Twins((other, namespace), BODIES[kind]())

    twins.kubectl("rollout pause")
    for replicas, tag in ((2, 2), (0, 3), (1, 4)):
        twins.kubectl("set image", f"main=localhost/busybox:{tag}")
        twins.kubectl("scale", f"--replicas={replicas}")
        twins.agree(" ".join("1" * replicas))

    twins.roll("rollout resume", tags="4")
    twins.roll("rollout undo", tags="1")


@pytest.mark.slow
def test_a_deployment_keeps_its_old_pods_while_the_new_ones_crash(namespace, other):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}
    twins = Twins((other, namespace), deployment(replicas=4, strategy=strategy))

    twins.kubectl("set image", "main=localhost/busybox:crash")
    twins.agree("1 1 1")
    twins.roll("set image", "main=localhost/busybox:2", tags="2 2 2 2")
    twins.kubectl("set image", "main=localhost/busybox:crash")
    twins.agree("2 2 2")
    twins.roll("rollout undo", tags="2 2 2 2")
