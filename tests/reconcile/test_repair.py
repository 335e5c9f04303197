"""A repair obeys the flag like any other turn, and what blocks it costs no writes."""

import pytest

from changeover.reconcile.model.actions import Create
from changeover.reconcile.model.objects import Kind
from e2e.lab.observer.pods import claims_of, role_of
from tests.reconcile.world import HOOKS, IMAGE_USER, World, settled


def helpers_made(world):
    bodies = [w.body for w in world.writes if isinstance(w, Create) and w.kind is Kind.POD]
    return [role for body in bodies if (role := role_of(body)) and role != "image"]


def assert_at_rest(world, **options):
    world.writes.clear()
    world.now += 1000
    assert not world.settle(**options).writes


@pytest.mark.parametrize("strategy", ["Copy", "Migrate"])
@pytest.mark.parametrize(("flag", "paused"), [(False, False), (True, True)])
def test_a_restart_in_flight_does_not_let_a_claim_change_past_the_flag_or_a_pause(strategy, flag, paused):
    world = settled(flag=flag, replacement={"strategy": strategy, "hooks": HOOKS})
    world.hook_exit = lambda hook: int("after starting" in hook.occasion)
    world.edit(image="new").settle().writes.clear()
    assert not world.edit(storage_class="other", replacement={"paused": paused}).settle().writes


def test_nor_does_a_repair_under_a_strategy_that_cannot_make_the_claim_change():
    world = settled(flag=False).edit(image="crash").settle().edit(image="unready", storage_class="other")
    world.settle().edit(image="good", replacement={"strategy": "Copy"}).settle()
    assert world.stalled() == "ReplacementDisabled" and helpers_made(world) == []


def test_a_claim_change_in_flight_is_reverted_with_the_flag_off():
    world = settled(replacement={"strategy": "Copy"}).edit(storage_class="other", image="crash").settle()
    world.flag = False
    world.edit(storage_class="local", image="localhost/busybox:1").settle()
    assert claims_of(world.pods()["db-2"]) == {"data": "data-db-2-copy2"}
    assert world.condition("Ready")["status"] == "True"


def test_repairing_a_restart_with_the_flag_off_changes_no_file():
    world = settled(user=None, replacement={"strategy": "Keep"}).edit(user=IMAGE_USER).settle()
    world.flag = False
    world.writes.clear()
    world.edit(image="crash", replacement={"strategy": "Reown"}).settle().edit(image="good").settle()
    assert helpers_made(world) == [] and world.condition("Ready")["status"] == "True"


def test_new_claims_that_cannot_be_used_for_a_revert_are_tried_once():
    world = settled(replacement={"strategy": "Copy"}).edit(user=2000, image="crash").settle()
    world.failing_helpers = {"bind"}
    assert world.edit(user=1000, image="good").settle().stalled() == "HelperFailed"
    assert_at_rest(world)


@pytest.mark.parametrize("strategy", ["Reown", "Copy"])
def test_a_helper_that_fails_is_tried_once_although_the_old_revision_is_gone(strategy):
    world = settled(replacement={"strategy": strategy})
    world.objects = {key: raw for key, raw in world.objects.items() if key[0] is Kind.CLAIM}
    world.failing_helpers = {strategy.lower()}
    assert world.edit(user=2000).settle().stalled() == "HelperFailed"
    assert "nowhere to go back" in world.condition("Stalled")["message"]
    assert_at_rest(world)
    world.failing_helpers = set()
    world.cluster["metadata"]["annotations"] = {"changeover.dev/retry": "1"}
    assert world.settle().users() == [2000] * 3


def test_a_helper_that_does_not_start_is_deleted_only_for_a_repair_that_can_begin():
    def pending(pod):
        return role_of(pod) == "reown" and "deletionTimestamp" not in pod["metadata"]

    world = settled().edit(user=2000).settle(hold=pending)
    world.edit(user=3000, replacement={"paused": True}).settle(hold=pending)
    assert_at_rest(world, hold=pending)
    world.edit(replacement={"paused": False, "strategy": "Keep"}).settle(hold=pending)
    assert world.users() == [1000, 1000, 3000]


@pytest.mark.parametrize("evicted_only", [False, True])
def test_a_group_that_the_partition_sent_back_is_repaired_when_that_is_lowered(evicted_only):
    world = World().edit(image="crash").settle().edit(image="crash", user=2000)
    world.settle(until=lambda: evicted_only and bool(world.taken_down()))
    world.edit(image="good", updateStrategy={"rollingUpdate": {"partition": 3}}).settle()
    world.edit(updateStrategy={"rollingUpdate": {"partition": 0}}).settle()
    assert world.users() == [2000] * 3 and world.condition("Ready")["status"] == "True"


@pytest.mark.parametrize(("init", "user"), [(2000, 2000), (1000, 1000), (3000, 3000)])
def test_a_fix_heals_an_edit_that_forgot_the_init_container(init, user):
    def with_init(world, user):
        pod = world.spec["template"]["spec"]
        pod["initContainers"] = [
            pod["containers"][0] | {"name": "init", "securityContext": {"runAsUser": user}}
        ]
        return world

    world = with_init(World(), 1000).settle()
    assert world.edit(user=2000).settle().pods()["db-2"]["state"] == "crash"

    with_init(world, init).edit(user=user).settle()

    assert world.condition("Ready")["status"] == "True" and world.users() == [user] * 3


def test_copy_repairs_a_turn_that_keep_failed_by_reading_as_the_files_owner():
    world = settled(replicas=1, replacement={"strategy": "Keep"}).edit(user=2000).settle()
    world.edit(replacement={"strategy": "Copy"}).settle(hold=lambda pod: role_of(pod) == "copy")
    containers = world.pods()["db-0"]["spec"]["containers"]
    assert [container["securityContext"]["runAsUser"] for container in containers] == [1000, 2000]
    assert world.settle().condition("Ready")["status"] == "True"


def test_a_stuck_group_says_that_a_pause_holds_its_repair():
    world = settled()
    world.failing_helpers = {"reown"}
    world.edit(user=2000).settle()
    world.failing_helpers = set()
    world.edit(user=3000, replacement={"paused": True}).settle()
    assert "its repair waits: spec.replacement.paused is set" in world.condition("Ready")["message"]
    assert world.edit(replacement={"paused": False}).settle().users() == [3000] * 3


def test_migrate_is_asked_to_repair_a_group_after_a_scale_to_zero():
    world = settled(replicas=1, user=None, replacement={"strategy": "Migrate", "hooks": HOOKS})
    world.edit(image="better").settle(until=lambda: "deletionTimestamp" in world.pods()["db-0"]["metadata"])
    world.lose("db-0")

    world.edit(replicas=0, user=2000).settle()

    assert not world.pods() and world.files["data-db-0"] == [IMAGE_USER, IMAGE_USER]
    assert world.condition("Ready")["status"] == "True"
