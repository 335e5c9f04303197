"""Tries chown on a file of its own beside each member, so that storage that refuses it takes none down."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from changeover.api.names import Json
from changeover.api.reasons import Reason
from changeover.api.template import digest
from changeover.reconcile.checks import gate, surveys
from changeover.reconcile.checks.optional_helpers import MOST_AT_ONCE, NotRun, first_admitted, result_of
from changeover.reconcile.checks.preflight import check_key
from changeover.reconcile.checks.surveys import MountedClaim
from changeover.reconcile.identity.identity import key_of
from changeover.reconcile.manifests.helpers import Errand, helper_container, helper_pod, mount_path
from changeover.reconcile.manifests.pods import claim_volumes
from changeover.reconcile.model import Outcome, Pod, ProcessGroup, Snapshot, Turn, Wait, act
from changeover.reconcile.model.actions import Create, Patch
from changeover.reconcile.model.pod import Exit
from changeover.reconcile.strategies.helper_results import CHANGED_NOTHING
from changeover.reconcile.strategies.ownership import OwnerMap

_VOLUME = "tried"


def chown_refused(snapshot: Snapshot, group: ProcessGroup, maps: Mapping[str, OwnerMap]) -> Wait | None:
    """A refusal on any member's claim counts: half a rollout would help nobody."""
    for claim in _changing_claims(snapshot, maps):
        if (survey := surveys.current_survey(snapshot, claim.name)) and survey.chown_refusal:
            message = (
                f"a trial on the claim {claim.name} failed: {survey.chown_refusal.rstrip('.')}. "
                f"Choose another strategy, or allow chown and run `changeover retry {snapshot.cluster.name}`"
            )
            return Wait(Reason.CHOWN_REFUSED, message, group.id)
    return None


def try_chown(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, maps: Mapping[str, OwnerMap]
) -> Outcome | None:
    """The next step until chown has been tried on the claims of every member that is to be replaced."""
    untried = [claim for claim in _changing_claims(snapshot, maps) if _is_untried(snapshot, claim.name)]
    pods, waits = _trials(snapshot), []
    running = sum(not pod.deleted for pod in pods.values())
    for claim in untried[:MOST_AT_ONCE]:
        if not (pod := pods.get(_pod_name(snapshot, claim.name))):
            helper = _helper(snapshot, claim, turn, maps[_key(claim)])
            start = first_admitted(snapshot, group, [helper], [claim.pod.live.fs_group])
            if not isinstance(start, NotRun):
                return act(group.id, start) if isinstance(start, Create) else start
            if not (start.for_quota and running):
                return act(group.id, _save(snapshot, claim, ""))
        elif isinstance(result := result_of(snapshot, group, pod), Wait):
            waits.append(result)
        else:
            refusal = result.message if isinstance(result, Exit) and result.code == CHANGED_NOTHING else ""
            return act(group.id, _save(snapshot, claim, refusal), gate.delete_helper(pod))
    waiting = Wait(Reason.HELPER_RUNNING, "chown is being tried", group.id)
    return max(waits, key=lambda wait: bool(wait.asks), default=waiting) if untried else None


def clear_trials(snapshot: Snapshot, is_chosen: bool) -> Iterator[Outcome]:
    """Those that no turn is going to collect."""
    pods = [pod for pod in _trials(snapshot).values() if not pod.deleted]
    is_held = snapshot.cluster.deleting or snapshot.spec.replacement.paused or not snapshot.policy.replace
    may_go_on = pods and is_chosen and snapshot.usable and not is_held
    claims = surveys.mounted_claims(snapshot, surveys.to_be_replaced(snapshot)) if may_go_on else ()
    wanted = {_pod_name(snapshot, claim.name) for claim in claims if _is_untried(snapshot, claim.name)}
    yield from (act(None, gate.delete_helper(pod)) for pod in pods if pod.name not in wanted)


def _changing_claims(snapshot: Snapshot, maps: Mapping[str, OwnerMap]) -> list[MountedClaim]:
    claims = surveys.mounted_claims(snapshot, surveys.to_be_replaced(snapshot))
    return [claim for claim in claims if maps.get(_key(claim))]


def _key(claim: MountedClaim) -> str:
    return claim.own.record.template if claim.own else key_of(claim.name)


def _is_untried(snapshot: Snapshot, claim: str) -> bool:
    """Under SELinux a second writable mount would relabel the volume, and shut the member out."""
    survey = surveys.current_survey(snapshot, claim)
    return survey is not None and survey.chown_refusal is None and not survey.selinux


def _trials(snapshot: Snapshot) -> dict[str, Pod]:
    return {pod.name: pod for pod in snapshot.unsettled_pods if pod.task and pod.task.role == "try-chown"}


def _pod_name(snapshot: Snapshot, claim: str) -> str:
    return f"{snapshot.desired.name}-chown-{digest(check_key(snapshot), claim)}"


def _save(snapshot: Snapshot, claim: MountedClaim, refusal: str) -> Patch:
    survey = surveys.current_survey(snapshot, claim.name)
    assert survey
    return surveys.save_survey(snapshot, claim, replace(survey, chown_refusal=refusal))


def _helper(snapshot: Snapshot, claim: MountedClaim, turn: Turn, mapping: OwnerMap) -> Json:
    user, group = (
        next((new for _, new in ids.pairs), ids.others) or 0 for ids in (mapping.users, mapping.groups)
    )
    container = helper_container(
        "try-chown",
        ["try-chown", mount_path(_VOLUME), f"{user}:{group}"],
        user=0,
        group=0,
        capabilities=("CHOWN", "DAC_OVERRIDE", "FOWNER"),
        mounts={_VOLUME: _VOLUME},
    )
    errand = Errand(check_key(snapshot), turn.target, turn.requested, claim.pod.node, turn.plain_helpers)
    name, volumes = _pod_name(snapshot, claim.name), claim_volumes({_VOLUME: claim.name})
    return helper_pod(snapshot, errand, name, "try-chown", [container], volumes=volumes)
