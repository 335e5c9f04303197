"""A small world in which the pure decisions can be played out: objects, files, a clock and a flag.

It stands in for nothing in the tests of Kubernetes' own behaviour, which use a real API server. It exists so
that a test can write down any state, and so that thousands of histories take seconds.
"""

import copy
import json
from dataclasses import replace

from changeover.api import names
from changeover.kube.kinds import READERS
from changeover.reconcile.decide import decide
from changeover.reconcile.identity.identity import identity_of
from changeover.reconcile.model.actions import Create, Patch, Report
from changeover.reconcile.model.cluster import read_cluster
from changeover.reconcile.model.objects import Kind, timestamp
from changeover.reconcile.model.pod_removal import RemovePod
from changeover.reconcile.model.questions import Answer, DryRun, Lookup, RunHook
from changeover.reconcile.model.settled import NONE_SETTLED
from changeover.reconcile.model.snapshot import Policy
from changeover.reconcile.settling import settled_after, with_settled
from changeover.reconcile.status.describe import describe
from changeover.reconcile.workloads import take_snapshot
from e2e.lab.drivers.cluster import ids, manifest
from e2e.lab.nodes.image_users import trial_status, user_of_image
from e2e.lab.observer.pods import claims_of, only_inspects, role_of, user_of

IMAGE_USER = 999
HOOKS = {name: {"command": [name], "runIn": "Peer"} for name in ("join", "leave")} | {
    "healthy": {"command": ["ok"]}
}


