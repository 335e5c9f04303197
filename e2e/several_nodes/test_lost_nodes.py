"""Nodes lose their power or their network in the middle of a rollout."""

import pytest

from e2e.lab.observer.pods import role_of
from e2e.several_nodes.rollout import NEW, PATIENCE


@pytest.mark.parametrize(
    "form",
    ["template", pytest.param("enrolled", marks=[pytest.mark.slow, pytest.mark.enrolled])],
    indirect=True,
)
def test_a_node_that_restarts_under_a_helper_gets_another(operator, start_rollout):
    operator.start(replace=True)
    rollout = start_rollout("local")
    node = rollout.homes["etcd-2"]
    rollout.add_ballast("etcd-2")
    rollout.etcd.set_user(NEW)

    rollout.freeze_reown("etcd-2")
    node.kill()
    node.start()

    rollout.assert_ends_well()
    assert [pod["metadata"]["name"] for pod in rollout.window.helpers() if role_of(pod) == "reown"] == [
        *("etcd-2", "etcd-2", "etcd-1", "etcd-0")
    ]
    for member, home in rollout.homes.items():
        assert rollout.helper_nodes(member) == {role: {home} for role in ("inventory", "try-chown", "reown")}


@pytest.mark.slow
def test_nothing_takes_a_shared_volume_from_a_node_that_may_still_write(
    lab, namespace, operator, start_rollout
):
    operator.start(replace=True)
    rollout = start_rollout("shared")
    etcd, killed, cut_off = rollout.etcd, rollout.homes["etcd-2"], rollout.homes["etcd-1"]
    rollout.add_ballast("etcd-2")
    rollout.hold("etcd-2", "Verifying")
    etcd.set_user(NEW)

    # A node dies under a helper. Only when it is declared gone does the work go on, on another.
    rollout.freeze_reown("etcd-2")
    helper = namespace.get("Pod", "etcd-2")["metadata"]["uid"]
    killed.kill()
    etcd.wait_waiting(2, "PodTerminating", PATIENCE)
    assert namespace.get("Pod", "etcd-2")["metadata"]["uid"] == helper
    killed.mark_out_of_service()
    namespace.wait_until(
        lambda: rollout.helper_nodes("etcd-2")["reown"] - {killed}, "a helper on another node", PATIENCE
    )
    # The new pod may share a node with etcd-1, which is about to be cut off. So it is moved back.
    rollout.wait_for_phase("etcd-2", "Verifying")
    killed.start()
    killed.mark_in_service()
    killed.wait_ready()
    namespace.delete("Pod", "etcd-2")
    namespace.wait_until(lambda: lab.node_of(namespace.wait_ready("etcd-2")[0]) is killed, "its return")

    # The next member is cut off. Its pod is Ready for a while yet, and then Terminating, but it still runs.
    cut_off.cut_off()
    rollout.release("etcd-2", "Verifying")
    etcd.wait_waiting(1, "PodTerminating", PATIENCE)
    rollout.writer.wait_for_a_write()
    assert [(each.pod, each.name) for each in cut_off.containers()] == [("etcd-1", "etcd")]
    assert "reown" not in rollout.helper_nodes("etcd-1") and "etcd-0" not in rollout.window.deleted()
    cut_off.reconnect()

    rollout.assert_ends_well()
    for member, home in rollout.homes.items():
        found = rollout.helper_nodes(member)
        assert found["inventory"] == found["try-chown"] == {home}
