"""`changeover release` of an enrolled workload."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from changeover.api.names import CLAIM_RECORD, HELPER_RECORD
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, mounting, statefulset
from e2e.lab.drivers.helm import Release
from e2e.lab.faults.pods import wait_for_helper
from e2e.lab.host.processes import run
from e2e.lab.nodes.behaviour import KEEP_RUNNING, exits
from e2e.lab.observer.pods import role_of
from tests.cli.live import aimed_at, changeover, killed_after_each_write, markers, uids

pytestmark = pytest.mark.enrolled


def start_both(namespace):
    namespace.create(claim())
    bodies = statefulset(replicas=2), mounting(deployment("web"))
    return [Enrolled.start(namespace, body).enroll().wait_ready() for body in bodies]


def start_a_turn(lab, namespace):
    workload = Enrolled.start(namespace, statefulset(replicas=1)).enroll().wait_ready()
    lab.steer(namespace, lambda pod: KEEP_RUNNING if role_of(pod) == "reown" else None)
    workload.set_user(2000)
    wait_for_helper(namespace, "reown")
    workload.wait_waiting(0, "HelperRunning")
    return workload


def wait_until_refused(namespace, workload):
    def is_refused():
        messages = [each.get("message", "") for each in namespace.events(workload.workload)]
        return any(f"changeover release {workload.name} -n {namespace.name}" in each for each in messages)

    namespace.wait_until(is_refused, "the guard's refusal")


def test_with_an_operator_nothing_restarts_and_a_waiting_change_is_refused(namespace, flag_off):
    db, web = start_both(namespace)
    Cluster.create(namespace, manifest("own", replicas=0))
    before = uids(namespace)
    web.set_user(2000)

    error = changeover(namespace, "release", "--all", "--yes", code=2).err
    assert "runAsUser 1000 -> 2000" in error and "--force" in error and "Nothing was released" in error
    assert "Answer y" in changeover(namespace, "release", "db", code=2).err
    assert "statefulset/db released" in changeover(namespace, "release", "db", "--yes").out
    assert uids(namespace) == before

    assert "not prepared" in changeover(namespace, "release", "--all", "--yes", "--force").err
    assert web.wait_rolled_out().users() == [2000] and db.users() == [1000, 1000]
    assert [each["metadata"]["name"] for each in namespace.list("StatefulCluster")] == ["own"]
    assert [name for name, _ in markers(namespace) if not name.startswith("own-")] == []
    assert "No workload is enrolled" in changeover(namespace, "release", "--all").out


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["present", "gone"])
def test_without_an_operator_the_controllers_are_woken(lab, namespace, operator, cluster):
    operator.start()
    workloads = db, web = start_both(namespace)
    operator.stop()
    if cluster == "gone":
        for each in workloads:
            namespace.patch("StatefulCluster", each.name, {"metadata": {"finalizers": None}})
    # With its finalizer, this one is stuck.
    namespace.delete("StatefulCluster", "" if cluster == "gone" else "db")
    for each in workloads:
        each.set_user(2000)
        assert "not prepared" in changeover(namespace, "release", each.name, "--yes", code=2).err
        each.set_user(1000)
        each.annotate_template("by Kubernetes")
    wait_until_refused(namespace, db)
    before = uids(namespace)

    if cluster == "gone":
        for _ in killed_after_each_write(namespace, "release", "web", "--yes"):
            if not web.get_workload()["metadata"].get("labels"):
                break
        changeover(namespace, "release", "db", "--yes")
    else:
        changeover(namespace, "release", "--all", "--yes", user=release_job(lab, namespace))

    for each in workloads:
        pods = each.wait_rolled_out().pods().values()
        assert not {pod["metadata"]["uid"] for pod in pods} & set(before.values())
    assert markers(namespace) == [] and not namespace.list("StatefulCluster")


def release_job(lab, namespace):
    """A user with the rights of the chart's Job."""
    objects = Release(lab.kubeconfig, namespace.name).render({})
    (role,) = (
        e for e in objects if (e["kind"], e["metadata"]["name"]) == ("ClusterRole", "changeover-release")
    )
    name = f"release-{namespace.name}"
    namespace.create(role | {"metadata": {"name": name}})
    user = namespace.add_user("release", cluster_role=name)
    namespace.wait_allowed(user, "list", "pods")
    return user


def test_a_turn_is_refused_and_even_force_lets_a_running_operator_finish_it(lab, namespace, flag_on):
    workload = start_a_turn(lab, namespace)
    assert "middle of its turn" in changeover(namespace, "release", "db", "--yes", code=2).err
    assert "deletionTimestamp" not in workload.get()["metadata"]

    with ThreadPoolExecutor() as pool:
        command = [sys.executable, "-m", "changeover", "release", "db", "--yes", "--force"]
        released = pool.submit(run, *command, *aimed_at(namespace))
        namespace.wait_until(lambda: "deletionTimestamp" in workload.get()["metadata"], "the deletion")
        lab.flip(namespace, "db-0", exits(0))
        assert "released" in released.result()

    assert workload.wait_rolled_out().users() == [2000] and markers(namespace) == []


@pytest.mark.slow
def test_force_stops_the_helper_of_an_operator_that_is_gone(lab, namespace, operator):
    operator.start(replace=True)
    workload = start_a_turn(lab, namespace)
    operator.stop()
    # As an operator that knew only one workload to a cluster wrote them.
    for kind, name, key in (
        ("PersistentVolumeClaim", "data-db-0", CLAIM_RECORD),
        ("Pod", "db-0", HELPER_RECORD),
    ):
        record = json.loads(namespace.get(kind, name)["metadata"]["annotations"][key])
        del record["workload"]
        namespace.patch(kind, name, {"metadata": {"annotations": {key: json.dumps(record)}}})

    assert "between two owners" in changeover(namespace, "release", "db", "--yes", "--force").err

    assert [role_of(pod) for pod in workload.wait_rolled_out().pods().values()] == [None]
    assert markers(namespace) == [("data-db-0", "changeover.dev/record")]
