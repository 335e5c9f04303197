"""Kubernetes 1.29 has no admission policies, so the template form works there and enrolling does not."""

from contextlib import closing

import pytest

from e2e.lab.clusters.simulated import simulated_lab
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, enrollment, statefulset
from e2e.lab.drivers.helm import Release
from e2e.lab.drivers.operator_process import Operator
from tests.cli.live import changeover, markers

pytestmark = pytest.mark.before_policies
NEEDS = "needs Kubernetes 1.30"


def test_the_chart_installs_with_its_defaults_and_says_what_is_missing():
    with simulated_lab(crds=False) as lab, lab.namespace() as home, closing(Operator(home)) as operator:
        release = Release(lab.kubeconfig, home.name)

        notes = release.install({})

        assert "came with Kubernetes 1.30, so no workload can be enrolled" in notes
        assert "does not manage" not in notes
        operator.start()  # the chart's own pods are simulated
        assert Cluster.create(home, manifest(replicas=1)).wait_ready().users() == [1000]
        release.upgrade("logLevel=debug")
        release.uninstall()
        assert home.get("StatefulCluster", "db") and not home.list("Deployment")


def test_enroll_names_the_version_whether_or_not_its_user_may_read_policies(namespace, operator):
    operator.start(replace=True)
    workload = Enrolled.start(namespace, statefulset(replicas=1))
    before = workload.uids()

    assert NEEDS in changeover(namespace, "enroll", "sts/db", "--yes", code=2).err
    tenant = namespace.add_user("tenant")
    error = changeover(namespace, "enroll", "sts/db", "--yes", "--timeout=10", user=tenant, code=2).err

    assert NEEDS in error and "is not enrolled" in error
    assert not namespace.list("StatefulCluster") and markers(namespace) == []
    assert workload.uids() == before


@pytest.mark.parametrize("kind", ["StatefulSet", "Recreate"])
def test_an_enrolled_resource_stalls_names_the_version_and_can_be_deleted(namespace, operator, kind):
    operator.start(replace=True)
    workload = Enrolled.of_kind(namespace, kind)
    before = workload.uids()

    namespace.create(enrollment(workload.kind))

    assert NEEDS in workload.wait_stalled("GuardMissing")
    namespace.delete("StatefulCluster", "db")
    workload.wait_released()
    assert markers(namespace) == [] and workload.uids() == before
