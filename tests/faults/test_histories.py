"""Random histories over the pure decisions: safe at every step, and converging once they are left alone."""

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from changeover.api import names
from changeover.reconcile.checks.outages import is_already_down
from changeover.reconcile.model.actions import Create, Delete
from changeover.reconcile.model.objects import Kind
from changeover.reconcile.model.pod_removal import RemovePod
from e2e.lab.observer.guarantees import mounted_claims
from e2e.lab.observer.pods import claims_of, only_inspects, role_of, user_of
from tests.reconcile.world import HOOKS, IMAGE_USER, World, is_up

USERS = st.sampled_from([1000, 2000, 3000, None])
STRATEGIES = st.sampled_from(["Reown", "Copy", "Migrate", "Keep"])
PICK = st.integers(0, 7)


class Histories(RuleBasedStateMachine):
    @initialize(
        user=USERS,
        strategy=STRATEGIES,
        claims=st.sampled_from([("data",), ("data", "wal"), ()]),
        policy=st.sampled_from(["Parallel", "OrderedReady"]),
        when_scaled=st.sampled_from(["Retain", "Delete"]),
        next_user=USERS,
    )
    def start(self, user, strategy, claims, policy, when_scaled, next_user):
        replacement = {"strategy": strategy, "hooks": HOOKS}
        self.world = world = World(
            user=user,
            claims=claims,
            podManagementPolicy=policy,
            replacement=replacement,
            persistentVolumeClaimRetentionPolicy={"whenScaled": when_scaled},
        )
        self.edits = [(user, "good")]
        self.members = set()
        self.used_claims = set()
        self.kept = strategy == "Keep"
        world.before_write = self.check
        world.settle()
        self.edit(next_user, "good")

    # The guarantees, checked before each write

    def check(self, write):
        world, (_, kind, name) = self.world, write.key
        snapshot = world.snapshot()
        self.check_members(snapshot)
        if isinstance(write, Delete) and kind is Kind.CLAIM and name in self.used_claims:
            assert world.spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" and any(
                write.target.record.ordinal == group.ordinal for group in snapshot.surplus
            ), "a claim that held a group's data is deleted"
            self.used_claims.remove(name)
        if isinstance(write, RemovePod):
            self.check_take_down(snapshot, write, world.objects[kind, name])
        if isinstance(write, Create) and kind is Kind.POD:
            mounted = mounted_claims(write.body, writable=role_of(write.body) == "bind")
            assert not any(
                mounted & set(claims_of(pod).values())
                for pod in world.pods().values()
                if role_of(pod) != "bind" and not only_inspects(pod) and not only_inspects(write.body)
            ), "two writers"
            labels = [
                world.objects[Kind.CLAIM, c]["metadata"]["labels"]
                for c in mounted
                if (Kind.CLAIM, c) in world.objects
            ]
            assert not any(names.RETIRED in each for each in labels), "a retired claim is mounted"
            if not role_of(write.body):
                self.check_start(write.body, mounted)

    def check_members(self, snapshot):
        assert self.members <= {group.id for group in snapshot.members}, "a member is pushed out"
        migrated = {group.id for group in snapshot.in_progress if group.turn.stage == "Left"}
        self.members = {group.id for group in snapshot.members if group.claims} - migrated

    def check_take_down(self, snapshot, write, pod):
        world, name = self.world, pod["metadata"]["name"]
        if role_of(pod):
            return
        reports = [report for report in world.reports if report.group == name]
        assert reports, "a pod goes down with no reason given"
        if is_up(pod) and not any(group.id == name for group in snapshot.surplus):
            assert write.key[0] == "evict", "an available pod is deleted, not evicted"
            given_up = [
                group.id
                for group in snapshot.in_progress
                if f"db-{group.turn.successor}" == name and is_already_down(snapshot, group)
            ]
            others = [group.id for group in snapshot.members if group.id not in (name, *given_up)]
            assert all(other in world.members() and is_up(world.members()[other]) for other in others), (
                "two are down"
            )

    def check_start(self, pod, mounted):
        self.used_claims |= mounted
        for claim in mounted:
            files = self.world.files.get(claim, [])
            assert len(files) != 1, "a pod starts on half a copy"
            # Keep leaves files as they are, on purpose.
            assert self.kept or set(files) <= {user_of(pod) or IMAGE_USER}, (
                "a pod starts on files that are not its own"
            )

    # People

    @rule(user=USERS, image=st.sampled_from(["good", "good", "better", "crash", "unready"]))
    def edit(self, user, image):
        self.edits.append((user, image))
        self.world.edit(user=user, image=image)

    @precondition(lambda self: len(self.edits) > 1)
    @rule()
    def revert(self):
        self.edit(*self.edits[-2])

    @rule(strategy=STRATEGIES)
    def choose_strategy(self, strategy):
        self.kept |= strategy == "Keep"
        self.world.edit(replacement={"strategy": strategy})

    @rule(replicas=st.integers(0, 4))
    def scale(self, replicas):
        self.members.clear()
        self.world.edit(replicas=replicas)

    @rule(storage_class=st.sampled_from(["local", "other"]))
    def choose_class(self, storage_class):
        self.world.edit(storage_class=storage_class)

    @rule()
    def delete_retired_claims(self):
        self.used_claims -= self.world.delete_retired_claims()

    @rule()
    def flip_flag(self):
        self.world.flag = not self.world.flag

    @rule(paused=st.booleans())
    def pause(self, paused):
        self.world.edit(replacement={"paused": paused})

    @rule(kind=st.sampled_from(["RollingUpdate", "OnDelete"]), partition=st.integers(0, 2))
    def choose_update_strategy(self, kind, partition):
        self.world.edit(updateStrategy={"type": kind, "rollingUpdate": {"partition": partition}})

    # Faults

    @precondition(lambda self: self.world.pods())
    @rule(pick=PICK, fault=st.sampled_from(["lose", "break", "fail helper"]))
    def disturb(self, pick, fault):
        world = self.world
        helpers = [name for name, pod in world.pods().items() if role_of(pod)]
        pods = helpers if fault == "fail helper" and helpers else list(world.pods())
        name = pods[pick % len(pods)]
        if name in helpers and fault != "break":
            world.run_node(name, helper_fails=True)
        elif name not in helpers and fault == "break":
            world.set_state(name, "unready")
        if fault == "lose" and name in world.pods():
            world.lose(name)

    @rule(failing=st.sampled_from([None, None, "healthy", "join", "leave"]))
    def break_hook(self, failing):
        self.world.hook_exit = lambda hook: int(hook.hook == failing)
        self.world.answers.clear()

    @rule()
    def wipe_status(self):
        self.world.cluster.pop("status", None)

    @rule(seconds=st.sampled_from([10, 700]))
    def wait(self, seconds):
        self.world.now += seconds

    @rule()
    def miss_events(self):
        """Decide once on pods as they were. What the operator has written itself it always knows."""
        world = self.world
        stale = world.snapshot()
        for name in world.pods():
            world.run_node(name)
        world.reconcile(snapshot=stale)

    # Progress

    @rule(writes=st.integers(1, 4))
    def operator_dies_after(self, writes):
        self.world.reconcile(writes=writes)

    @rule(rounds=st.integers(1, 8))
    def proceed(self, rounds):
        for _ in range(rounds):
            for name in self.world.pods():
                self.world.run_node(name)
            assert self.world.reconcile(), "the decisions never come to rest"

    def teardown(self):
        """With a good spec and no more disturbance, it converges, and then costs no writes."""
        if not hasattr(self, "world"):
            return
        world = self.world
        world.flag = True
        self.break_hook(None)
        self.members.clear()
        update = {"type": "RollingUpdate", "rollingUpdate": None}
        # Only Reown can mend files that Keep has left, and Migrate needs a cluster that runs.
        replacement = {"paused": False, "strategy": "Reown"}
        world.edit(user=4000, image="good", replicas=3, updateStrategy=update, replacement=replacement)
        for _ in range(12):
            world.settle()
            if world.stalled() == "ClaimChangeNeedsNewClaims":
                world.edit(replacement={"strategy": "Copy"})
            if world.condition("Ready")["status"] == "True":
                break
            world.now += 700
        assert world.condition("Ready")["status"] == "True", world.cluster["status"]["processGroups"]
        assert [user_of(pod) for pod in world.pods().values()] == [4000] * 3
        assert all(
            world.files[c] == [4000, 4000] for pod in world.pods().values() for c in claims_of(pod).values()
        )
        world.writes.clear()
        world.hooks_run.clear()
        world.cluster.pop("status")
        world.settle()
        assert not world.writes and not world.hooks_run


@pytest.mark.parametrize(
    "histories", [100, pytest.param(3000, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])]
)
def test_every_history_is_safe_and_converges(histories):
    # Shrinking a history takes many minutes, and one of 40 steps can be read as it is.
    chosen = settings(
        max_examples=histories,
        stateful_step_count=40,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],
    )
    run_state_machine_as_test(Histories, settings=chosen)
