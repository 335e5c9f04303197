"""Migrate's corners: which ordinals are members, and what happens when one of its two ends fails."""

import pytest

from changeover.reconcile.model.objects import Kind, timestamp
from changeover.reconcile.model.questions import RunHook
from tests.reconcile.world import HOOKS, settled

DELETE = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}


def migrating(failing=None, *, hooks=HOOKS, **options):
    """On its way to user 2000, held by the hook that `failing` picks."""
    world = settled(replacement={"strategy": "Migrate", "hooks": hooks}, **options)
    world.hook_exit = lambda hook: int(bool(failing and failing(hook)))
    return world.edit(user=2000).settle() if failing else world.edit(user=2000)


def released(world):
    world.hook_exit = lambda hook: 0
    world.hooks_run.clear()
    world.now += 20
    return world


def stays_down(name):
    """Holds the pod that has the name now, until it is deleted."""
    return lambda pod: (
        pod["metadata"]["name"] == name
        and pod.get("state") == "crash"
        and "deletionTimestamp" not in pod["metadata"]
    )


def deleted_claims(world):
    return [write.key[2] for write in world.writes if write.key[:2] == ("delete", Kind.CLAIM)]


def test_ordinals_stay_retired_through_zero_and_after_their_claims_are_deleted():
    world = migrating().settle()
    assert list(world.pods()) == ["db-3", "db-4", "db-5"]
    world.delete_retired_claims()
    world.hooks_run.clear()
    assert list(world.edit(replicas=0).settle().edit(replicas=3).settle().pods()) == ["db-3", "db-4", "db-5"]
    assert world.hooks_run == []


@pytest.mark.parametrize("strategy", ["Migrate", "Copy"])
def test_retired_claims_may_be_deleted_at_any_moment(strategy):
    world = migrating(replicas=1, **DELETE).settle().edit(user=3000, replacement={"strategy": strategy})
    snapshot = world.snapshot
    world.snapshot = lambda: (world.delete_retired_claims(), snapshot())[1]
    assert list(world.settle().pods()) == ["db-2" if strategy == "Migrate" else "db-1"]
    assert world.users() == [3000] and not deleted_claims(world)


def test_a_successor_that_is_withdrawn_before_it_has_claims_pushes_out_no_newer_member():
    world = migrating(lambda hook: hook.hook == "join" and hook.occasion.startswith("db-3"), **DELETE)
    assert "db-4" in world.edit(replicas=4).settle().pods()
    world.flag = False
    assert list(released(world).edit(user=1000).settle().pods()) == ["db-0", "db-1", "db-2", "db-4"]
    assert not deleted_claims(world)


def test_an_ordinal_that_a_successor_skips_stays_retired_while_it_waits_to_join():
    world = migrating(lambda hook: "joined" in hook.occasion, replicas=1, **DELETE)
    released(world).edit(user=1000).settle()
    world.hook_exit = lambda hook: int(hook.hook == "join")
    assert world.edit(user=2000).settle().delete_retired_claims() == {"data-db-1"}
    assert list(released(world).settle().pods()) == ["db-2"] and not deleted_claims(world)


def test_a_withdrawn_ordinal_stays_retired_below_a_group_that_is_scaled_away():
    world = migrating(lambda hook: hook.hook == "join" and hook.occasion.startswith("db-3"))
    released(world.edit(replicas=4).settle()).edit(user=1000, replicas=0).settle()
    world.flag = False
    assert list(world.edit(replicas=4).settle().pods()) == ["db-0", "db-1", "db-2", "db-4"]


def test_nobody_leaves_for_a_successor_that_loses_its_claim_until_it_has_joined_again():
    world = migrating(lambda hook: hook.hook == "leave", replicas=1)
    claim = world.objects[Kind.CLAIM, "data-db-1"]
    claim["metadata"]["deletionTimestamp"] = timestamp(world.now)
    world.touch(claim)
    assert released(world).settle().stalled() == "ClaimTerminating" and world.hooks_run == []
    world.lose("db-1")
    del world.objects[Kind.CLAIM, "data-db-1"]
    world.settle()
    assert world.hooks_run == [("join", "db-1"), ("healthy", "db-1"), ("leave", "db-0")]


