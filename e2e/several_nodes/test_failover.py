"""The leading operator is cut off, or frozen with a write on its way, and a standby takes over."""

import threading
from contextlib import closing

import pytest

from e2e.lab.drivers.operator_process import Operator
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.exec_proxy import ExecProxy
from e2e.lab.kube.proxy import Hold
from e2e.lab.observer.pods import claims_of, name_of, role_of
from e2e.several_nodes.rollout import NEW, PATIENCE
from e2e.workloads.etcd import IMAGE

pytestmark = pytest.mark.slow
NEXT_IMAGE = "localhost/etcd:2"


class Operators:
    """A leader behind a proxy, and a standby."""

    def __init__(self, namespace, leader, standby, proxy):
        self.leader, self.standby, self.proxy = leader, standby, proxy
        self._args = ["--lease=lock", "--lease-seconds=10", f"--operator-namespace={namespace.name}"]
        leader.kubeconfig = proxy.kubeconfig
        leader.helper_image = standby.helper_image = "localhost/helper:1"
        leader.start(replace=True, args=self._args).wait_for_line("Leading")
        standby.start(replace=True, args=self._args).wait_for_line("Standing by")

    def cut_off_leader(self):
        """Returns what reconnects it."""
        back = threading.Event()
        self.proxy.on_request = self.proxy.on_reply = self.proxy.on_event = lambda *_: Hold(back)
        return back.set

    def freeze_leader_at(self, resource, name):
        """It stops with this write checked against its Lease, and not yet at the server.

        Returns what waits for that, and what then delivers the write and returns the server's answer.
        """
        held, delivered = [], threading.Event()

        def on_request(call):
            if held or not call.is_write or (call.verb, call.resource, call.name) != ("POST", resource, name):
                return None
            self.leader.freeze()
            held.append(call)
            return Hold(delivered)

        def deliver():
            delivered.set()
            return wait_until(lambda: held[0].code, "the late write to be answered")

        self.proxy.on_request = on_request
        return lambda: wait_until(lambda: held, f"the leader to write {resource} {name}", PATIENCE), deliver

    def give_the_lease_back(self):
        led = len(self.leader.lines("Leading"))
        wait_until(lambda: len(self.leader.lines("Lost the Lease")) == led, "the leader to notice its loss")
        self.standby.stop()
        wait_until(lambda: len(self.leader.lines("Leading")) > led, "the first operator to lead again")
        self.standby.start(replace=True, args=self._args)


@pytest.fixture
def operators(lab, namespace, operator):
    lab.load_image("helper")
    with closing(Operator(namespace)) as standby, closing(ExecProxy(operator.kubeconfig)) as proxy:
        yield Operators(namespace, operator, standby, proxy)


def test_a_leader_that_has_lost_its_lease_does_no_harm(lab, namespace, operators, start_rollout):
    """With no disruption budget, which would refuse the late eviction by itself."""
    for node in lab.nodes.values():
        node.tag_image(IMAGE, NEXT_IMAGE)
    rollout = start_rollout("local", strategy="Copy", budget=False)
    etcd, leader = rollout.etcd, operators.leader
    rollout.hold("etcd-1", "Starting", "Verifying")
    rollout.hold("etcd-0", "Verifying")
    rollout.hold("etcd-2", "Stopping", "Verifying")

    # It is frozen as it evicts etcd-2. That member then becomes etcd's leader, so the standby takes etcd-1.
    wait_frozen, deliver = operators.freeze_leader_at("pods/eviction", "etcd-2")
    etcd.set_user(NEW, image=NEXT_IMAGE)
    wait_frozen()
    etcd.elect("etcd-2")
    rollout.wait_for_phase("etcd-1", "Starting")
    assert deliver() == 409
    leader.thaw()
    rollout.release("etcd-1", "Starting")
    operators.give_the_lease_back()

    # It is frozen as it starts a copy. By the time that arrives, the standby has finished the same work.
    wait_frozen, deliver = operators.freeze_leader_at("pods", "etcd-0-precopy")
    rollout.release("etcd-1", "Verifying")
    wait_frozen()
    rollout.wait_for_phase("etcd-0", "Verifying")
    earlier = {pod["metadata"]["uid"] for pod in rollout.pods_seen()}
    assert deliver() == 201
    leader.thaw()
    wait_until(lambda: not namespace.find("Pod", "etcd-0-precopy"), "the late helper to be removed")
    (late,) = wait_until(
        lambda: [pod for pod in rollout.pods_seen() if pod["metadata"]["uid"] not in earlier], "its record"
    )
    assert late["spec"]["schedulingGates"] and "nodeName" not in late["spec"]
    operators.give_the_lease_back()

    # It is cut off in the last turn. The standby moves the data.
    rollout.release("etcd-0", "Verifying")
    rollout.wait_for_phase("etcd-2", "Stopping")
    reconnect = operators.cut_off_leader()
    rollout.release("etcd-2", "Stopping")
    rollout.wait_for_phase("etcd-2", "Verifying")
    mark, waits = lab.audit.mark(), len(leader.lines("Standing by"))
    reconnect()
    wait_until(lambda: len(leader.lines("Standing by")) > waits, "the former leader to stand by")
    rollout.release("etcd-2", "Verifying")

    rollout.assert_ends_well()
    assert {each.resource for each in lab.audit.writes(user=leader.user, since=mark)} <= {"leases"}
    assert rollout.window.deleted() == ["etcd-1", "etcd-0", "etcd-2"]
    assert_all_was_done_where_the_volumes_are(lab, namespace, rollout)


def assert_all_was_done_where_the_volumes_are(lab, namespace, rollout):
    pods = rollout.pods_seen()
    checked = [lab.node_of(pod) for pod in pods if role_of(pod) == "image"]
    assert checked == [rollout.homes[member] for member in ("etcd-2", "etcd-1", "etcd-0")]
    for member, home in rollout.homes.items():
        found = rollout.helper_nodes(member)
        assert {"inventory", "bind", "precopy", "copy"} <= found.keys()
        assert set().union(*found.values()) == {home}
        final = next(pod for pod in pods if (name_of(pod), role_of(pod)) == (member, "copy"))
        for claim in claims_of(final).values():
            volume = namespace.get("PersistentVolumeClaim", claim)["spec"]["volumeName"]
            (term,) = namespace.get("PersistentVolume", volume)["spec"]["nodeAffinity"]["required"][
                "nodeSelectorTerms"
            ]
            assert term["matchExpressions"][0]["values"] == [home.name]
