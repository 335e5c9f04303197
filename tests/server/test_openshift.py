"""OpenShift's security context constraints, imitated by admission policies."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.faults.admission import FILL_IN_USER, mutating, refusing
from e2e.lab.observer.pods import role_of

ANYUID = (
    "object.spec.?securityContext.?seccompProfile.hasValue() || "
    "object.spec.containers.exists(c, size(c.?securityContext.?capabilities.?add.orValue([])) > 0)"
)
OUT_OF_RANGE = (
    "object.spec.containers.exists(c, !(c.?securityContext.?runAsUser.orValue(5000) in [5000, 5001]))"
)
FILL_IN_FS_GROUP = (
    "securityContext: Object.spec.securityContext{"
    "fsGroup: object.spec.?securityContext.?fsGroup.orValue(5000)}"
)


def set_context(cluster, **context):
    cluster.patch(template={"spec": {"securityContext": context}})


@pytest.mark.parametrize("strategy", ["Reown", "Copy"])
@pytest.mark.validating_policy
def test_under_anyuid_helpers_do_without_what_it_refuses(namespace, flag_on, observer, strategy):
    body = manifest(replicas=1, user=None, replacement={"strategy": strategy})
    with refusing(namespace, ANYUID, "anyuid refuses that"):
        cluster = Cluster.create(namespace, body).wait_ready()
        window = observer.window("db")
        cluster.set_user(2000)
        assert cluster.wait_ready().users() == [2000]

    helper = next(pod for pod in window.helpers() if role_of(pod) == strategy.lower())
    dropped = helper["spec"]["containers"][0]["securityContext"]["capabilities"]["drop"]
    assert "SETUID" in dropped and not {"ALL", "DAC_OVERRIDE"} & set(dropped)


@pytest.mark.mutating_policy
def test_under_restricted_v2_reown_stalls_and_copy_stays_in_the_range(namespace, flag_on, observer):
    with mutating(namespace, FILL_IN_FS_GROUP), refusing(namespace, OUT_OF_RANGE, "not in the range"):
        body = manifest(replicas=1, user=None)
        body["spec"]["template"]["spec"]["securityContext"] = {"runAsUser": 5000}
        cluster = Cluster.create(namespace, body).wait_ready()
        window = observer.window("db")
        set_context(cluster, runAsUser=5001)
        assert "not in the range" in cluster.wait_stalled("PreflightFailed")
        window.assert_no_pod_touched()

        cluster.patch(replacement={"strategy": "Copy"})
        assert cluster.wait_ready().users() == [5001]


@pytest.mark.mutating_policy
def test_the_image_is_tried_as_the_user_that_admission_fills_in(namespace, flag_on, observer):
    with mutating(namespace, FILL_IN_USER), refusing(namespace, OUT_OF_RANGE, "not in the range"):
        body = manifest(replicas=1, user=None, replacement={"strategy": "Copy"})
        cluster = Cluster.create(namespace, body).wait_ready()
        set_context(cluster, fsGroup=5001)
        assert cluster.wait_ready().pods()["db-0"]["spec"]["securityContext"]["fsGroup"] == 5001


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["Reown", "Copy"])
@pytest.mark.mutating_policy
def test_an_fs_group_that_admission_adds_to_a_helper_stalls(namespace, flag_on, observer, strategy):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"strategy": strategy})).wait_ready()
    window = observer.window("db")

    with mutating(namespace, FILL_IN_FS_GROUP):
        cluster.set_user(2000)
        assert "fsGroup 5000" in cluster.wait_stalled("PreflightFailed")
        window.assert_no_pod_touched()

    assert cluster.wait_ready().users() == [2000]
