"""Helpers on nodes that are lost or unknown, and writes of an earlier leader that arrive late."""

import copy
from dataclasses import replace

import pytest

from changeover.api import names
from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.objects import Kind, timestamp
from changeover.reconcile.model.pod import read_pod
from e2e.lab.observer.pods import claims_of, name_of, role_of
from tests.reconcile.copying import CopyWorld
from tests.reconcile.world import World, settled

GATE = [{"name": names.LEASE_GATE}]
FULL_TOOLS = {"tools": "changeover"}


class WithLease:
    """As the executor does, it opens the gate of what it creates, unless it has lost the Lease by then."""

    is_leading = True

    def snapshot(self):
        snapshot = super().snapshot()
        return replace(snapshot, policy=replace(snapshot.policy, has_lease=True))

    def _write(self, write):
        is_written = super()._write(write)
        if is_written and isinstance(write, Create) and self.is_leading:
            self.objects[write.key[1:]].get("spec", {}).pop("schedulingGates", None)
        return is_written

    def deliver_late(self, write):
        self.is_leading = False
        assert self._write(write)
        self.is_leading = True

    def run_node(self, name, **options):
        pod = self.pods()[name]
        is_gated = "schedulingGates" in pod["spec"] and "deletionTimestamp" not in pod["metadata"]
        return not is_gated and super().run_node(name, **options)


class Template(WithLease, World):
    pass


class Enrolled(WithLease, CopyWorld):
    pass


def rolled_out(case):
    if case == "enrolled Copy":
        world = Enrolled()
        world.inventory = FULL_TOOLS
        return world.change(2000).settle()
    world = Template(replicas=1, replacement={"strategy": case}).settle()
    world.inventory = FULL_TOOLS
    return world.edit(user=2000).settle()


def created(world, role):
    pods = (w for w in world.writes if isinstance(w, Create) and w.kind is Kind.POD)
    return [write for write in pods if role_of(write.body) == role]


def helper_of(world, role):
    world.settle(until=lambda: any(role_of(pod) == role for pod in world.pods().values()))
    return next(pod for pod in world.pods().values() if role_of(pod) == role)


@pytest.mark.parametrize(
    ("case", "role"),
    [("Reown", "reown"), ("Copy", "precopy"), ("Copy", "copy"), ("enrolled Copy", "rewrite")],
)
def test_a_helper_that_arrives_after_its_turn_never_runs(case, role):
    world = rolled_out(case)
    (late,) = created(world, role)
    assert late.body["spec"]["schedulingGates"] == GATE
    files = copy.deepcopy(world.files)
    world.lose("db-0")

    world.deliver_late(late)
    arrived = world.pods()[name_of(late.body)]
    world.settle()

    assert "status" not in arrived and list(world.pods()) == ["db-0"]
    assert all(world.files[claim][: len(files[claim])] == files[claim] for claim in files)
    assert (world.condition("Ready")["status"], world.users()) == ("True", [2000])


def test_a_helper_whose_gate_was_never_opened_is_made_again():
    world = Template(replicas=1).settle().edit(user=2000)
    helper = helper_of(world, "reown")
    helper["spec"]["schedulingGates"] = GATE
    world.touch(helper)
    assert world.settle().users() == [2000]
    assert len(created(world, "reown")) == 2 and "status" not in helper


def test_there_is_no_gate_without_a_lease_or_on_a_pod_that_names_its_node():
    named = Template(replicas=1)
    named.spec["template"]["spec"]["nodeName"] = "node"
    for world in (named, World(replicas=1)):
        (write,) = created(world.settle().edit(user=2000).settle(), "reown")
        assert "schedulingGates" not in write.body["spec"]


@pytest.mark.parametrize(("gates", "has_trouble"), [([], False), ([{"name": "example.com/queue"}], True)])
def test_a_helper_whose_gate_is_open_is_not_taken_for_unschedulable(gates, has_trouble):
    helper = helper_of(settled(replicas=1).edit(user=2000), "reown")
    helper["spec"]["schedulingGates"] = gates
    stale = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}
    helper["status"] = {"phase": "Pending", "conditions": [stale]}
    pod = read_pod(helper)
    assert bool(pod.trouble) is has_trouble and not pod.is_gated


