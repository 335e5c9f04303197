"""Passes leave out the members that need nothing. `World` checks each decision against one that does not."""

import random

import pytest

from changeover.api import names
from changeover.reconcile.model.objects import Kind
from changeover.reconcile.settling import with_settled
from tests.reconcile.statefulsets import EnrolledStatefulSet
from tests.reconcile.world import HOOKS, World

FORMS = [World, EnrolledStatefulSet]
NIGHTS = {"schedule": "0 * * * *", "duration": "20m"}


def unsettled(world):
    """Apart from db-10, whose turn is next, so that it may have a wait of its own."""
    groups = with_settled(world.snapshot(), world.settled).unsettled_groups
    return [group.ordinal for group in groups if group.ordinal != 10]


def in_the_first_turn(form):
    world = form(replicas=12).settle().edit(user=2000)
    return world.settle(until=world.taken_down)


def patch_claim(world, name, **metadata):
    claim = world.objects[Kind.CLAIM, name]
    for key, value in metadata.items():
        claim["metadata"][key] = claim["metadata"].get(key, {}) | value
    world.touch(claim)


@pytest.mark.parametrize("form", FORMS)
def test_a_pass_looks_for_work_only_on_the_member_in_its_turn_and_the_next(form):
    assert unsettled(in_the_first_turn(form)) == [11]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.lose("db-3"),
        lambda world: world.set_state("db-3", "unready"),
        lambda world: world.objects.pop((Kind.CLAIM, "data-db-3")),
        lambda world: patch_claim(world, "data-db-3", annotations={names.REPLACE: "now"}),
    ],
)
def test_a_member_that_changes_is_looked_at_again(form, change):
    world = in_the_first_turn(form)
    change(world)
    assert unsettled(world) == [3, 11]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", [lambda world: world.edit(user=3000), lambda w: setattr(w, "flag", False)])
def test_an_edit_or_the_flag_has_every_member_looked_at_again(form, change):
    world = in_the_first_turn(form)
    change(world)
    assert unsettled(world) == [*range(10), 11]


def meddle(world, chance):
    """One thing that a person, a node or time does."""
    pods = list(world.members())
    claims = [name for kind, name in world.objects if kind is Kind.CLAIM]
    strategies = ["Reown", "Keep", "Copy", *([] if isinstance(world, EnrolledStatefulSet) else ["Migrate"])]
    request = {names.REPLACE: str(world.now)}
    chance.choice(
        [
            lambda: world.edit(user=chance.choice([1000, 2000, 3000])),
            lambda: world.edit(image=chance.choice(["one", "two"])),
            lambda: world.edit(replicas=chance.randint(5, 8)),
            lambda: world.edit(updateStrategy={"rollingUpdate": {"partition": chance.randint(0, 4)}}),
            lambda: world.edit(replacement={"strategy": chance.choice(strategies), "hooks": HOOKS}),
            lambda: world.edit(replacement={"paused": chance.random() < 0.3}),
            lambda: world.edit(replacement={"window": NIGHTS}),
            lambda: setattr(world, "flag", chance.random() < 0.7),
            lambda: setattr(world, "now", world.now + 700),
            lambda: setattr(world, "failing_helpers", chance.choice([set(), {"reown", "copy"}])),
            lambda: pods and world.lose(chance.choice(pods)),
            lambda: pods and world.set_state(chance.choice(pods), "unready"),
            lambda: patch_claim(world, chance.choice(claims), annotations=request),
            world.delete_retired_claims,
        ]
    )()


@pytest.mark.parametrize("form", FORMS)
def test_random_histories_are_decided_alike_with_and_without_the_settled_members(form):
    shortened = 0
    for seed in range(12):
        chance, world = random.Random(seed), form(replicas=7).settle().edit(user=2000)
        for _ in range(60):
            if chance.random() < 0.2:
                meddle(world, chance)
            world.reconcile(writes=chance.choice([1, 1000, 1000]))
            shortened += bool(world.settled.members)
            for name in world.pods():
                if chance.random() < 0.8:
                    world.run_node(name)
    assert shortened > 200
