"""Guarantee 5: what would keep a group down is found while every member is up, and clears by itself."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.faults.admission import INJECT_CONTAINER, mutating, refusing
from e2e.lab.faults.pods import ask_for_retry, helpers, wait_for_helper
from e2e.lab.faults.quotas import set_quota, wait_over_quota
from e2e.lab.nodes.behaviour import KEEP_RUNNING, PULL_FAILURE, exits
from e2e.lab.observer.file_owners import assert_files_fit_their_pods


def restricted():
    body = manifest(replicas=2)
    pod = body["spec"]["template"]["spec"]
    pod["securityContext"] |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    context = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    pod["containers"][0]["securityContext"] = context
    return body


def with_memory(spec, amount):
    spec["template"]["spec"]["containers"][0]["resources"] = {"requests": {"memory": amount}}


@pytest.mark.parametrize("way_out", ["Copy", "baseline"])
def test_guarantee_5_reown_under_restricted_stalls_with_every_pod_up(namespace, flag_on, observer, way_out):
    namespace.enforce_pod_security("restricted")
    cluster = Cluster.create(namespace, restricted()).wait_ready()
    window = observer.window("db")

    cluster.set_user(2000)

    message = cluster.wait_stalled("PreflightFailed")
    assert 'violates PodSecurity "restricted' in message
    assert "Copy" in message
    window.assert_no_pod_touched()
    if way_out == "Copy":
        cluster.patch(replacement={"strategy": "Copy"})
    else:
        namespace.enforce_pod_security("baseline")
    assert cluster.wait_ready().users() == [2000, 2000]
    window.assert_guarantees()
    assert_files_fit_their_pods(observer)


@pytest.mark.parametrize(
    "condition",
    [
        "object.spec.?securityContext.?runAsUser.orValue(0) == 2000",
        "object.spec.containers.exists(c, c.?securityContext.?runAsUser.orValue(1) == 0)",
    ],
    ids=["new-pod", "helper"],
)
@pytest.mark.validating_policy
def test_guarantee_5_an_admission_policy_is_quoted(namespace, flag_on, observer, condition):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    window = observer.window("db")

    with refusing(namespace, condition, "that user is not allowed here"):
        cluster.set_user(2000)
        assert "that user is not allowed here" in cluster.wait_stalled("PreflightFailed")
        window.assert_no_pod_touched()

    assert cluster.wait_ready().users() == [2000]


def test_guarantee_5_an_invalid_template_holds_even_a_restart(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    window = observer.window("db")

    cluster.patch(template={"spec": {"serviceAccountName": "later"}})

    assert "later" in cluster.wait_stalled("PreflightFailed")
    window.assert_no_pod_touched()
    namespace.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "later"}})
    assert cluster.wait_ready().pods()["db-0"]["spec"]["serviceAccountName"] == "later"


@pytest.mark.parametrize("strategy", ["Reown", "Copy"])
def test_guarantee_5_a_helper_image_that_will_not_pull(lab, namespace, flag_on, observer, strategy):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"strategy": strategy})).wait_ready()
    window = observer.window("db")
    lab.steer(namespace, helpers("check", PULL_FAILURE))

    cluster.set_user(2000)

    assert "--helper-image" in cluster.wait_stalled("HelperImageUnusable")
    flag_on.assert_at_rest(cluster)
    window.assert_no_pod_touched()
    lab.steer(namespace, None)
    assert cluster.wait_ready().users() == [2000]


def test_a_helper_image_that_fails_its_check_is_tried_again_on_request(lab, namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    window = observer.window("db")
    lab.steer(namespace, helpers("check", exits(1, "find: not found")))

    cluster.set_user(2000)

    assert "find: not found" in cluster.wait_stalled("HelperImageUnusable")
    window.assert_no_pod_touched()
    lab.steer(namespace, None)
    ask_for_retry(cluster)
    assert cluster.wait_ready().users() == [2000]


def test_a_full_quota_that_the_old_pod_frees_is_no_obstacle(namespace, flag_on):
    cluster = Cluster.create(namespace, manifest(replicas=2, replacement={"strategy": "Keep"})).wait_ready()
    set_quota(namespace, {"pods": "2"}, {"pods": "2"})

    cluster.set_user(2000)

    assert cluster.wait_ready().users() == [2000, 2000]


def test_a_full_quota_that_leaves_no_room_to_try_the_helper_image_stalls(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    window = observer.window("db")
    set_quota(namespace, {"pods": "1"}, {"pods": "1"})

    cluster.set_user(2000)

    wait_over_quota(cluster)
    window.assert_no_pod_touched()
    namespace.delete("ResourceQuota", "room")
    assert cluster.wait_ready().users() == [2000]


def test_guarantee_5_a_quota_that_the_new_pod_would_exceed(namespace, flag_on, observer):
    body = manifest(replicas=1)
    with_memory(body["spec"], "100Mi")
    cluster = Cluster.create(namespace, body).wait_ready()
    window = observer.window("db")
    set_quota(namespace, {"requests.memory": "150Mi"}, {"requests.memory": "100Mi"})

    cluster.edit(lambda spec: with_memory(spec, "200Mi"))

    wait_over_quota(cluster, "PreflightFailed")
    window.assert_no_pod_touched()
    namespace.patch("ResourceQuota", "room", {"spec": {"hard": {"requests.memory": "200Mi"}}})
    cluster.wait_ready()
    assert window.deleted() == ["db-0"]


def test_guarantee_5_a_quota_with_no_room_for_the_copy(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"strategy": "Copy"})).wait_ready()
    window = observer.window("db")
    set_quota(namespace, {"persistentvolumeclaims": "1"}, {"persistentvolumeclaims": "1"})

    cluster.set_user(2000)

    wait_over_quota(cluster, "PreflightFailed")
    window.assert_no_pod_touched()
    namespace.delete("ResourceQuota", "room")
    assert cluster.wait_ready().users() == [2000]


def test_guarantee_5_a_second_quota_behind_one_that_the_old_pod_frees(namespace, flag_on, observer):
    body = manifest(replicas=1)
    with_memory(body["spec"], "100Mi")
    cluster = Cluster.create(namespace, body).wait_ready()
    window = observer.window("db")
    # The server names whichever it comes to first.
    for name in "abcd":
        set_quota(namespace, {"pods": "1"}, {"pods": "1"}, name)
    set_quota(namespace, {"requests.memory": "150Mi"}, {"requests.memory": "100Mi"}, "z")

    cluster.edit(lambda spec: with_memory(spec, "200Mi"))

    wait_over_quota(cluster, "PreflightFailed")
    window.assert_no_pod_touched()
    namespace.delete("ResourceQuota", "z")
    cluster.wait_ready()
    assert window.deleted() == ["db-0"]


def test_a_limit_range_is_met_by_setting_the_helpers_resources(namespace, flag_on, observer):
    body = manifest(replicas=1)
    body["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"memory": "1Gi"}}
    rule = {"type": "Container", "min": {"memory": "256Mi"}}
    namespace.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "least"}, "spec": {"limits": [rule]}}
    )
    cluster = Cluster.create(namespace, body).wait_ready()
    window = observer.window("db")

    cluster.set_user(2000)

    assert "helperResources" in cluster.wait_stalled("PreflightFailed")
    cluster.patch(replacement={"helperResources": {"limits": {"memory": "lots"}}})
    assert "helperResources.limits.memory" in cluster.wait_stalled("InvalidSpec")
    window.assert_no_pod_touched()
    cluster.patch(replacement={"helperResources": {"limits": {"memory": "256Mi"}}})
    assert cluster.wait_ready().users() == [2000]


def test_an_evicted_helper_runs_again(lab, namespace, flag_on):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    lab.steer(namespace, helpers("reown", KEEP_RUNNING))
    cluster.set_user(2000)
    first = wait_for_helper(namespace, "reown")["metadata"]["uid"]
    stopped = exits(143, "reown was stopped before it finished")

    def rule(pod):
        if pod["metadata"]["uid"] == first:
            return stopped if "deletionTimestamp" in pod["metadata"] else KEEP_RUNNING
        return None

    lab.steer(namespace, rule)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-0"}}
    namespace.send("POST", namespace.path("Pod", "db-0/eviction"), json=eviction)

    assert cluster.wait_ready().users() == [2000]
    assert not flag_on.lines("Helper failed")


@pytest.mark.mutating_policy
def test_a_hook_may_name_only_a_container_that_exists(namespace, flag_on):
    with mutating(namespace, INJECT_CONTAINER):
        cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    cluster.patch(replacement={"hooks": {"isLeader": {"command": ["true"], "container": "mian"}}})
    assert "hooks.isLeader.container: there is no container mian" in cluster.wait_stalled("InvalidSpec")
    cluster.patch(replacement={"hooks": {"isLeader": {"container": "agent"}}})
    cluster.wait_ready()
