"""The guard is missing, has no effect, or is out while an API server starts."""

from functools import partial

import pytest

from e2e.lab.clusters.lab import GUARD
from e2e.lab.drivers.enrolled import Enrolled
from e2e.lab.faults.pods import members_as, wait_for_successor
from e2e.lab.host.waiting import wait_until
from e2e.lab.nodes.behaviour import CRASH_LOOP
from e2e.lab.observer.pods import user_of
from tests.faults.in_place import (
    BINDING,
    BY_MARKER,
    BY_PARAMETER,
    InPlaceTrial,
    assert_arrived,
    assert_one_user_per_claim,
    switched_off,
    wait_guard_missing,
)
from tests.faults.rollouts import PATIENCE, slow_but
from tests.faults.test_interference import LET_GO
from tests.faults.test_watches import SHORT_RESYNC

pytestmark = pytest.mark.enrolled


@pytest.fixture
def trial(lab, namespace, observer, operator):
    operator.start(replace=True, args=SHORT_RESYNC)
    return partial(InPlaceTrial, lab, namespace, observer)


@pytest.mark.parametrize(
    ("kind", "policy"),
    slow_but(
        ("StatefulSet", "changeover-statefulsets"),
        ("StatefulSet", "changeover-statefulsets"),
        ("Recreate", "changeover-deployments"),
        ("RollingUpdate", "changeover-held-replicasets"),
    ),
)
def test_while_one_policy_has_no_effect_nothing_goes_down(namespace, trial, kind, policy):
    run = trial(kind)
    with switched_off(namespace, policy):
        assert "changeover guard | kubectl apply" in wait_guard_missing(run.cluster)
        run.begin()
        wait_guard_missing(run.cluster)
        run.window.assert_no_pod_touched()
    run.finish_in_order()


@pytest.mark.slow
def test_without_the_policy_for_marked_pods_a_statefulset_is_stalled_before_any_edit(namespace, trial):
    run = trial("StatefulSet")
    with switched_off(namespace, "changeover-held-pods"):
        wait_guard_missing(run.cluster)
    run.cluster.wait_ready(PATIENCE)
    run.window.assert_no_pod_touched()


@pytest.mark.slow
def test_with_no_policies_at_all(lab, namespace, trial):
    runs = [trial(kind, kind.lower()) for kind in ("StatefulSet", "Recreate")]
    try:
        for name in (*BY_PARAMETER, *BY_MARKER):
            namespace.delete(BINDING, name)
            namespace.delete("ValidatingAdmissionPolicy", name)
        for run in runs:
            wait_guard_missing(run.cluster)
    finally:
        lab.client.apply_yaml(GUARD.read_text())
    for run in runs:
        run.cluster.wait_ready(PATIENCE)
        run.window.assert_no_pod_touched()
        run.begin()
        run.finish_in_order()


@pytest.mark.slow
def test_controllers_under_another_user_name_stall_it_once_they_are_seen(lab, namespace, operator):
    operator.start(args=SHORT_RESYNC)
    workloads = [Enrolled.of_kind(namespace, kind, kind.lower()) for kind in ("StatefulSet", "Recreate")]
    for each in workloads:
        each.enroll().wait_ready(PATIENCE)
    lab.steer(namespace, members_as(2000, CRASH_LOOP))
    untouched = namespace.get("Pod", "statefulset-0")["metadata"]["uid"]
    try:
        lab.restart_controller_manager("--use-service-account-credentials=false")
        for each in workloads:
            each.set_user(2000)
            assert "--use-service-account-credentials" in each.wait_stalled("GuardMissing", PATIENCE)
    finally:
        lab.restart_controller_manager()
    assert untouched in workloads[0].uids()


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["crashes", "works"])
def test_a_pod_lost_while_the_guard_is_out_gets_its_turn(lab, namespace, observer, operator, trial, outcome):
    run = trial("StatefulSet", paused=True)
    lab.steer(namespace, members_as(2000, CRASH_LOOP) if outcome == "crashes" else None)
    run.begin()
    with switched_off(namespace, *BY_PARAMETER):
        wait_guard_missing(run.cluster)
        operator.freeze()
        before = namespace.get("Pod", "db-0")
        run.lose("Pod", "db-0")
        assert user_of(wait_for_successor(namespace, before)) == 2000
        operator.thaw()
        wait_guard_missing(run.cluster)
    expected = [1000, 1000] if outcome == "crashes" else [2000, 1000]
    wait_until(lambda: run.cluster.users() == expected, "db-0 to come back as it was, unless it works")
    run.cluster.wait_for("Available", timeout=PATIENCE)
    assert "db-1" not in run.window.went_down()

    run.release()
    run.cluster.patch(replacement={"paused": False})

    assert_arrived(observer, run.cluster, 2000)
    run.window.assert_never_two_down()
    assert_one_user_per_claim(observer)


@pytest.mark.slow
def test_an_api_server_restart_with_a_change_waiting(lab, namespace, observer, operator, trial):
    runs = [trial(kind, kind.lower(), paused=True) for kind in ("StatefulSet", "Recreate", "RollingUpdate")]
    bereaved = trial("StatefulSet", "bereaved", paused=True)
    lab.steer(namespace, members_as(2000, CRASH_LOOP))
    for run in (*runs, bereaved):
        run.begin()
        run.cluster.wait_for("Ready", "False", reason="Paused")
    observer.history()

    with lab.api_server_down():
        operator.wait_for_line("Resync failed", PATIENCE)
    uid = bereaved.lose("Pod", "bereaved-0")

    wait_until(
        lambda: uid not in bereaved.cluster.uids() and bereaved.cluster.users() == [1000, 1000],
        "the lost pod to be back as its old user",
        PATIENCE,
    )
    # Once it has served a new workload, the controller manager has had its chance with these.
    Enrolled.of_kind(namespace, "Recreate", "later").enroll().wait_ready(PATIENCE)
    for run in runs:
        run.window.assert_no_pod_touched()
    bereaved.release()
    for run in (*runs, bereaved):
        run.cluster.patch(replacement={"paused": False})
    for run in (*runs, bereaved):
        assert_arrived(observer, run.cluster, 2000)
    for run in runs:
        run.window.assert_guarantees()
        assert run.window.went_down() == run.members
    bereaved.window.assert_never_two_down()
    assert_one_user_per_claim(observer)


@pytest.mark.slow
def test_a_workload_that_is_not_enrolled_is_not_affected_even_with_the_crd_deleted(lab, namespace, trial):
    enrolled = trial("StatefulSet", "enrolled").cluster
    others = [Enrolled.of_kind(namespace, kind, kind.lower()) for kind in ("StatefulSet", "RollingUpdate")]

    def roll(workloads, user):
        for each in workloads:
            each.set_user(user)
        for each in workloads:
            assert set(each.wait_rolled_out(PATIENCE).users()) == {user}

    roll(others, 2000)
    crd = "CustomResourceDefinition", "statefulclusters.changeover.dev"
    # No operator serves what earlier tests have left in their namespaces.
    for each in lab.client.list("StatefulCluster"):
        if (where := each["metadata"]["namespace"]) != namespace.name:
            lab.client.patch("StatefulCluster", each["metadata"]["name"], LET_GO, namespace=where)
    try:
        namespace.delete(*crd)
        wait_until(lambda: not namespace.find(*crd), "the operator to release its workload", PATIENCE)
        roll([*others, enrolled], 3000)
    finally:
        lab.install_crds()
        lab.restart_api_server()
