"""An enrolled workload's turn meets stale watches, a wiped status, a revert, and deletions."""

import random
from functools import partial

import pytest

from e2e.lab.drivers.enrolled import KINDS, Enrolled, markers
from e2e.lab.faults.admission import freezing_claims
from e2e.lab.faults.pods import helpers, wait_for_helper
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.proxy import Delay, Drop
from e2e.lab.nodes.behaviour import KEEP_RUNNING, NEVER_TERMINATES
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from e2e.lab.observer.pods import role_of
from tests.faults.in_place import InPlaceTrial, assert_arrived, assert_one_user_per_claim
from tests.faults.rollouts import PATIENCE, roll_out, slow_but
from tests.faults.test_interference import wait_for_resyncs, wipe_status
from tests.faults.test_watches import NO_RESYNC, SHORT_RESYNC

pytestmark = pytest.mark.enrolled


@pytest.fixture
def trial(lab, namespace, observer):
    return partial(InPlaceTrial, lab, namespace, observer)


@pytest.fixture
def trials(trial):
    return lambda: [trial(kind, kind.lower()) for kind in KINDS]


@pytest.fixture
def running(operator, proxy):
    return operator.start(replace=True, args=("--resync-seconds", "0.5"))


@pytest.mark.slow
def test_delayed_events(operator, proxy, trials):
    operator.start(replace=True, args=NO_RESYNC)
    runs, chance = trials(), random.Random(1)
    proxy.on_event = lambda watch, event: Delay(chance.choice([0, 0, 0.1, 0.6]))
    roll_out(runs)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.4, 1])
def test_dropped_events(operator, proxy, trials, share):
    operator.start(replace=True, args=SHORT_RESYNC)
    runs, chance = trials(), random.Random(1)
    proxy.on_event = lambda watch, event: Drop() if chance.random() < share else None
    roll_out(runs)


@pytest.mark.slow
def test_the_status_is_wiped_before_every_step(namespace, running, proxy, trials):
    runs = trials()

    def wipe(call):
        for name in (run.cluster.name for run in runs):
            if call.is_write and name in call.name.split("-") and not call.resource.endswith("/status"):
                wipe_status(namespace, name)

    proxy.on_request = wipe
    roll_out(runs)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "RollingUpdate"])
def test_a_wiped_status_is_rebuilt_with_one_write(namespace, running, proxy, trial, kind):
    run = trial(kind)
    wait_for_resyncs(proxy)
    before, mark = run.cluster.status(), len(proxy.calls)

    wipe_status(namespace)
    run.cluster.wait_ready(PATIENCE)
    wait_for_resyncs(proxy)

    assert run.cluster.status() | {"conditions": None} == before | {"conditions": None}
    assert [call.resource for call in proxy.writes(mark)] == ["statefulclusters/status"]


@pytest.mark.parametrize("kind", slow_but("StatefulSet", *KINDS))
def test_after_a_revert_in_mid_helper_no_controller_starts_a_pod(namespace, observer, running, trial, kind):
    """The helper is lost while the operator is away, so only the guard keeps the member down."""
    run = trial(kind)
    helper = run.begin_until_helper("reown")
    running.kill()
    wipe_status(namespace)
    run.lose("Pod", helper["metadata"]["name"])
    wait_until(lambda: not namespace.find("Pod", helper["metadata"]["name"]), "the helper to go")
    mark = run.lab.audit.mark()

    run.cluster.set_user(1000)

    def refusals():
        writes = run.lab.audit.writes(namespace=namespace.name, since=mark)
        return [each for each in writes if each.user.endswith("-controller") and each.code in (403, 422)]

    wait_until(lambda: refusals()[1], "its controller to be refused twice")
    assert not run.window.created() and len(run.cluster.pods()) == len(run.members) - 1
    run.release()
    running.start(replace=True)
    run.cluster.wait_ready(PATIENCE).wait_rolled_out(PATIENCE)
    assert set(run.cluster.users()) == {1000}
    assert run.window.went_down() == run.members[:1]
    run.window.assert_guarantees(lost=run.lost)
    assert_files_fit_their_pods(observer)


