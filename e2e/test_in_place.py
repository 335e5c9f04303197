"""An enrolled workload of an ordinary chart, whose pods crash unless their private files are theirs."""

from contextlib import closing

import pytest

from e2e.lab.drivers.enrolled import claim
from e2e.lab.drivers.operator_process import HELPER_IMAGE
from e2e.lab.kube.namespace import is_ready
from e2e.lab.observer.pods import claims_of, only_inspects, role_of, user_of
from e2e.workloads.example import file_owners
from e2e.workloads.helm_workload import PATIENCE, WAIT, HelmWorkload, SpecHistory

pytestmark = pytest.mark.enrolled
ONE_CLAIM = {"replicas": 1, "existingClaim": "files"}
WORKLOADS = {
    "Recreate": ONE_CLAIM | {"kind": "Deployment", "strategy": "Recreate"},
    "RollingUpdate": ONE_CLAIM | {"kind": "Deployment", "strategy": "RollingUpdate"},
    "existingClaim": ONE_CLAIM,
    "StatefulSet": {"replicas": 2},
    "no-probe": {"replicas": 2, "readinessProbe": False},
}
# The kubelet leaves these volumes alone, so only Changeover can make the files usable.
STORAGE_CLASS = "hostpath"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def install(namespace, kind):
    values = WORKLOADS[kind] | {
        "image": HELPER_IMAGE,
        "storageClass": STORAGE_CLASS,
        "podSecurityContext": {"runAsUser": 1000, "runAsGroup": 1000},
    }
    if "existingClaim" in values:
        files = claim(values["existingClaim"])
        files["spec"]["storageClassName"] = STORAGE_CLASS
        namespace.create(files)
    return HelmWorkload(namespace, "journal", "walkthrough/chart", values).install()


def users_in_journal(workload, pod):
    return [
        int(line.split()[-1])
        for line in workload.namespace.exec(pod, "cat", "/data/journal/log").splitlines()
    ]


def assert_serves_as(workload, *users):
    """At this moment, every pod is ready as the last of the users, and has the line that each wrote."""
    assert workload.ready_users() == [users[-1]] * workload.get_workload()["spec"]["replicas"]
    for pod in (name for name, pod in workload.pods().items() if is_ready(pod)):
        assert users_in_journal(workload, pod) == list(users)
        assert set(file_owners(workload.namespace, pod, "/data").values()) == {f"{users[-1]}:1000"}


def assert_one_pod_at_a_time(observer):
    """A pod counts, helper or not, from its creation until it has ended or is gone."""
    on_claim = {}
    for change in (each for each in observer.history() if each.kind == "Pod"):
        has_ended = change.type == "DELETED" or change.object["status"]["phase"] in ("Succeeded", "Failed")
        if has_ended or not claims_of(change.object) or only_inspects(change.object):
            on_claim.pop(change.uid, None)
        else:
            on_claim[change.uid] = (change.name, role_of(change.object))
        assert len(on_claim) <= 1, on_claim


def replacements(operator):
    return [(line["processGroupID"], line["reason"]) for line in operator.lines("Replace process group")]


