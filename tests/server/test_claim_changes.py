"""Edits to the claim templates, which a StatefulSet refuses: a larger size, a smaller one, another class."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.faults.quotas import set_quota, wait_over_quota
from e2e.lab.host.versions import HAS_EXPANSION_RECOVERY
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from e2e.lab.observer.pods import claims_of

COPY = {"strategy": "Copy"}


def set_claim(cluster, size, storage_class):
    fields = {"resources": {"requests": {"storage": size}}, "storageClassName": storage_class}
    cluster.edit(lambda spec: spec["volumeClaimTemplates"][0]["spec"].update(fields))


def in_use(cluster):
    """The size and class of each member's claim `data`."""
    claims = cluster.claims()
    specs = [claims[claims_of(pod)["data"]]["spec"] for pod in cluster.pods().values()]
    return [(spec["resources"]["requests"]["storage"], spec["storageClassName"]) for spec in specs]


def test_a_larger_size_expands_the_claims_in_place(namespace, flag_off, observer):
    cluster = Cluster.create(namespace, manifest(replicas=2, storage_class="expandable")).wait_ready()
    window = observer.window("db")

    set_claim(cluster, "2Gi", "expandable")

    assert in_use(cluster.wait_ready()) == [("2Gi", "expandable")] * 2
    window.assert_no_pod_touched()
    set_claim(cluster, "2048Mi", "expandable")
    flag_off.assert_at_rest(cluster.wait_ready())


def test_a_claim_that_was_expanded_by_hand_is_not_shrunk(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1, storage_class="expandable", replacement=COPY))
    window = observer.window(cluster.wait_ready().name)

    namespace.patch(
        "PersistentVolumeClaim", "data-db-0", {"spec": {"resources": {"requests": {"storage": "5Gi"}}}}
    )
    set_claim(cluster, "2Gi", "expandable")

    assert in_use(cluster.wait_ready()) == [("5Gi", "expandable")]
    window.assert_no_pod_touched()


def test_a_class_that_cannot_expand_needs_a_copy(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    window = observer.window("db")

    set_claim(cluster, "2Gi", "local")

    assert "Copy" in cluster.wait_stalled("ClaimChangeNeedsNewClaims")
    window.assert_no_pod_touched()
    cluster.patch(replacement=COPY)
    assert in_use(cluster.wait_ready()) == [("2Gi", "local")]


def test_the_stall_clears_when_the_class_is_made_expandable(lab, namespace, flag_on, observer):
    name = namespace.name
    body = lab.client.get("StorageClass", "local") | {"metadata": {"name": name}}
    lab.client.create(body)
    cluster = Cluster.create(namespace, manifest(replicas=1, storage_class=name)).wait_ready()
    window = observer.window("db")
    set_claim(cluster, "2Gi", name)
    cluster.wait_stalled("ClaimChangeNeedsNewClaims")
    flag_on.assert_at_rest(cluster)

    lab.client.patch("StorageClass", name, {"allowVolumeExpansion": True})

    assert in_use(cluster.wait_ready()) == [("2Gi", name)]
    window.assert_no_pod_touched()


@pytest.mark.parametrize(
    ("strategy", "size", "storage_class"), [("Reown", "500Mi", "local"), ("Keep", "1Gi", "hostpath")]
)
def test_a_smaller_size_or_another_class_stalls_until_the_strategy_is_copy(
    namespace, flag_on, observer, strategy, size, storage_class
):
    body = manifest(replicas=2, claims=("data", "log"), replacement={"strategy": strategy})
    cluster = Cluster.create(namespace, body).wait_ready()
    window = observer.window("db")

    set_claim(cluster, size, storage_class)

    assert "Copy" in cluster.wait_stalled("ClaimChangeNeedsNewClaims")
    window.assert_no_pod_touched()
    cluster.patch(replacement=COPY)
    assert in_use(cluster.wait_ready()) == [(size, storage_class)] * 2
    assert claims_of(cluster.pods()["db-0"])["log"] == "log-db-0"
    assert [line["reason"] for line in flag_on.lines("Replace process group")] == ["ClaimTemplateChanged"] * 2
    window.assert_guarantees()
    flag_on.assert_at_rest(cluster)


def test_a_new_class_and_a_new_user_take_one_copy(namespace, flag_on, observer):
    cluster = Cluster.create(
        namespace, manifest(replicas=1, replacement=COPY | {"paused": True})
    ).wait_ready()
    window = observer.window("db")
    set_claim(cluster, "1Gi", "hostpath")
    cluster.set_user(2000)

    cluster.patch(replacement={"paused": False})

    assert in_use(cluster.wait_ready()) == [("1Gi", "hostpath")]
    assert (cluster.users(), window.deleted()) == ([2000], ["db-0"])
    assert_files_fit_their_pods(observer)


def test_a_class_that_never_binds_leaves_the_member_serving(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement=COPY)).wait_ready()
    window = observer.window("db")

    set_claim(cluster, "1Gi", "absent")
    cluster.wait_waiting(0, "ClaimUnbound")
    set_claim(cluster, "1Gi", "local")

    cluster.wait_ready()
    window.assert_no_pod_touched()
    namespace.wait_until(lambda: list(cluster.claims()) == ["data-db-0"], "the unused claim to go")