@pytest.mark.parametrize("kind", slow_but("RollingUpdate", "RollingUpdate", "existingClaim"))
def test_no_helper_and_no_second_replica_starts_beside_another_pod(
    lab, namespace, observer, running, proxy, trial, kind
):
    run = trial(kind)
    lab.flip(namespace, run.members[0], NEVER_TERMINATES)
    lab.steer(namespace, helpers("reown", KEEP_RUNNING))
    run.begin()
    wait_until(lambda: run.window.deleted(), "the pod to be stopped", PATIENCE)

    run.cluster.edit(lambda spec: spec.update(replicas=2))
    wait_for_resyncs(proxy)
    assert [role_of(pod) for pod in run.window.helpers()] == ["check"]
    lab.flip(namespace, run.members[0], None)
    wait_for_helper(namespace, "reown")
    wait_for_resyncs(proxy)
    assert not run.cluster.pods()

    run.release()
    assert_arrived(observer, run.cluster, 2000)
    assert len(run.cluster.pods()) == 2
    assert_one_user_per_claim(observer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "propagation"),
    slow_but(
        ("StatefulSet", "Foreground"),
        ("StatefulSet", "Foreground"),
        ("StatefulSet", "Background"),
        ("Recreate", "Foreground"),
        ("RollingUpdate", "Background"),
    ),
)
def test_a_cluster_deleted_in_mid_helper_finishes_the_claim_and_leaves_no_marker(
    namespace, observer, running, proxy, trial, kind, propagation
):
    run = trial(kind)
    if kind == "StatefulSet":
        # After the release, Kubernetes would take the other member to the new user without a data step.
        run.cluster.edit(lambda spec: spec.update(updateStrategy={"rollingUpdate": {"partition": 1}}))
    run.begin_until_helper("reown")

    namespace.delete("StatefulCluster", "db", propagationPolicy=propagation)

    wait_for_resyncs(proxy)
    assert "changeover.dev/release" in run.cluster.get()["metadata"]["finalizers"]
    assert not run.window.created()
    run.release()
    run.cluster.wait_released(PATIENCE)
    wait_until(lambda: 2000 in run.cluster.users(), "the member to start", PATIENCE)
    wait_until(lambda: markers(namespace) == [], "the helpers to go, with the last markers")
    assert_files_fit_their_pods(observer)
    assert_one_user_per_claim(observer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "how"),
    slow_but(
        ("RollingUpdate", "Orphan"),
        *((kind, how) for kind in ("StatefulSet", "RollingUpdate") for how in ("Orphan", "replace")),
        ("existingClaim", "Background"),
        ("Recreate", "Background"),
    ),
)
def test_a_workload_that_is_made_again_as_a_new_user(namespace, observer, running, trial, kind, how):
    """`replace` is what `helm upgrade --force-replace` does."""
    run = trial(kind)
    before = run.cluster.get_workload()
    body = {key: before[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "db"}}
    body["spec"]["template"]["spec"]["securityContext"] |= {"runAsUser": 2000, "runAsGroup": 2000}

    if how == "replace":
        namespace.send("PUT", namespace.path(body["kind"], "db"), json=body)
    else:
        if how == "Background":
            run.lost |= run.cluster.uids()
        namespace.delete(body["kind"], "db", propagationPolicy=how)
        assert "there is no" in run.cluster.wait_stalled("WorkloadMissing", PATIENCE)
        wait_until(lambda: not namespace.find(body["kind"], "db"), "the workload to go")
        namespace.create(body)

    wait_until(lambda: set(run.cluster.users()) == {2000}, "the new user", PATIENCE)
    run.finish_in_order()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "RollingUpdate"])
def test_a_workload_that_is_deleted_and_made_again_in_mid_helper(namespace, observer, running, trial, kind):
    run = trial(kind)
    run.begin_until_helper("reown")
    before = run.cluster.get_workload()
    body = {key: before[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "db"}}

    namespace.delete(body["kind"], "db")
    run.cluster.wait_stalled("WorkloadMissing", PATIENCE)
    wait_until(lambda: not run.cluster.pods(), "its pods to go")
    namespace.create(body)
    run.release()

    assert_arrived(observer, run.cluster, 2000)
    assert_files_fit_their_pods(observer)
    assert_one_user_per_claim(observer)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "Recreate"])
def test_with_the_operator_down_a_lost_pod_of_a_settled_workload_returns(observer, running, trial, kind):
    run = trial(kind)
    running.kill()

    uid = run.lose("Pod", run.members[0])

    wait_until(lambda: uid not in run.cluster.wait_rolled_out().uids(), "Kubernetes to bring it back")
    run.members = sorted(run.cluster.pods(), reverse=True)
    # A ReplicaSet does not wait for the old pod to end, which is not the operator's doing.
    run.window = observer.window("db")
    run.begin()
    running.start(replace=True)
    run.finish()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Recreate", "StatefulSet"])
def test_while_its_claim_cannot_be_labelled_no_pod_goes_down(lab, namespace, observer, running, proxy, kind):
    workload = Enrolled.of_kind(namespace, kind)
    before = workload.uids()

    with freezing_claims(namespace):
        workload.enroll().wait_stalled("RequestRefused", PATIENCE)
        workload.set_user(2000)
        assert "is frozen" in workload.wait_stalled("RequestRefused", PATIENCE)
        wait_for_resyncs(proxy)
        assert workload.uids() == before

    assert_arrived(observer, workload, 2000)
    assert_files_fit_their_pods(observer)
