"""replaceFailedAfterSeconds: which members count as failed, and the turn that replaces one."""

import dataclasses
from itertools import count

import pytest

from changeover.api import names
from changeover.api.validation import read_in_place_spec, read_spec
from changeover.plan.forecast import forecast
from changeover.reconcile.model.objects import Kind
from changeover.reconcile.model.questions import Answer, DryRun
from changeover.reconcile.model.snapshot import QueuePlace
from e2e.lab.drivers.cluster import manifest
from e2e.lab.observer.pods import claims_of
from tests.reconcile.lost_nodes import (
    AFTER,
    DELETED,
    EXISTS,
    OFF,
    ON,
    VOLUME,
    Nodes,
    failed,
    held_by,
    released,
    running,
)
from tests.reconcile.world import HOOKS


def assert_untouched(world):
    assert not world.retired() and not world.membership_hooks() and not world.taken_down()
    world.later().writes.clear()
    assert world.later().writes == []


def assert_replaced(world, claims=("data",)):
    assert world.retired() == {f"{claim}-db-1": "MemberFailed" for claim in claims}
    assert world.is_whole() and list(world.pods()) == ["db-0", "db-1", "db-2"]
    assert not [write for write in world.writes if write.key[:2] == ("delete", Kind.CLAIM)]


def test_it_leaves_then_joins_on_empty_claims_and_is_checked_last():
    world = failed()
    world.hook_exit = lambda hook: int(hook.hook == "healthy" and "data-db-1" not in world.retired())
    assert "it is replaced (MemberFailed) at" in world.group("db-1")["waitingFor"]["message"]
    assert not world.later(AFTER - 200).hooks_run
    assert_replaced(world.later(200))
    assert world.hooks_run == [("leave", "db-1"), ("join", "db-1"), ("healthy", "db-1")]
    assert claims_of(world.pods()["db-1"]) == {"data": "data-db-1-copy1"}
    assert [(r.msg, r.reason, r.fields.get("result")) for r in world.reports] == [
        ("Replace process group", "MemberFailed", None),
        ("Turn finished", "MemberFailed", "Succeeded"),
    ]


@pytest.mark.parametrize(
    "verdict",
    [
        EXISTS,
        f"0/3 nodes are available: 2 {VOLUME}, 1 Too many pods.",
        f"0/22 nodes are available: 2 {VOLUME}, 20 node(s) didn't match Pod's node affinity/selector.",
        "0/3 nodes are available: 3 Insufficient cpu.",
        "no nodes available to schedule pods",
        "0/5 nodes are available: 1 node(s) didn't match pod affinity rules. preemption: 0/5",
    ],
)
def test_a_member_keeps_its_data_unless_every_node_is_refused_for_the_volume(verdict):
    world = running().strand("db-1", verdict).settle().later()
    assert "delete the Node" in world.group("db-1")["waitingFor"]["message"]
    assert_untouched(world)
    assert world.node_is(None).settle().is_whole()


@pytest.mark.parametrize(
    "verdict",
    [
        "0/12 nodes are available: 12 node(s) had volume node affinity conflict.",
        'nodeinfo not found for node name "first"',
        "0/5 nodes are available: preemption: 0/5 nodes are available: 5 Preemption is not helpful",
    ],
)
def test_the_words_of_older_schedulers(verdict):
    assert_replaced(running().strand("db-1", verdict).settle().later())


