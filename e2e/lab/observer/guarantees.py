"""The guarantees as they look from outside. Each check yields the breaches in one cluster's history."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import is_ready
from e2e.lab.observer.changes import Change

_CHANGED_NOTHING = 10
_IDENTITY = ("runAsUser", "runAsGroup", "fsGroup", "fsGroupChangePolicy")


@dataclass(frozen=True)
class History:
    before: Sequence[Change]
    """The pods' changes before the window. The next two are within it."""
    pods: Sequence[Change]
    claims: Sequence[Change]
    events: Sequence[Json]
    lost: Collection[str]
    """The UIDs of the pods and claims that the test itself deleted."""
    replace: bool
    shared: frozenset[str] = frozenset()
    """The claims that members are meant to mount together. A helper still has them to itself."""

    def steps(self) -> Iterator[tuple[Change, dict[str, Change]]]:
        """Each change to a pod in the window, with the pods that existed just before it, by UID."""
        present: dict[str, Change] = {}
        for index, change in enumerate([*self.before, *self.pods]):
            if index >= len(self.before):
                yield change, present
            present[change.uid] = change
            if change.type == "DELETED":
                del present[change.uid]

    def takedowns(self) -> Iterator[tuple[Change, set[str]]]:
        """Each ready member that the operator took down, with the members that were ready just before."""
        for change, present in self.steps():
            ready = {uid: pod.name for uid, pod in present.items() if _serves(pod)}
            if change.going and change.uid in ready and change.uid not in self.lost:
                yield change, set(ready.values())

    def returns(self) -> Iterator[tuple[Change, Change]]:
        """Each new member pod, after the earlier one of its name. One that lost every claim starts afresh."""
        emptied = {change.name for change in self.claims if change.uid in self.lost}
        last = {change.name: change for change in self.before if _is_new_member(change)}
        for change in filter(_is_new_member, self.pods):
            claims = mounted_claims(change.object)
            if change.name in last and not (claims and claims <= emptied):
                yield last[change.name], change
            last[change.name] = change

    def stops_all(self, pod: Change) -> bool:
        """The exception to one at a time: the pod mounts a claim that an Event says StopAll hands over."""
        said = [event.get("message", "") for event in self.events if event.get("reason") == "SharedClaim"]
        claims = mounted_claims(pod.object) & self.shared
        return any(f"mounts the claim {claim} stops" in message for claim in claims for message in said)

    def explains(self, member: str) -> bool:
        return any(f"process group {member}:" in f"{event.get('message')}:" for event in self.events)


def breaches(history: History) -> list[str]:
    checks = {
        "One at a time": _one_at_a_time,
        "Nothing without the flag": _nothing_without_the_flag,
        "No data is lost": _no_claim_deleted,
        "No pod starts on a half-prepared claim": _no_half_prepared_claim,
        "Checks come first": _helper_image_ran_first,
        "One writer per claim": _one_writer,
        "Every disruption has a reason": _every_disruption_explained,
    }
    return [f"{name}: {breach}" for name, check in checks.items() for breach in check(history)]


def mounted_claims(pod: Json, *, writable: bool = False) -> set[str]:
    spec = pod.get("spec", {})
    mounts = [mount for each in spec.get("containers", []) for mount in each.get("volumeMounts", [])]
    written = {mount["name"] for mount in mounts if not mount.get("readOnly")}
    return {
        source["claimName"]
        for volume in spec.get("volumes", [])
        if (source := volume.get("persistentVolumeClaim"))
        and (not writable or (volume["name"] in written and not source.get("readOnly")))
    }


def _one_at_a_time(history: History) -> Iterator[str]:
    # By number and not by name, since Migrate gives a member's place to another name.
    last = {change.uid: change for change in history.before}
    size = sum(not change.helper and not change.going for change in last.values())
    for change, ready in history.takedowns():
        if len(ready) < size and not history.stops_all(change):
            yield f"{change.name} was taken down while only {sorted(ready)} of {size} were ready"
        conditions = change.object.get("status", {}).get("conditions", [])
        is_evicted = any(each.get("reason") == "EvictionByEvictionAPI" for each in conditions)
        if not is_evicted and not _deployment_of(change):
            yield f"{change.name} was ready, and was deleted and not evicted"


def _nothing_without_the_flag(history: History) -> Iterator[str]:
    for old, new in history.returns():
        if not history.replace and _identity(old) != _identity(new):
            yield f"{new.name} went from {_identity(old)} to {_identity(new)}"


