"""The operator lists for itself, at start and after a gap in a watch, and Kopf only watches."""

import threading

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.proxy import Drop, Hold, Refuse
from tests.faults.rollouts import PATIENCE

NO_RESYNC = ("--resync-seconds", "3600")


def is_own_list(call):
    """Kopf's asks for no object, and the check at start for one."""
    return call.verb == "GET" and call.query.get("limit") == "250"


def lose(namespace, name):
    namespace.delete("Pod", name)
    wait_until(lambda: not namespace.find("Pod", name), f"{name} to go", PATIENCE)


def test_a_start_whose_lists_fail_catches_up_without_waiting_for_the_resync(namespace, operator, proxy):
    cluster = Cluster.create(namespace, manifest(replicas=1))
    proxy.on_request = lambda call: Refuse(500) if is_own_list(call) else None

    operator.start(args=NO_RESYNC)
    assert operator.lines("Resync failed")
    proxy.on_request = lambda call: None

    cluster.wait_ready(PATIENCE)


@pytest.mark.parametrize("code", [500, 403])
def test_an_edit_in_a_gap_is_acted_on_although_the_first_resync_fails(namespace, operator, proxy, code):
    operator.start(args=NO_RESYNC)
    cluster, missed = Cluster.create(namespace, manifest(replicas=1)), []
    cluster.wait_ready(PATIENCE)
    proxy.on_event = lambda watch, event: missed.append(event["object"].get("spec", {})) or Drop()
    cluster.patch(replicas=2)
    wait_until(lambda: any(spec.get("replicas") == 2 for spec in missed), "the edit to be missed")
    proxy.on_request = lambda call: Refuse(code) if is_own_list(call) else None

    proxy.expire_watches()
    proxy.on_event = lambda watch, event: None
    operator.wait_for_line("Resync failed", PATIENCE)
    proxy.on_request = lambda call: None

    namespace.wait_ready("db-1", timeout=PATIENCE)


@pytest.mark.slow
def test_in_a_large_installation_a_lost_pod_is_back_before_everything_is_listed(namespace, operator, proxy):
    operator.start(args=NO_RESYNC)
    for name, replicas in (("big", 500), ("db", 2)):
        body = manifest(name, replicas=replicas, claims=())
        body["spec"]["template"]["spec"]["nodeName"] = "node0"
        Cluster.create(namespace, body).wait_ready(PATIENCE)
    operator.stop()
    lose(namespace, "db-1")
    gate = threading.Event()
    proxy.on_request = lambda call: (
        Hold(gate) if is_own_list(call) and call.resource == "statefulclusters" else None
    )

    operator.start(args=NO_RESYNC, wait=False)

    namespace.wait_ready("db-1", timeout=PATIENCE)
    assert len(operator.lines("Operator started")) == 1
    gate.set()
    wait_until(lambda: operator.lines("Operator started")[1], "everything to be listed", PATIENCE)