def test_new_claims_need_the_flag(namespace, flag_off, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement=COPY)).wait_ready()
    window = observer.window("db")

    set_claim(cluster, "1Gi", "hostpath")

    cluster.wait_stalled("ReplacementDisabled")
    window.assert_no_pod_touched()
    assert list(cluster.claims()) == ["data-db-0"]


def test_a_quota_refusal_is_no_reason_to_copy_whatever_the_clusters_name(namespace, flag_on, observer):
    body = manifest("image-resizer", replicas=1, storage_class="expandable", replacement=COPY)
    cluster = Cluster.create(namespace, body).wait_ready()
    window = observer.window(cluster.name)
    set_quota(namespace, {"requests.storage": "4Gi"}, {"requests.storage": "1Gi"})

    set_claim(cluster, "5Gi", "expandable")

    wait_over_quota(cluster, "RequestRefused")
    window.assert_no_pod_touched()
    assert list(cluster.claims()) == ["data-image-resizer-0"]


def test_a_failed_expansion_is_shown_and_its_revert_is_no_shrink(lab, namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1, storage_class="expandable", replacement=COPY))
    window = observer.window(cluster.wait_ready().name)
    # The lab's provisioner leaves this claim alone from now on, and the test answers in its place.
    other = {"volume.kubernetes.io/storage-provisioner": "example.org/other"}
    namespace.patch("PersistentVolumeClaim", "data-db-0", {"metadata": {"annotations": other}})
    set_claim(cluster, "100Ti", "expandable")
    namespace.wait_until(lambda: in_use(cluster) == [("100Ti", "expandable")], "the request")
    error = {"type": "ControllerResizeError", "status": "True", "message": "the largest disk has 64 TiB"}
    namespace.patch("PersistentVolumeClaim", "data-db-0/status", {"status": {"conditions": [error]}})
    assert "64 TiB" in cluster.wait_waiting(0, "ClaimExpanding")["message"]
    verdict = {"allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}
    namespace.patch("PersistentVolumeClaim", "data-db-0/status", {"status": verdict})
    if HAS_EXPANSION_RECOVERY:
        assert "64 TiB" in cluster.wait_stalled("ClaimExpansionFailed")
    else:
        assert "allocatedResourceStatuses" not in cluster.claims()["data-db-0"]["status"]

    set_claim(cluster, "1Gi", "expandable")
    flag_on.assert_at_rest(cluster.wait_ready())
    set_claim(cluster, "100Gi", "expandable")

    if HAS_EXPANSION_RECOVERY:
        namespace.wait_until(lambda: in_use(cluster) == [("100Gi", "expandable")], "the corrected request")
    else:
        assert "less than previous value" in cluster.wait_stalled("RequestRefused", 20)
    window.assert_no_pod_touched()
    assert list(cluster.claims()) == ["data-db-0"]