def _no_claim_deleted(history: History) -> Iterator[str]:
    """A copy that no member ever mounted may be discarded."""
    pods = [change for change in (*history.before, *history.pods) if not change.helper]
    for claim in history.claims:
        # Only a mount from before the deletion counts: a discarded copy's name is used again.
        mounts = (
            pod for pod in pods if pod.version < claim.version and claim.name in mounted_claims(pod.object)
        )
        if claim.going and claim.uid not in history.lost and any(mounts):
            yield f"the claim {claim.name} was deleted"


def _no_half_prepared_claim(history: History) -> Iterator[str]:
    """Judged by what the helpers did, not by what the operator wrote down."""
    unfinished: dict[str, set[str]] = {}  # claim: the helpers that began on it since one last succeeded
    for change in [*history.before, *history.pods]:
        for claim in mounted_claims(change.object, writable=True):
            begun = unfinished.setdefault(claim, set())
            if _is_new_member(change) and begun:
                yield f"{change.name} started on {claim}, where a helper had not finished"
            elif change.helper in ("reown", "bind", "precopy", "copy", "rewrite") and change.type == "ADDED":
                begun.add(change.uid)
            elif change.helper in ("reown", "copy", "rewrite") and _exit_codes(change) == {0}:
                begun.clear()
            elif _changed_nothing(change):
                begun.discard(change.uid)


def _helper_image_ran_first(history: History) -> Iterator[str]:
    pods = [*history.before, *history.pods]
    ran = [change.version for change in pods if change.helper and _exit_codes(change) == {0}]
    for down, _ in history.takedowns():
        after = (
            c for c in history.pods if c.name == down.name and c.type == "ADDED" and c.version > down.version
        )
        if (successor := next(after, None)) and successor.helper and not (ran and ran[0] < down.version):
            yield f"{down.name} went down for a helper whose image had not run"


def _one_writer(history: History) -> Iterator[str]:
    for change, present in history.steps():
        if change.type == "ADDED":
            for other in present.values():
                if not _ended(other) and (shared := _claims_taken(other) & _claims_taken(change)):
                    if not change.helper and not other.helper and shared <= history.shared:
                        continue
                    yield f"{change.name} and {other.name} both mounted {sorted(shared)}"
        earlier = present.get(change.uid)
        if (
            change.object["metadata"].get("deletionGracePeriodSeconds") == 0
            and change.uid not in history.lost
            and earlier
            and not earlier.going
            and change.object["status"]["phase"] == "Running"
        ):
            yield f"{change.name} was force-deleted"


def _claims_taken(pod: Change) -> set[str]:
    """Without those that a helper beside the member only names, reads, or tries chown on."""
    if pod.helper == "try-chown":
        return set()
    return mounted_claims(pod.object, writable=pod.helper in ("inventory", "bind", "precopy"))


def _every_disruption_explained(history: History) -> Iterator[str]:
    """This also finds a lost pod that did not come back as it was."""
    for change, _ in history.takedowns():
        if not history.explains(_deployment_of(change) or change.name):
            yield f"no Event says why {change.name} went down"
    for old, new in history.returns():
        moved = old.labels.get("controller-revision-hash") != new.labels.get("controller-revision-hash")
        if moved and not history.explains(new.name):
            yield f"no Event says why {new.name} came back on another revision"


def _deployment_of(pod: Change) -> str | None:
    """Its process group is named after the Deployment, and is stopped by scaling its ReplicaSet."""
    owners = pod.object["metadata"].get("ownerReferences", ())
    return next((each["name"].rpartition("-")[0] for each in owners if each["kind"] == "ReplicaSet"), None)


def _is_new_member(change: Change) -> bool:
    return change.type == "ADDED" and not change.helper


def _serves(pod: Change) -> bool:
    return not pod.helper and is_ready(pod.object)


def _ended(pod: Change) -> bool:
    return pod.object["status"]["phase"] in ("Succeeded", "Failed")


def _exit_codes(pod: Change) -> set[int | None]:
    """None stands for a container that has not ended."""
    containers = pod.object.get("status", {}).get("containerStatuses", [])
    return {each["state"].get("terminated", {}).get("exitCode") for each in containers}


def _changed_nothing(helper: Change) -> bool:
    """A rewrite begins with an init container that empties the claim."""
    if helper.helper != "rewrite":
        return helper.helper == "reown" and _exit_codes(helper) == {_CHANGED_NOTHING}
    first = helper.object.get("status", {}).get("initContainerStatuses", [])[:1]
    return any(each["state"].get("terminated", {}).get("exitCode") == _CHANGED_NOTHING for each in first)


def _identity(pod: Change) -> dict[str, Json]:
    spec = pod.object["spec"]
    contexts = {
        each["name"]: spec.get("securityContext", {}) | each.get("securityContext", {})
        for each in spec["containers"] + spec.get("initContainers", [])
    }
    return {name: {key: found[key] for key in _IDENTITY if key in found} for name, found in contexts.items()}