def test_a_turn_whose_eviction_has_not_arrived_is_given_up_only_once_that_must_fail():
    world = Template().settle().edit(template={"metadata": {"annotations": {"checksum": "new"}}})
    while not world.snapshot().groups[2].turn:
        world.reconcile(writes=1)
    named_by_the_eviction = world.pods()["db-2"]["metadata"]["resourceVersion"]
    assert not world.taken_down()

    world.edit(replacement={"paused": True})
    world.reconcile(writes=1)

    assert names.TURN in world.objects[Kind.CLAIM, "data-db-2"]["metadata"]["annotations"]
    assert world.pods()["db-2"]["metadata"]["resourceVersion"] != named_by_the_eviction
    assert not any(group.turn for group in world.settle().snapshot().groups)


def test_while_a_late_eviction_cannot_be_cancelled_no_other_member_goes_down():
    hooks = {"isLeader": {"command": ["leads"]}}
    world = (
        Template(replacement={"hooks": hooks})
        .settle()
        .edit(template={"metadata": {"annotations": {"a": ""}}})
    )
    while not world.snapshot().groups[2].turn:
        world.reconcile(writes=1)
    world.hook_exit = lambda question: int(question.pod != "db-2")
    world.refused = {("patch", Kind.POD, "db-2")}

    world.settle()

    assert world.snapshot().groups[2].turn and not world.taken_down()
    world.refused = set()
    assert world.settle().taken_down() == ["db-1", "db-0", "db-2"]


@pytest.mark.parametrize("role", ["check", "bind", "precopy"])
def test_a_helper_on_a_lost_node_is_named_and_its_member_stays_up(role):
    world = settled(replicas=1, replacement={"strategy": "Copy"}).edit(user=2000)
    world.inventory = FULL_TOOLS
    helper = helper_of(world, role)
    helper["spec"]["nodeName"], helper["metadata"]["deletionTimestamp"] = "lost", timestamp(world.now)
    world.touch(helper)

    world.settle(hold=lambda pod: pod is helper)

    assert world.stalled() == "PodStuckTerminating" and not world.taken_down()
    assert f"the helper {name_of(helper)} is still" in world.condition("Stalled")["message"]
    assert "node lost" in world.condition("Stalled")["message"]
    assert world.settle().users() == [2000]


def binding_for_a_member_with_no_node():
    world = settled(replicas=1, replacement={"strategy": "Copy"})
    claim, pod = world.objects[Kind.CLAIM, "data-db-0"], world.pods()["db-0"]
    claim["metadata"]["annotations"][names.SELECTED_NODE] = "gone"
    world.set_state("db-0", "unready")
    del pod["spec"]["nodeName"]
    world.touch(claim)
    world.edit(user=2000).settle(until=lambda: created(world, "bind"), hold=lambda each: each is pod)
    return world


def test_the_copy_of_a_member_with_no_node_is_bound_where_its_old_claim_can_be_reached():
    binder = binding_for_a_member_with_no_node().pods()["db-0-bind"]
    assert not binder["spec"]["affinity"]
    assert claims_of(binder) == {"new-0": "data-db-0-copy1", "old-0": "data-db-0"}
    assert binder["spec"]["volumes"][-1]["persistentVolumeClaim"]["readOnly"]
    assert "old-0" not in {mount["name"] for mount in binder["spec"]["containers"][0]["volumeMounts"]}


def test_a_member_that_is_scheduled_first_has_its_copy_bound_beside_it():
    world = binding_for_a_member_with_no_node()
    world.set_state("db-0", "ready")
    world.settle(hold=lambda pod: role_of(pod) == "bind" and "deletionTimestamp" not in pod["metadata"])

    assert claims_of(world.pods()["db-0-bind"]) == {"new-0": "data-db-0-copy1"}
    assert not world.taken_down()
    assert world.settle().users() == [2000]
