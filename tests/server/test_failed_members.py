"""replaceFailedAfterSeconds, with the real scheduler: only its words say that a node is gone."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.scripted_hooks import ScriptedHooks
from e2e.lab.kube.client import ApiError
from tests.cli.live import changeover

POOL = {"pool": "db"}


@pytest.fixture
def add_node(lab):
    def add(name, **spec):
        metadata = {"name": name, "labels": POOL | {"kubernetes.io/hostname": name}}
        status = {"allocatable": {"pods": "110", "cpu": "1"}}
        lab.client.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}
        )

    yield add
    for node in lab.client.list("Node", "pool=db"):
        lab.client.delete("Node", node["metadata"]["name"])


@pytest.fixture
def scheduler(lab):
    with lab.real_scheduler() as name:
        yield name


@pytest.mark.slow
def test_only_the_deletion_of_its_node_replaces_a_member(
    lab, namespace, operator, proxy, observer, scheduler, add_node
):
    # Each member fills its node, so that its own pod meets every kind of objection.
    add_node("tainted", taints=[{"key": "dedicated", "effect": "NoExecute"}])
    add_node("cordoned", unschedulable=True)
    for name in ("first", "second"):
        add_node(name)
    body, hooks = manifest(replicas=2, replacement={"replaceFailedAfterSeconds": 1}), ScriptedHooks(proxy)
    pod = body["spec"]["template"]["spec"]
    pod |= {"schedulerName": scheduler, "nodeSelector": POOL}
    pod["containers"][0]["resources"] = {"requests": {"cpu": "1"}}
    namespace.enforce_pod_security("baseline")
    operator.start(replace=True)
    cluster = Cluster.create(namespace, hooks.attach(body, join="Peer", leave="Peer")).wait_ready()
    home, window = cluster.pods()["db-1"]["spec"]["nodeName"], observer.window("db")

    def wait_for_message(words):
        namespace.wait_until(lambda: words in cluster.group(1)["waitingFor"]["message"], words)

    def verdict():
        return namespace.get("Pod", "db-locate")["status"]["conditions"][0]["message"]

    lab.client.patch("Node", home, {"spec": {"unschedulable": True}})
    namespace.delete("Pod", "db-1")
    assert "1 node(s) didn't match pod affinity rules" in namespace.wait_until(verdict, "a verdict")
    wait_for_message("delete the Node")
    assert "no_node_since" not in str(namespace.get("Pod", "db-locate")["metadata"]["annotations"])

    cluster.patch(replacement={"paused": True})
    lab.client.delete("Node", home)
    add_node("spare")
    wait_for_message("its replacement (MemberFailed) waits: spec.replacement.paused")
    assert "MemberFailed" in changeover(namespace, "status", "db").out
    assert "MemberFailed" in changeover(namespace, "plan", "db", "-oyaml").out
    assert hooks.calls() == []

    cluster.patch(replacement={"paused": False})
    cluster.wait_ready()
    assert hooks.calls() == ["leave db-1 in db-0", "join db-1 in db-0"]
    assert cluster.pods()["db-1"]["spec"]["nodeName"] == "spare"
    retired = namespace.list("PersistentVolumeClaim", "changeover.dev/retired=MemberFailed")
    assert [claim["metadata"]["name"] for claim in retired] == ["data-db-1"]
    assert [line["reason"] for line in operator.lines("Replace process group")] == ["MemberFailed"]
    assert "MemberFailed" in [event["reason"] for event in namespace.events("db")]
    assert len(namespace.list("Pod")) == 2
    window.assert_no_claim_deleted()


def test_the_api_server_refuses_it_for_an_enrolled_workload_and_below_one(namespace):
    refs = {"workloadRefs": [{"kind": "StatefulSet", "name": "db"}]}
    for spec, seconds, words in ((refs, 60, "workloadRefs"), (manifest()["spec"], 0, "greater than")):
        with pytest.raises(ApiError, match=rf"422.*spec\.replacement\.replaceFailedAfterSeconds.*{words}"):
            namespace.create(
                manifest() | {"spec": spec | {"replacement": {"replaceFailedAfterSeconds": seconds}}}
            )