class World:
    """`files` holds, for each claim, the owner of each of two files, so that a helper can stop half-way."""

    def __init__(self, *, flag=True, **options):
        self.cluster = manifest(**options)
        self.cluster["metadata"] |= {"namespace": "test", "uid": "cluster", "generation": 1}
        self.flag = flag
        self.now = 1_800_000_000.0
        self.objects = {}
        self.files = {}
        self.writes, self.reports, self.hooks_run = [], [], []
        self.hook_exit = lambda question: 1 if question.hook == "isLeader" else 0
        self.failing_helpers = set()
        self.inventory = {}
        """What a survey reports beyond the owners, or instead."""
        self.before_write = lambda write: None
        self.answers = {}
        self.refused = set()
        """The keys of the writes that the server has just refused."""
        self.settled = NONE_SETTLED
        self._version = 0
        self._parsed = {}
        self._cluster = None

    # What people do

    @property
    def spec(self):
        return self.cluster["spec"]

    def edit(self, *, user=..., image=None, storage_class=None, **spec):
        pod = self.spec["template"]["spec"]
        if user is not ...:
            pod["securityContext"] = ids(user)
        if image:
            pod["containers"][0]["image"] = image
        for claim in self.spec.get("volumeClaimTemplates", ()) if storage_class else ():
            claim["spec"]["storageClassName"] = storage_class
        merge(self.spec, spec)
        self.cluster["metadata"]["generation"] += 1
        self.answers.clear()
        return self

    def lose(self, name):
        del self.objects[Kind.POD, name]

    def delete_retired_claims(self):
        """Returns their names."""
        retired = {key for key, raw in self.objects.items() if names.RETIRED in raw["metadata"]["labels"]}
        for key in retired:
            del self.objects[key]
        return {name for _, name in retired}

    # What the operator does

    def snapshot(self):
        self._cluster = cluster = read_cluster(copy.deepcopy(self.cluster), self._cluster)
        for key, raw in self.objects.items():
            if key not in self._parsed or self._parsed[key].version != raw["metadata"]["resourceVersion"]:
                self._parsed[key] = READERS[key[0]](copy.deepcopy(raw))
        objects = {key: self._parsed[key] for key in self.objects}
        refusals = dict.fromkeys(self.refused, Answer(False, self.now, "no"))
        snapshot = take_snapshot(cluster, objects, Policy(self.flag), self.now)
        return replace(snapshot, answers=dict(self.answers), refusals=refusals)

    def decide(self, snapshot=None):
        """The next decision, with every question answered."""
        snapshot = snapshot or self.snapshot()
        while (decision := self._decide(snapshot)).questions and not decision.acts:
            self.answers |= {question: self.answer(question) for question in decision.questions}
            snapshot = replace(snapshot, answers=dict(self.answers), now=self.now)
        return snapshot, decision

    def _decide(self, snapshot):
        """Twice, so that every test shows that leaving out the settled members changes nothing."""
        decision, short = decide(snapshot), with_settled(snapshot, self.settled)
        if short.settled.members:
            assert decide(short) == decision
            assert (short.groups, short.retired) == (snapshot.groups, snapshot.retired)
            assert {o.name: o for o in short.pods} == {o.name: o for o in snapshot.pods}
            assert {o.name: o for o in short.claims} == {o.name: o for o in snapshot.claims}
        self.settled = settled_after(short, decision)
        return decision

    def reconcile(self, *, writes=1000, snapshot=None):
        """Run until at rest, or die after some writes. Returns whether it came to rest."""
        while True:
            seen, decision = self.decide(snapshot)
            if snapshot and any(act.confirm for act in decision.acts):
                snapshot = None
                continue
            if not decision.acts:
                if snapshot is None:
                    self.cluster["status"] = describe(seen, decision.waits).status.model_dump(
                        mode="json", exclude_none=True
                    )
                return True
            snapshot = None
            for act in decision.acts:
                for action in act.actions:
                    if isinstance(action, Report):
                        if not action.once or all(
                            (r.msg, r.once) != (action.msg, action.once) for r in self.reports
                        ):
                            self.reports.append(action)
                    elif writes == 0:
                        self.answers.clear()
                        return False
                    elif self._write(action):
                        writes -= 1
                        self.answers = {
                            q: a for q, a in self.answers.items() if not (a.ok and isinstance(q, RunHook))
                        }
                    else:
                        writes -= 1
                        break

    def answer(self, question):
        match question:
            case Lookup(kind, name):
                return Answer((kind, name) not in self.objects, self.now)
            case DryRun(kind=Kind.POD):
                spec = question.body["spec"]
                admitted = question.identity_of(spec) if question.identity_of else identity_of(spec, ())
                return Answer(True, self.now, admitted=admitted)
            case RunHook():
                self.hooks_run.append((question.hook, question.occasion.split()[0]))
                code = self.hook_exit(question)
                return Answer(code == 0 or question.hook == "isLeader", self.now, code=code)
        return Answer(True, self.now)

    def _write(self, write):
        _, kind, name = write.key
        raw = self.objects.get((kind, name))
        if isinstance(write, Create):
            if raw:
                return False
        else:
            field, seen = (
                ("uid", write.target.uid)
                if write.key[0] == "evict"
                else ("resourceVersion", write.target.version)
            )
            if not raw or raw["metadata"][field] != seen:
                return False
        self.before_write(write)
        self.writes.append(write)
        if isinstance(write, Create):
            raw = self.objects[kind, name] = copy.deepcopy(write.body)
            raw["metadata"] |= {"uid": f"uid{self._version}", "creationTimestamp": timestamp(self.now)}
            if kind is Kind.CLAIM:
                raw["status"], self.files[name] = {"phase": "Bound"}, []
        elif isinstance(write, Patch):
            merge(raw, write.body)
        elif isinstance(write, RemovePod):
            raw["metadata"].setdefault("deletionTimestamp", timestamp(self.now + 30))
        else:
            del self.objects[kind, name]
        self.touch(raw)
        return True

    def touch(self, raw):
        self._version += 1
        raw["metadata"]["resourceVersion"] = str(self._version)

    # What nodes do

    def pods(self):
        return {name: raw for (kind, name), raw in sorted(self.objects.items()) if kind is Kind.POD}

    def members(self):
        return {name: pod for name, pod in self.pods().items() if not role_of(pod)}

    def users(self):
        return [user_of(pod) for pod in self.members().values()]

    def run_node(self, name, *, helper_fails=False):
        """Take one pod a step further. Returns whether anything happened."""
        pod = self.objects[Kind.POD, name]
        if "deletionTimestamp" in pod["metadata"]:
            self.lose(name)
        elif role_of(pod):
            if pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                return False
            if role_of(pod) == "image":
                return self._try_images(pod)
            self._run_helper(pod, helper_fails or role_of(pod) in self.failing_helpers)
        else:
            image = pod["spec"]["containers"][0]["image"]
            user, claims = (
                user_of(pod) or user_of_image(image, IMAGE_USER) or IMAGE_USER,
                claims_of(pod).values(),
            )
            can_read = all(owner == user for claim in claims for owner in self.files[claim])
            state = (
                "crash" if image == "crash" or not can_read else "unready" if image == "unready" else "ready"
            )
            if pod.get("state") == state:
                return False
            if state != "crash":
                for claim in claims:
                    self.files[claim] = self.files[claim] or [user, user]
            self.set_state(name, state)
        return True

    def set_state(self, name, state):
        pod, now = self.objects[Kind.POD, name], timestamp(self.now)
        status = pod.setdefault("status", {"phase": "Running", "startTime": now})
        if (state == "ready") != (pod.get("state") == "ready") or "conditions" not in status:
            status["conditions"] = [
                {"type": "Ready", "status": str(state == "ready"), "lastTransitionTime": now}
            ]
        running = {"terminated": {"exitCode": 1}} if state == "crash" else {"running": {"startedAt": now}}
        status["containerStatuses"] = [{"name": "main", "state": running, "ready": state == "ready"}]
        pod["state"], pod["spec"]["nodeName"] = state, "node"
        self.touch(pod)

    def _try_images(self, pod):
        """An image whose user is root drops to IMAGE_USER, as a database's does."""
        statuses = [trial_status(each, IMAGE_USER) for each in pod["spec"]["containers"]]
        if pod.get("status", {}).get("containerStatuses") == statuses:
            return False
        pod["status"] = {"phase": "Pending", "containerStatuses": statuses}
        self.touch(pod)
        return True

    def _run_helper(self, pod, fails):
        volumes, statuses, copied = claims_of(pod), [], {}
        for container in pod["spec"]["containers"]:
            script, *arguments = container["command"][3:]
            mounts = {
                m["mountPath"]: volumes[m["name"]] for m in container["volumeMounts"] if m["name"] in volumes
            }
            user, report = container["securityContext"]["runAsUser"], ""
            if script in ("survey", "copy-read"):
                report = "\n".join(
                    f"owner {path} {(self.files[c] or [0])[0]} 0" for path, c in mounts.items()
                )
            if script == "inventory":
                report = json.dumps(self._inventory(*mounts.values()) | self.inventory)
            if script == "modes" and arguments[0] == "list":
                report = "top:755 d:2770:700"
            if script == "copy-read":
                copied[arguments[0]] = self.files[mounts[arguments[1]]]
            if script == "copy-write":
                self.files[mounts[arguments[1]]] = [user for _ in copied[arguments[0]]][
                    : 1 if fails else None
                ]
            if script == "reown":
                self._reown(arguments, mounts, fails)
            ended = {"exitCode": int(fails and script != "check"), "message": report}
            statuses.append({"name": container["name"], "state": {"terminated": ended}})
        pod["status"] = {"phase": "Failed" if fails else "Succeeded", "containerStatuses": statuses}
        self.touch(pod)

    def _inventory(self, claim):
        files = self.files.get(claim, [])
        owners = [[owner, owner, files.count(owner), 0, 0, 0] for owner in set(files)]
        return {"files": len(files), "top": [0, next(iter(files), 0), 0o2775], "owners": owners}

    def _reown(self, arguments, mounts, stops_half_way):
        plans = {}
        for option, value in zip(arguments[::2], arguments[1::2], strict=True):
            if option == "--volume":
                plan = plans[mounts[value]] = {}
            elif option == "--user":
                old, new = map(int, value.split(":"))
                plan |= {old: new, new: new}
            elif option == "--other-users":
                plan[None] = int(value)
            elif option == "--keep-user":
                plan[int(value)] = int(value)
        for claim, plan in plans.items():
            files = self.files[claim]
            for index in range(min(len(files), 1) if stops_half_way else len(files)):
                files[index] = plan.get(files[index], plan.get(None, files[index]))

    def inspect(self):
        """Let the operator decide, and the helpers that inspect claims finish, until none is left."""
        while self.reconcile() and (found := [name for name, p in self.pods().items() if only_inspects(p)]):
            for name in found:
                assert self.run_node(name), f"{name} is never collected"
        return self

    def settle(self, *, until=lambda: False, hold=lambda pod: False):
        """Let the operator and the nodes take turns until nothing more happens within a minute."""
        quiet = 0
        for _ in range(500):
            assert self.reconcile(), "the decisions never come to rest"
            if until():
                return self
            busy = [self.run_node(name) for name, pod in self.pods().items() if not hold(pod)]
            quiet = 0 if any(busy) else quiet + 1
            if quiet == 3:
                return self
            self.now += 30 if quiet else 0
        raise AssertionError("the cluster never settles")

    # What tests look at

    def condition(self, kind):
        return next(each for each in self.cluster["status"]["conditions"] if each["type"] == kind)

    def stalled(self):
        found = self.condition("Stalled")
        return found["reason"] if found["status"] == "True" else None

    def taken_down(self):
        """The members' pods that the operator has evicted or deleted, in order."""
        return [w.target.name for w in self.writes if isinstance(w, RemovePod) and not w.target.task]


def settled(**options):
    world = World(**options).settle()
    world.writes.clear()
    world.hooks_run.clear()
    return world


def is_up(pod):
    return pod.get("state") == "ready" and "deletionTimestamp" not in pod["metadata"]


def merge(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = copy.deepcopy(value)