@pytest.mark.parametrize("kind", [slow("Recreate"), "RollingUpdate", "existingClaim"])
def test_helm_upgrades_and_rolls_back_one_pod_with_its_files(namespace, operator, observer, kind):
    operator.start(replace=True)
    workload = install(namespace, kind)
    with closing(SpecHistory(workload)) as history:
        before = workload.uids()
        assert workload.enroll().uids() == before

        workload.upgrade(2000, *WAIT)
        assert_serves_as(workload, 1000, 2000)
        workload.rollback(*WAIT)
        assert_serves_as(workload, 1000, 2000, 1000)

        assert history.is_helms(), history.specs()
    assert_one_pod_at_a_time(observer)
    assert [reason for _, reason in replacements(operator)] == ["FileSecurityContextChanged"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Recreate", "RollingUpdate", "existingClaim", "StatefulSet"])
def test_kubectl_rollout_works(namespace, operator, kind):
    operator.start(replace=True)
    workload = install(namespace, kind).enroll()

    workload.upgrade(2000)
    workload.rollout("status")
    assert_serves_as(workload, 1000, 2000)

    workload.rollout("undo")
    workload.rollout("status")
    assert_serves_as(workload, 1000, 2000, 1000)

    workload.rollout("restart")
    workload.rollout("status")
    assert_serves_as(workload, 1000, 2000, 1000, 1000)

    # Undoing renumbers the first revision.
    assert [line.split()[0] for line in workload.rollout("history").strip().splitlines()[2:]] == [
        "2",
        "3",
        "4",
    ]


@pytest.mark.parametrize("kind", [slow("Recreate"), slow("RollingUpdate"), slow("existingClaim")])
def test_with_the_flag_off_no_pod_moves_and_a_lost_one_is_its_old_user(namespace, operator, kind):
    operator.start()
    workload = install(namespace, kind).enroll()
    before = workload.uids()

    workload.upgrade(2000)
    workload.wait_stalled("ReplacementDisabled")

    namespace.wait_until(
        lambda: "--replace-on-security-context-change" in namespace.kubectl("describe", workload.reference),
        "the workload's Events to name the flag",
    )
    assert workload.uids() == before
    namespace.kubectl("delete", "pod", *workload.pods())
    namespace.wait_until(workload.ready_users, "the lost pod to return", PATIENCE)
    assert_serves_as(workload, 1000, 1000)

    operator.start(replace=True)
    workload.rollout("status")
    assert_serves_as(workload, 1000, 1000, 2000)


def crash(workload):
    """Change the user with nobody to prepare the files, and wait until a pod has failed on them twice."""
    workload.upgrade(2000)

    def crashing():
        for name, pod in workload.pods().items():
            if user_of(pod) == 2000 and pod["status"]["containerStatuses"][0]["restartCount"] >= 2:
                return name
        return None

    return workload.namespace.wait_until(crashing, "a crash loop", PATIENCE)


@pytest.mark.parametrize(
    "kind", ["StatefulSet", slow("no-probe"), slow("existingClaim"), slow("Recreate"), slow("RollingUpdate")]
)
def test_enrolling_rescues_a_crash_loop(namespace, operator, kind):
    workload = install(namespace, kind)
    crash(workload)
    operator.start(replace=True)

    workload.enroll().wait_ready(PATIENCE)

    workload.rollout("status")
    assert_serves_as(workload, 1000, 2000)


@pytest.mark.slow
def test_enrolling_rescues_a_statefulset_that_is_stuck_after_its_revert(namespace, operator):
    workload = install(namespace, "StatefulSet")
    stuck = crash(workload)
    workload.rollback()
    operator.start(replace=True)
    assert [user_of(pod) for pod in workload.pods().values()] == [1000, 2000]

    workload.enroll().wait_ready(PATIENCE)

    workload.rollout("status")
    assert workload.ready_users() == [1000, 1000]
    assert users_in_journal(workload, stuck) == [1000, 1000]
    assert users_in_journal(workload, "journal-0") == [1000]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "Recreate"])
def test_an_evicted_pod_of_a_settled_workload_returns_with_no_operator(namespace, operator, kind):
    operator.start(replace=True)
    workload = install(namespace, kind).enroll()
    workload.upgrade(2000, *WAIT)
    workload.wait_ready()
    operator.stop()
    before = workload.uids()

    for pod in workload.pods():
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        namespace.send("POST", namespace.path("Pod", f"{pod}/eviction"), json=eviction)

    namespace.wait_until(
        lambda: not workload.uids() & before and len(workload.ready_users()) == len(before),
        "new pods",
        PATIENCE,
    )
    assert_serves_as(workload, 1000, 2000, 2000)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "Recreate"])
def test_after_helm_uninstall_nothing_holds_the_next_install(namespace, operator, kind):
    operator.start(replace=True)
    workload = install(namespace, kind).enroll(progressDeadlineSeconds=2)

    workload.uninstall()
    namespace.wait_until(lambda: not workload.pods(), "the pods to go")
    namespace.wait_until(lambda: workload.status()["workloads"][0]["releasedAt"], "the guard to let go")
    operator.stop()

    assert_serves_as(workload.install(), 1000, 1000)
