"""What is wrong with a cluster that names a workload, or with the operator's rights, is said clearly."""

import pytest

from changeover.runtime.permissions import RULES
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, enrollment, markers, statefulset
from e2e.lab.kube.client import ApiError
from tests.server.test_startup import grant


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"replacement": {"strategy": "Migrate"}}, r"spec\.replacement\.strategy.*Use .*Reown"),
        ({"replicas": 3}, r"spec\.replicas.*set it in the workload"),
        ({"template": manifest()["spec"]["template"]}, r"spec\.template.*set it in the workload"),
        ({"workloadRefs": [{"kind": "DaemonSet", "name": "db"}]}, r"workloadRefs\[0\]\.kind.*StatefulSet"),
        ({"workloadRefs": []}, r"spec\.workloadRefs.*at least 1"),
    ],
)
def test_the_api_server_names_the_field(namespace, spec, message):
    body = enrollment("StatefulSet")
    with pytest.raises(ApiError, match=message):
        namespace.create(body | {"spec": body["spec"] | spec}, dry_run=True)


@pytest.mark.enrolled
def test_a_missing_workload_is_named_and_taken_once_it_exists(namespace, flag_on):
    workload = Enrolled(namespace, "StatefulSet").enroll()

    assert "there is no StatefulSet db" in workload.wait_stalled("WorkloadMissing")
    flag_on.assert_at_rest(workload)

    namespace.create(statefulset(replicas=1))
    workload.wait_ready().wait_rolled_out()
    namespace.delete("StatefulSet", "db")
    workload.wait_stalled("WorkloadMissing")
    namespace.delete("StatefulCluster", "db")
    workload.wait_released()
    namespace.wait_until(lambda: markers(namespace, "db") == [], "its claim to lose the markers")


@pytest.mark.parametrize("kind", ["StatefulSet", pytest.param("Recreate", marks=pytest.mark.slow)])
@pytest.mark.enrolled
def test_a_second_cluster_for_a_workload_is_told_of_the_first_and_changes_nothing(namespace, flag_on, kind):
    first = Enrolled.of_kind(namespace, kind, name="first").enroll().wait_ready()

    second = Enrolled(namespace, first.kind, name="second").enroll()

    assert "changeover release first" in second.wait_stalled("AlreadyEnrolled")
    first.set_user(2000)
    assert set(first.wait_ready().wait_rolled_out().users()) == {2000}
    namespace.delete("StatefulCluster", "second")
    second.wait_released()
    assert {pod["metadata"]["labels"]["changeover.dev/cluster"] for pod in first.pods().values()} == {"first"}


@pytest.mark.slow
@pytest.mark.enrolled
def test_a_role_without_the_rights_for_workloads_still_runs_clusters_with_a_template(namespace, operator):
    user = namespace.add_user("operator", cluster_role="system:discovery")
    grant(namespace, user, RULES["required"])
    namespace.wait_allowed(user, "create", "pods")
    operator.kubeconfig = user.kubeconfig
    operator.start(replace=True)

    for kind in ("StatefulSet", "Recreate"):
        workload = Enrolled.of_kind(namespace, kind, kind.lower())
        namespace.create(enrollment(workload.kind, workload.workload))
        stalled = Cluster(namespace, workload.name).wait_stalled("RequestRefused")
        assert "patch deployments" in stalled and "restart the operator" in stalled
    assert markers(namespace) == []
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    cluster.set_user(2000)
    assert cluster.wait_ready().users() == [2000]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "Recreate"])
@pytest.mark.enrolled
def test_the_guard_lets_go_of_a_workload_that_was_uninstalled(namespace, flag_off, kind):
    workload = Enrolled.of_kind(namespace, kind).enroll(progressDeadlineSeconds=2).wait_ready()
    body = workload.get_workload() | {"metadata": {"name": "db"}, "status": {}}
    namespace.delete(workload.kind, "db")
    namespace.wait_until(lambda: workload.status()["workloads"][0]["releasedAt"], "the guard to let go")
    assert not workload.pods()

    namespace.create(body)
    assert "releasedAt" not in workload.wait_ready().wait_rolled_out().status()["workloads"][0]
