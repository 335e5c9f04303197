"""replaceFailedAfterSeconds: an etcd loses a node for good, while a client writes."""

from contextlib import closing

import pytest

from e2e.workloads.spread_etcd import OutsideWriter, spread_etcd_example, start_etcd

PATIENCE = 240


@pytest.mark.slow
def test_a_member_is_replaced_once_its_node_is_deleted_and_no_sooner(lab, namespace, operator, observer):
    operator.start(replace=True)
    objects = spread_etcd_example("migrate")
    objects[-1]["spec"]["replacement"]["replaceFailedAfterSeconds"] = 1
    objects[-1]["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Delete"}
    etcd = start_etcd(namespace, "template", objects)
    etcd.elect("etcd-1")
    node, window = lab.node_of(etcd.pods()["etcd-1"]), observer.window("etcd")

    def verdict():
        return namespace.get("Pod", "etcd-locate")["status"]["conditions"][0]["message"]

    def assert_not_replaced():
        assert not operator.lines("Replace process group") and len(etcd.claims()) == 3
        assert etcd.members() == ["etcd-0", "etcd-1", "etcd-2"]

    with closing(OutsideWriter(lab, namespace)) as writer:
        node.kill()
        etcd.wait_waiting(1, "PodStuckTerminating", PATIENCE)
        assert_not_replaced()
        assert not window.created() and not window.helpers()

        # This frees the pod, but a node that is out of service may yet return with the volume.
        node.mark_out_of_service()
        assert "1 node(s) didn't match pod affinity" in namespace.wait_until(verdict, "a verdict", PATIENCE)
        writer.wait_for_a_write()
        assert_not_replaced()

        node.delete()
        # The scheduler would look again within five minutes, or when a node is added.
        namespace.delete("Pod", "etcd-locate")
        operator.wait_for_line("Turn finished", PATIENCE, reason="MemberFailed", result="Succeeded")
        etcd.wait_ready(PATIENCE)
        writes = writer.finish()

    for pod in etcd.pods():
        assert not writes.missing_from(etcd.contents(pod)), f"{pod} lacks acknowledged writes"
    assert etcd.members() == list(etcd.pods()) == ["etcd-0", "etcd-1", "etcd-2"]
    assert lab.node_of(etcd.pods()["etcd-1"]) is not node
    assert set(window.deleted()) == {"etcd-1"}
    window.assert_no_claim_deleted()
    retired = etcd.claims()["data-etcd-1"]["metadata"]
    assert retired["labels"]["changeover.dev/retired"] == "MemberFailed" and "ownerReferences" not in retired
    print(f"longest pause {writes.longest_pause:.2f} s in {len(writes)} writes")
