"""A cluster that names several workloads, against Kubernetes' real controllers."""

import pytest

from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, markers, mounting
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import ApiError
from e2e.lab.nodes.behaviour import CRASH_LOOP
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from e2e.lab.observer.pods import name_of, role_of, user_of

pytestmark = pytest.mark.enrolled


def ref(workload, **more):
    return {"kind": workload.kind, "name": workload.workload, **more}


def enroll(namespace, *refs, name="loki"):
    namespace.create(enrollment("", name=name) | {"spec": {"workloadRefs": list(refs)}})


@pytest.fixture
def loki(namespace, flag_on):
    """Two StatefulSets of two, and a Deployment with a claim."""
    kinds = {"write": "StatefulSet", "backend": "StatefulSet", "ruler": "Recreate"}
    workloads = [Enrolled.of_kind(namespace, kind, name, "loki") for name, kind in kinds.items()]
    enroll(namespace, *map(ref, workloads))
    return [each.wait_ready() for each in workloads]


def replaced(operator):
    return [line["processGroupID"] for line in operator.lines("Replace process group")]


def test_they_roll_in_order_with_one_member_down_in_all_and_are_released(namespace, flag_on, observer, loki):
    window = observer.window("loki")
    # As Helm does, the Deployment first.
    for workload in reversed(loki):
        workload.set_user(2000)
    for workload in loki:
        assert set(workload.wait_ready().wait_rolled_out().users()) == {2000}

    assert replaced(flag_on) == ["write-1", "write-0", "backend-1", "backend-0", "ruler"]
    assert window.min_ready() == 4
    window.assert_guarantees()
    assert_files_fit_their_pods(observer)
    status = loki[0].status()
    assert (status["desiredReplicas"], status["updatedReplicas"], "updateRevision" in status) == (5, 5, False)
    assert all(each["currentRevision"] == each["updateRevision"] for each in status["workloads"])
    told = {e["message"].split(":")[0] for e in observer.events("backend") if "Replace" in e["message"]}
    assert told == {"Replace process group backend-1", "Replace process group backend-0"}
    assert len(flag_on.lines("Rollout finished")) == 1
    flag_on.assert_at_rest(loki[0])

    before = [each.uids() for each in loki]
    namespace.delete("StatefulCluster", "loki")
    loki[0].wait_released()
    assert not any(markers(namespace, each.workload) for each in loki)
    assert [each.uids() for each in loki] == before


def test_a_failure_in_one_halts_the_rest_and_a_revert_heals_all(lab, namespace, flag_on, observer, loki):
    def crashes(pod):
        return name_of(pod).startswith("backend") and not role_of(pod) and user_of(pod) == 2000

    lab.steer(namespace, lambda pod: CRASH_LOOP if crashes(pod) else None)
    loki[0].patch(replacement={"progressDeadlineSeconds": 3})
    window, ruler = observer.window("loki"), loki[2].uids()
    for workload in loki:
        workload.set_user(2000)
    wait_until(lambda: "backend-1" in loki[1].wait_stalled("ProgressDeadlineExceeded"), "backend-1 to stall")
    waiting = {group["id"]: group.get("waitingFor") for group in loki[2].status()["processGroups"]}
    assert waiting["ruler"]["message"] == "StatefulSet/backend is still being updated"

    for workload in loki:
        workload.set_user(1000)
    for workload in loki:
        assert set(workload.wait_ready().wait_rolled_out().users()) == {1000}
    assert replaced(flag_on) == ["write-1", "write-0", "backend-1", "backend-1", "write-1", "write-0"]
    assert (loki[2].uids(), window.min_ready()) == (ruler, 4)
    assert_files_fit_their_pods(observer)


@pytest.mark.slow
def test_each_has_its_own_hooks_and_a_lost_pod_of_any_returns(namespace, flag_off):
    first, second = (Enrolled.of_kind(namespace, "StatefulSet", name, "loki") for name in ("a", "b"))
    stateless = Enrolled.start(namespace, deployment("web", replicas=2), "loki")
    enroll(namespace, ref(first), ref(second, hooks={"healthy": {"command": ["false"]}}), ref(stateless))
    before = [each.wait_ready().uids() for each in (first, second, stateless)]

    for workload in (stateless, second, first):
        workload.annotate_template("new")

    def waits():
        found = {g["id"]: g["waitingFor"] for g in stateless.status()["processGroups"] if "waitingFor" in g}
        return found["b-1"]["reason"] == "HookFailed" and [
            each["message"] for each in found.values() if "message" in each
        ]

    assert "StatefulSet/b goes first" in wait_until(waits, "b's hook to fail")
    assert not first.uids() & before[0] and [second.uids(), stateless.uids()] == before[1:]
    namespace.delete("Pod", "b-0")
    wait_until(lambda: len(second.uids() - before[1]) == 1, "b-0 to come back")

    first.patch(workloadRefs=[ref(first), ref(second), ref(stateless)])
    assert not stateless.wait_ready().wait_rolled_out().uids() & before[2]


