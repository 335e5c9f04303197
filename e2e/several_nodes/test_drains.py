"""Nodes are cordoned and drained in the middle of a rollout."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.lab.observer.pods import role_of
from e2e.several_nodes.rollout import NEW, PATIENCE

pytestmark = pytest.mark.slow


@pytest.fixture
def background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def test_a_drain_in_each_phase_of_a_turn(lab, namespace, operator, start_rollout, background):
    operator.start(replace=True)
    rollout = start_rollout("local")
    etcd, own, other = rollout.etcd, rollout.homes["etcd-2"], rollout.homes["etcd-0"]
    for member in ("etcd-2", "etcd-1"):
        rollout.add_ballast(member)
        rollout.hold(member, "Stopping", "Starting", "Verifying")
    etcd.set_user(NEW)

    def comes_back_only_after_the_drain(drain, role):
        """Its volume is on that node, so whatever takes the member's name waits for the node."""
        drain.result(PATIENCE)
        assert role_of(rollout.wait_unschedulable("etcd-2")) == role
        assert not own.containers()
        rollout.writer.wait_for_a_write()
        own.uncordon()

    # The first turn's own node is drained four times.
    rollout.wait_for_phase("etcd-2", "Stopping")
    drain = background(own.drain)
    namespace.wait_until(lambda: namespace.get("Node", own.name)["spec"]["unschedulable"], "the cordon")
    rollout.release("etcd-2", "Stopping")
    comes_back_only_after_the_drain(drain, "reown")

    helper = rollout.freeze_reown("etcd-2")
    drain = background(own.drain)
    namespace.wait_until(lambda: namespace.get("Pod", "etcd-2")["metadata"]["deletionTimestamp"], "eviction")
    helper.send_signal(signal.SIGCONT)
    comes_back_only_after_the_drain(drain, "reown")

    for phase in ("Starting", "Verifying"):
        rollout.wait_for_container("etcd-2", "etcd")
        rollout.wait_for_phase("etcd-2", phase)
        comes_back_only_after_the_drain(background(own.drain), None)
        rollout.release("etcd-2", phase)

    # Another node's drain lasts through the second turn. The budget holds it until the new pod is Ready.
    def is_held_back():
        mark = lab.audit.mark()
        namespace.wait_until(
            lambda: [
                each
                for each in lab.audit.writes(user="admin", since=mark)
                if (each.resource, each.name, each.code) == ("pods/eviction", "etcd-0", 429)
            ],
            "the drain to be refused",
        )

    rollout.wait_for_phase("etcd-1", "Stopping")
    drain = background(other.drain)
    is_held_back()
    rollout.release("etcd-1", "Stopping")
    helper = rollout.freeze_reown("etcd-1")
    is_held_back()
    helper.send_signal(signal.SIGCONT)
    rollout.wait_for_phase("etcd-1", "Starting")
    is_held_back()
    rollout.release("etcd-1", "Starting")
    drain.result(PATIENCE)
    rollout.wait_for_phase("etcd-1", "Verifying")
    rollout.wait_unschedulable("etcd-0")
    rollout.release("etcd-1", "Verifying")
    other.uncordon()

    rollout.assert_ends_well()
    for member, home in rollout.homes.items():
        assert rollout.helper_nodes(member) == {role: {home} for role in ("inventory", "try-chown", "reown")}


def test_a_copy_of_a_shared_volume_waits_on_a_cordoned_node_and_follows_the_drain(
    lab, operator, start_rollout
):
    lab.load_image("helper")
    operator.helper_image = "localhost/helper:1"
    operator.start(replace=True)
    rollout = start_rollout("shared", strategy="Copy")
    cordoned = rollout.homes["etcd-2"]
    cordoned.cordon()
    rollout.etcd.set_user(NEW)

    rollout.wait_unschedulable("etcd-2-bind")
    assert "unschedulable" in rollout.etcd.wait_waiting(2, "ClaimUnbound", PATIENCE)["message"]
    assert not rollout.window.deleted() and not rollout.helper_nodes("etcd-2")
    cordoned.drain()

    rollout.assert_ends_well()
    assert not cordoned.containers()
    moved = rollout.helper_nodes("etcd-2")
    assert {"bind", "copy"} <= moved.keys() and cordoned not in set().union(*moved.values())
    for member in ("etcd-1", "etcd-0"):
        found = rollout.helper_nodes(member)
        assert found["inventory"] == found["bind"] == found["precopy"] == {rollout.homes[member]}
