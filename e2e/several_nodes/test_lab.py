"""The three nodes behave as the other tests take for granted."""

from contextlib import closing

import pytest

from e2e.lab.kube.namespace import is_ready
from e2e.workloads.spread_etcd import OutsideWriter, spread_etcd_example, start_etcd


@pytest.mark.slow
def test_a_cut_off_node_keeps_its_containers_and_a_killed_one_its_volumes(lab, namespace, operator):
    operator.start()
    etcd = start_etcd(namespace, "template", spread_etcd_example("reown"))
    assert {pod["spec"]["nodeName"] for pod in etcd.pods().values()} == set(lab.nodes)
    node = lab.node_of(etcd.pods()["etcd-0"])
    volume = etcd.claims()["data-etcd-0"]["spec"]["volumeName"]
    with closing(OutsideWriter(lab, namespace)) as writer:
        node.cut_off()
        node.wait_unreachable()
        namespace.wait_until(lambda: not is_ready(etcd.pods()["etcd-0"]), "etcd-0 to be unready")
        writer.wait_for_a_write()
        assert [(each.pod, each.writable_volumes) for each in node.containers()] == [("etcd-0", {volume})]
        node.reconnect()
        node.wait_ready()
        etcd.wait_ready(120)

        node.kill()
        assert not node.containers()
        node.mark_out_of_service()
        namespace.wait_until(lambda: "nodeName" not in etcd.pods()["etcd-0"]["spec"], "a new etcd-0", 120)
        node.start()
        node.mark_in_service()
        node.wait_ready()
        etcd.wait_ready(120)

        assert lab.node_of(etcd.pods()["etcd-0"]) is node
        assert not writer.finish().missing_from(etcd.contents("etcd-0"))