def test_a_missing_workload_holds_the_others_until_its_entry_is_corrected(namespace, flag_off):
    first, second = (Enrolled.of_kind(namespace, "existingClaim", name, "loki") for name in ("a", "b"))
    enroll(namespace, ref(first), ref(second) | {"name": "misspelt"})
    before = first.uids()
    first.annotate_template("new")
    assert "StatefulSet misspelt" in first.wait_stalled("WorkloadMissing") and first.uids() == before

    first.patch(workloadRefs=[ref(second), ref(first)])
    assert not first.wait_ready().wait_rolled_out().uids() & before
    for refs, words in ([ref(first)], "cannot drop a workload"), ([ref(first), ref(second)] * 2, "twice"):
        with pytest.raises(ApiError, match=f"spec.workloadRefs.*{words}"):
            first.patch(workloadRefs=refs)


def test_a_claim_that_two_of_them_mount_keeps_its_owner(namespace, flag_on, observer):
    namespace.create(claim())
    both = [Enrolled.start(namespace, mounting(deployment(name)), "loki") for name in ("a", "b")]
    enroll(namespace, *map(ref, both))
    window = wait_until(lambda: both[0].wait_ready() and observer.window("loki"), "the enrollment")
    for workload in both:
        workload.set_user(2000)
    assert [each.wait_ready().wait_rolled_out().users() for each in both] == [[2000], [2000]]
    assert not window.helpers() and flag_on.lines("Claim is shared")


def test_one_that_another_cluster_has_stays_that_clusters(namespace, flag_off):
    theirs = Enrolled.of_kind(namespace, "StatefulSet", "theirs").enroll().wait_ready()
    ours = Enrolled.of_kind(namespace, "existingClaim", "ours", "loki")
    enroll(namespace, ref(ours), ref(theirs))
    assert "StatefulCluster theirs" in ours.wait_stalled("AlreadyEnrolled")
    theirs.annotate_template("new")
    theirs.wait_ready().wait_rolled_out()
    ours.patch(workloadRefs=[ref(ours)])
    flag_off.assert_at_rest(ours.wait_ready())


def test_a_closed_window_holds_turns_and_a_deployments_own_rollout(namespace, flag_on):
    both = [
        Enrolled.of_kind(namespace, "existingClaim", "a", "loki"),
        Enrolled.start(namespace, deployment("b"), "loki"),
    ]
    enroll(namespace, *map(ref, both))
    both[0].patch(
        replacement={"window": {"schedule": "0 0 29 2 *", "duration": "1s", "timeZone": "Asia/Tokyo"}}
    )
    before = [each.wait_ready().uids() for each in both]
    for workload in both:
        workload.set_user(2000)
    both[1].wait_for("Ready", "False", reason="WindowClosed")
    status = both[1].status()
    assert [group["waitingFor"]["reason"] for group in status["processGroups"]] == ["WindowClosed"] * 2
    assert status["window"]["opensAt"].endswith("-02-28T15:00:00Z") and [e.uids() for e in both] == before
    assert flag_on.lines("Rollout waits", reason="WindowClosed")

    both[0].patch(replacement={"window": {"schedule": "* * * * *", "duration": "2m"}})
    assert [each.wait_ready().wait_rolled_out().users() for each in both] == [[2000], [2000]]


def test_a_statefulsets_claim_stays_its_own_although_an_earlier_workload_mounts_it(namespace, flag_on):
    database = Enrolled.of_kind(namespace, "StatefulSet", "pg", "loki")
    exporter = Enrolled.start(namespace, mounting(deployment("exporter", user=500), "data-pg-0"), "loki")
    before = database.uids()
    enroll(namespace, ref(exporter), ref(database))
    flag_on.assert_at_rest(database.wait_ready())
    assert database.uids() == before and not replaced(flag_on)
