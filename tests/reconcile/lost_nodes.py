"""A `World` in which a member's volume can be out of reach, and a scheduler that says so."""

import copy

from changeover.api import names
from changeover.reconcile.model.objects import Kind
from e2e.lab.observer.pods import claims_of, role_of
from tests.reconcile.world import HOOKS, World

AFTER = 1000
ON = {"replaceFailedAfterSeconds": AFTER, "hooks": HOOKS}
OFF = {"replaceFailedAfterSeconds": None}
VOLUME = "node(s) didn't match PersistentVolume's node affinity"
# The scheduler's objections to the locator. Those to a member's own pod are the same in each case.
DELETED = f"0/2 nodes are available: 2 {VOLUME}. preemption: 0/2 nodes are available"
EXISTS = f"0/3 nodes are available: 1 node(s) didn't match pod affinity rules, 2 {VOLUME}."
TO_A_MEMBER = f"0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 {VOLUME}."


class Nodes(World):
    """No pod that names a claim in `stranded` is scheduled."""

    def __init__(self, **options):
        super().__init__(**options)
        self.stranded = {}

    def strand(self, name, verdict=DELETED):
        self.stranded |= {claim: verdict for kind, claim in self.objects if claim.endswith(f"-{name}")}
        self.objects.pop((Kind.POD, name), None)
        return self

    def node_is(self, verdict):
        self.stranded = dict.fromkeys(self.stranded, verdict) if verdict else {}
        return self

    def run_node(self, name, **options):
        pod = self.objects[Kind.POD, name]
        verdict = next(filter(None, map(self.stranded.get, claims_of(pod).values())), None)
        is_locator = role_of(pod) == "locate"
        if "deletionTimestamp" in pod["metadata"] or not (verdict or is_locator):
            if "nodeName" not in pod["spec"]:
                pod.pop("status", None)
                pod["spec"]["nodeName"] = "node"
            return super().run_node(name, **options)
        message = (verdict or EXISTS) if is_locator else TO_A_MEMBER
        status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
        if pod.get("status") == status:
            return False
        pod["status"] = status
        self.touch(pod)
        return True

    def later(self, seconds=AFTER, **options):
        self.now += seconds
        return self.settle(**options)

    def retired(self):
        labels = {name: raw["metadata"]["labels"] for (_, name), raw in self.objects.items()}
        return {name: each[names.RETIRED] for name, each in labels.items() if names.RETIRED in each}

    def group(self, name):
        return next(each for each in self.cluster["status"]["processGroups"] if each["id"] == name)

    def membership_hooks(self):
        return [each for each in dict.fromkeys(self.hooks_run) if each[0] in ("join", "leave")]

    def is_whole(self):
        return self.condition("Ready")["reason"] == "UpToDate" and self.pods() == self.members()


def running(replacement=None, **options):
    world = Nodes(replacement=copy.deepcopy(ON | (replacement or {})), **options).settle()
    world.writes.clear()
    world.hooks_run.clear()
    return world


def failed(replacement=None, **options):
    """db-1's Node has been deleted, and its time is not up yet."""
    return running(replacement, **options).strand("db-1").settle()


def held_by(hook, **options):
    world = failed(**options)
    world.hook_exit = lambda question: int(question.hook == hook)
    return world.later()


def released(world):
    world.hook_exit = lambda question: 0
    world.hooks_run.clear()
    return world.later(20)