@pytest.mark.parametrize("state", ["crash", "unready", "terminating"])
def test_a_member_that_has_a_node_is_not_even_located(state):
    world = running()
    world.set_state("db-1", state)
    if state == "terminating":
        world.pods()["db-1"]["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
    world.later(hold=lambda pod: True).later(hold=lambda pod: True)
    assert world.writes == [] and world.stalled()


def test_unset_is_never_and_setting_it_restarts_nothing():
    world = failed(OFF).later()
    assert [write.key[2] for write in world.writes] == ["db-1"]
    assert_untouched(world)
    world.node_is(None).settle().writes.clear()
    assert world.edit(replacement=ON).settle().writes == []


def test_claims_that_no_node_has_ever_reached_are_not_replaced():
    world = Nodes(replacement=ON)
    world.stranded["data-db-2"] = DELETED
    world.settle().hooks_run.clear()
    assert_untouched(world.later())


def test_the_locator_fits_any_node_and_mounts_nothing():
    world = running()
    spec = world.spec["template"]["spec"]
    spec |= {"nodeSelector": {"disk": "fast"}, "priorityClassName": "high"}
    spec["containers"][0]["resources"] = {"limits": {"cpu": "4", "memory": "1Gi"}}
    locator = world.edit().settle().strand("db-1").settle().pods()["db-locate"]["spec"]
    assert not {"nodeSelector", "priorityClassName"} & locator.keys()
    (container,) = locator["containers"]
    assert container["resources"]["requests"] == {"cpu": "0", "memory": "0"}
    assert "data" not in [mount["name"] for mount in container["volumeMounts"]]


@pytest.mark.parametrize(("refused", "cpu"), [("'cpu': '0'", "50m"), ("seccompProfile", "0")])
def test_the_locator_takes_a_form_that_is_admitted(refused, cpu):
    world = running({"helperResources": {"requests": {"cpu": "50m"}}})
    answer = world.answer
    world.answer = lambda q: (
        Answer(False, world.now) if isinstance(q, DryRun) and refused in str(q.body) else answer(q)
    )
    spec = world.strand("db-1").settle().pods()["db-locate"]["spec"]
    assert refused not in str(spec) and spec["containers"][0]["resources"]["requests"]["cpu"] == cpu


def test_the_time_counts_from_the_deletion_of_the_node_and_starts_again_if_it_returns():
    world = running().strand("db-1", EXISTS).settle().later()
    world.node_is(DELETED).settle().later(AFTER - 200).node_is(EXISTS).settle()
    assert not world.node_is(DELETED).settle().later(AFTER - 200).hooks_run
    del world.cluster["status"]
    assert_replaced(world.later(200))


def test_a_node_that_takes_the_pod_at_the_last_moment_keeps_the_member():
    world = failed()
    world.now += AFTER
    world.before_write = lambda write: world.node_is(None).run_node("db-1")
    assert world.settle().is_whole()
    assert_untouched(world)


def test_a_node_that_returns_after_the_decision_changes_nothing():
    world = held_by("leave").node_is(None).settle()
    assert "db-1" not in world.pods() and world.group("db-1")["reason"] == "MemberFailed"
    assert_replaced(released(world))


def test_the_flag_and_a_pause_hold_it_but_finish_what_has_begun():
    world = failed({"paused": True}).later()
    assert "paused" in world.group("db-1")["waitingFor"]["message"]
    assert_untouched(world)
    world.flag = False
    assert world.edit(replacement={"paused": False}).settle().stalled() == "ReplacementDisabled"
    assert_untouched(world)
    world.flag, world.hook_exit = True, lambda hook: int(hook.hook == "leave")
    world.settle().flag = False
    assert_replaced(released(world.edit(replacement={"paused": True})))


def test_no_window_queue_partition_or_on_delete_holds_a_member_that_is_down():
    window = {"schedule": "0 0 1 6 *", "duration": "1h"}
    assert_replaced(failed({"window": window}, updateStrategy={"type": "OnDelete"}).later())
    world = failed(updateStrategy={"rollingUpdate": {"partition": 3}}).edit(user=2000).later()
    assert world.retired() and world.users() == [1000] * 3
    world = failed()
    snapshot = world.snapshot
    world.snapshot = lambda: dataclasses.replace(snapshot(), queue=QueuePlace(1))
    world.hook_exit = lambda hook: int(hook.hook == "join")
    assert world.later().cluster["status"]["queue"]["admitted"]


def test_an_only_member_and_two_failed_members_are_left_to_a_person():
    world = running(replicas=1).strand("db-0").settle().later()
    assert "no other member has the data" in world.condition("Stalled")["message"]
    assert_untouched(world)
    world = failed(replicas=5).strand("db-3").later()
    assert "db-3 is not available" in world.group("db-1")["waitingFor"]["message"]
    assert_untouched(world)


def test_a_second_member_waits_until_the_first_is_healthy():
    world = held_by("healthy", replicas=5).strand("db-3").settle().later()
    assert list(world.retired()) == ["data-db-1"]
    assert list(released(world).retired()) == ["data-db-1", "data-db-3"]


@pytest.mark.parametrize("hook", ["leave", "join"])
def test_no_hook_is_tried_while_another_member_is_down_and_that_one_can_be_repaired(hook):
    world = held_by(hook)
    world.set_state("db-0", "crash")
    world.hook_exit = lambda hook: 0
    world.hooks_run.clear()

    def stays_down(pod):
        return pod.get("state") == "crash" and "deletionTimestamp" not in pod["metadata"]

    assert not world.later(hold=stays_down).hooks_run
    assert_replaced(world.edit(image="fixed").later(hold=stays_down))


def test_unsetting_the_field_takes_the_decision_back_until_it_has_left():
    world = released(held_by("leave").node_is(None).edit(replacement=OFF))
    assert world.is_whole() and not world.retired() and world.hooks_run == [("join", "db-1")]
    assert_replaced(released(held_by("join").edit(replacement=OFF)))
    assert "db-locate" not in failed().edit(replacement=OFF).settle().pods()


@pytest.mark.parametrize("replicas", [0, 1])
def test_scaling_it_away_ends_its_turn(replicas):
    world = released(held_by("join").edit(replicas=replicas))
    assert world.is_whole() and ("join", "db-1") not in world.hooks_run
    assert (("leave", "db-1") in world.hooks_run) == bool(replicas)


def test_an_invalid_spec_does_not_count_as_a_hook_that_passed():
    world = released(held_by("leave").edit(replacement={"hooks": {"leave": None}}))
    assert world.stalled() == "InvalidSpec" and not world.retired() and not world.hooks_run


@pytest.mark.parametrize("strategy", ["Reown", "Copy", "Keep"])
@pytest.mark.parametrize("victim", ["db-1", "db-2"])
def test_a_node_that_is_lost_at_any_point_of_a_rollout(strategy, victim):
    change = {"image": "new"} if strategy == "Keep" else {"user": 2000}
    for passes in count(1):
        world, seen = running({"strategy": strategy}).edit(**change), count(1)
        world.settle(until=lambda seen=seen, passes=passes: next(seen) >= passes)
        if world.group("db-2")["state"] == "UpToDate":
            break
        own = {name for kind, name in world.objects if kind is Kind.CLAIM and victim in name}
        for name in [name for name, pod in world.pods().items() if own & {*claims_of(pod).values()}]:
            world.lose(name)
        # An unfinished copy is discarded, and its name used again.
        in_use = {claim.name for group in world.snapshot().groups for claim in group.claims.values()}
        world.stranded = dict.fromkeys(own & in_use, DELETED)
        world.hook_exit = lambda hook, world=world: int(
            hook.hook == "healthy" and ("leave", victim) not in world.hooks_run
        )
        assert world.settle().later().later().is_whole(), passes
        assert world.membership_hooks() == [("leave", victim), ("join", victim)]
        assert f"data-{victim}" in world.retired()
    assert passes > 2


def test_a_migration_of_another_member_goes_on_once_the_failed_one_is_back():
    world = running({"strategy": "Migrate"})
    world.hook_exit = lambda hook: int("joined" in hook.occasion)
    world.edit(user=2000).settle().strand("db-1").settle()
    assert released(world).later().is_whole() and world.users() == [2000] * 3
    assert world.retired()["data-db-1"] == "MemberFailed"


@pytest.mark.parametrize("refused", ["join", "healthy"])
def test_its_own_migration_is_withdrawn_if_that_waits_for_the_dead_member(refused):
    world = failed({"strategy": "Migrate"}, replicas=2)
    world.hook_exit = lambda hook: int(hook.hook == refused and ("leave", "db-1") not in world.hooks_run)
    assert world.edit(user=2000).settle().group("db-1")["phase"] == "Joining"
    assert world.later().later().is_whole() and world.users() == [2000] * 2
    assert world.retired()["data-db-1"] == "MemberFailed"
    assert world.membership_hooks()[1:4] == [("leave", "db-2"), ("leave", "db-1"), ("join", "db-1")]


def test_its_own_migration_is_finished_once_leave_has_been_tried():
    world = running({"strategy": "Migrate"})
    world.hook_exit = lambda hook: int(hook.hook == "leave")
    assert world.edit(user=2000).settle().strand("db-2").settle().later().group("db-2")["phase"] == "Leaving"
    assert released(world).is_whole() and list(world.pods()) == ["db-3", "db-4", "db-5"]


def test_the_successor_of_an_only_member_is_never_withdrawn_for_it():
    world = running({"strategy": "Migrate"}, replicas=1)
    world.hook_exit = lambda hook: int("joined" in hook.occasion)
    assert not world.edit(user=2000).settle().strand("db-0").settle().later().retired()
    assert list(released(world).pods()) == ["db-1"]


def test_an_edit_before_it_has_claims_waits_for_them_and_a_bad_one_is_repaired():
    world = released(held_by("leave").edit(image="crash"))
    assert world.taken_down().count("db-0") == world.taken_down().count("db-2") == 0
    assert_replaced(world.edit(image="fixed", user=2000).later())


def test_no_policy_deletes_its_claim_and_no_snapshot_fills_the_new_one():
    policy = {"whenDeleted": "Delete", "whenScaled": "Delete"}
    world = running(persistentVolumeClaimRetentionPolicy=policy)
    world.spec["volumeClaimTemplates"][0]["spec"]["dataSource"] = {"kind": "VolumeSnapshot", "name": "old"}
    world.edit().strand("db-1").settle().later()
    old, new = (world.objects[Kind.CLAIM, name] for name in ("data-db-1", "data-db-1-copy1"))
    assert not old["metadata"]["ownerReferences"] and new["metadata"]["ownerReferences"]
    assert "dataSource" not in new["spec"]
    assert [name for kind, name in world.edit(replicas=0).settle().objects if kind is Kind.CLAIM] == [
        "data-db-1"
    ]


def test_its_claim_is_retired_as_a_failed_members_even_after_the_turn_has_ended():
    world = failed().later()
    old = world.objects[Kind.CLAIM, "data-db-1"]
    assert not world.snapshot().in_progress
    old["metadata"]["labels"].pop(names.RETIRED)
    world.touch(old)
    assert world.settle().retired() == {"data-db-1": "MemberFailed"}


def test_a_quota_that_has_no_room_for_the_new_claim_stops_it_before_it_leaves():
    world = failed()
    answer = world.answer
    world.answer = lambda q: (
        Answer(False, world.now, "exceeded quota") if getattr(q, "kind", None) is Kind.CLAIM else answer(q)
    )
    assert world.later().stalled() == "PreflightFailed"
    assert_untouched(world)


def test_a_crash_after_any_write():
    claims = ("data", "logs")
    for crash in count():
        world = running(claims=claims).strand("db-1")
        left = crash
        for _ in range(12):
            before = len(world.writes)
            if not world.reconcile(writes=left):
                break
            left -= len(world.writes) - before
            world.now += 0 if sum(map(world.run_node, world.pods())) else AFTER
        else:
            break
        world.cluster.pop("status")
        assert_replaced(world.settle().later(), claims)
        order = [hook for hook, _ in world.hooks_run if hook != "healthy"]
        assert order == sorted(order, reverse=True) and {*order} == {"leave", "join"}, crash
        assert len([key for key in world.objects if key[0] is Kind.CLAIM]) == 8
        assert [report.msg for report in world.reports].count("Replace process group") == 1
    assert crash > 10


def test_plan_lists_it_first_and_once():
    for world in (failed({"paused": True}).edit(image="new").settle(), held_by("leave").edit(image="new")):
        world.reconcile()
        steps = [(step.group, step.action, step.reason) for step in forecast(world.snapshot()).steps]
        assert steps[0] == ("db-1", "Replace", "MemberFailed") and len(steps) == 3


@pytest.mark.parametrize(
    ("replacement", "problem"),
    [
        ({"replaceFailedAfterSeconds": 0}, "greater than or equal to 1"),
        ({"hooks": {"leave": HOOKS["leave"]}}, "needs the join and leave hooks"),
        ({"hooks": {"join": HOOKS["join"]}}, "needs the join and leave hooks"),
        ({"hooks": HOOKS | {"leave": {"command": ["leave"]}}}, "needs runIn: Peer"),
    ],
)
def test_validation_names_the_field(replacement, problem):
    (found,) = map(str, read_spec(manifest(replacement=ON | replacement)["spec"])[1])
    assert found.startswith("spec.replacement.replaceFailedAfterSeconds: ") and problem in found


def test_an_enrolled_workload_is_refused():
    (found,) = read_in_place_spec(
        {"workloadRefs": [{"kind": "StatefulSet", "name": "db"}], "replacement": ON}
    )[1]
    assert str(found).startswith(
        "spec.replacement.replaceFailedAfterSeconds: cannot be set with workloadRefs"
    )