@pytest.mark.parametrize(("held_by", "user"), [("leave", 2000), ("healthy", 1000)])
def test_a_fix_reaches_another_member_that_the_migration_waits_for(held_by, user):
    world = migrating(lambda hook: hook.hook == held_by and "before" not in hook.occasion)
    world.set_state("db-0", "crash")
    released(world).edit(user=user, image="fixed").settle(hold=stays_down("db-0"))
    world.now += 600
    assert world.settle(hold=stays_down("db-0")).condition("Ready")["status"] == "True"
    assert world.taken_down()[0] == "db-0" and world.users() == [user] * 3


@pytest.mark.parametrize("down", ["db-3", "db-0"])
def test_leave_is_not_tried_again_while_the_successor_or_another_member_is_down(down):
    world = migrating(lambda hook: hook.hook == "leave")
    world.set_state(down, "crash")
    released(world).settle(hold=stays_down(down))
    assert world.hooks_run == [] and world.taken_down() == []
    assert list(world.settle().pods()) == ["db-3", "db-4", "db-5"]


def test_a_successor_that_fails_too_late_to_be_withdrawn_takes_a_fix():
    world = migrating(lambda hook: hook.hook == "leave")
    world.set_state("db-3", "crash")
    released(world).edit(image="fixed").settle(hold=stays_down("db-3"))
    assert world.taken_down() == ["db-3", "db-2", "db-1", "db-0"]
    assert [report.group for report in world.reports if report.msg == "Restart process group"] == ["db-3"]
    assert list(world.pods()) == ["db-3", "db-4", "db-5"]
    assert world.condition("Ready")["status"] == "True"


def test_a_withdrawal_waits_for_an_old_group_that_is_down_only_until_the_deadline():
    world = migrating(lambda hook: "joined" in hook.occasion)
    world.set_state("db-2", "crash")
    released(world).edit(user=1000, image="fixed").settle(hold=stays_down("db-2"))
    assert world.taken_down() == []
    world.now += 600
    world.settle(hold=stays_down("db-2"))
    assert world.taken_down() == ["db-3", "db-2", "db-1", "db-0"]
    assert world.condition("Ready")["status"] == "True"


def test_an_only_member_that_is_down_is_repaired_although_leave_has_no_peer():
    world = migrating(lambda hook: hook.hook == "join", replicas=1)
    world.set_state("db-0", "crash")
    released(world).edit(user=1000, image="fixed").settle(hold=stays_down("db-0"))
    world.now += 600
    assert world.settle(hold=stays_down("db-0")).condition("Ready")["status"] == "True"


def test_the_successor_is_the_peer_of_an_only_member():
    assert list(migrating(replicas=1).settle().pods()) == ["db-1"]


def test_scaling_to_zero_in_mid_migration_ends():
    world = migrating(lambda hook: "joined" in hook.occasion)
    assert not released(world).edit(replicas=0).settle().pods()


def test_a_slow_healthy_hook_does_not_outlive_the_one_before_it():
    world = migrating(hooks=HOOKS | {"healthy": {"command": ["slow"], "timeoutSeconds": 60}})
    answer = world.answer

    def slowly(question):
        assert len(world.hooks_run) < 50, "the hooks go round in circles"
        world.now += 50 if isinstance(question, RunHook) and question.hook == "healthy" else 0
        return answer(question)

    world.answer = slowly
    assert list(world.settle().pods()) == ["db-3", "db-4", "db-5"]


@pytest.mark.parametrize("deletes_retired_claims", [False, True])
def test_a_migration_that_is_withdrawn_and_begun_again_is_reported_again(deletes_retired_claims):
    world = migrating(lambda hook: hook.hook == "healthy" and hook.pod not in ("db-0", "db-1", "db-2"))
    for _ in range(2):
        # Another claim template is another goal, but no new revision.
        world.edit(storage_class="other", replacement={"paused": True}).settle()
        if deletes_retired_claims:
            world.delete_retired_claims()
        world.edit(storage_class="local", replacement={"paused": False}).settle()

    said = [report.msg for report in world.reports if report.group]
    withdrawn = ["Replace process group", "Remove process group", "Turn finished"]
    assert said == [*withdrawn, *withdrawn, "Replace process group"]
