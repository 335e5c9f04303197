"""The claims that a Copy fills, from their creation until they are switched to, retired or discarded."""

from collections.abc import Iterator
from dataclasses import replace

from changeover.api import names
from changeover.api.quantity import size_of
from changeover.api.template import digest
from changeover.reconcile.checks import gate
from changeover.reconcile.checks.needs import failure_of, need_of
from changeover.reconcile.manifests.claims import claim_name, new_claim, new_record, retire, update_records
from changeover.reconcile.model import Claim, Outcome, Pod, ProcessGroup, Snapshot, Turn, act
from changeover.reconcile.model.actions import Create, Delete
from changeover.reconcile.model.records import ClaimRecord, Role, Task

_LONGEST_STEM = 240


def staged_claims(group: ProcessGroup, turn: Turn) -> dict[str, Claim]:
    for_turn = (claim for claim in group.staged if claim.record.copied_for == turn.id)
    own = [claim for claim in for_turn if not claim.deleted and claim.record.owners == turn.admitted]
    newest = max((claim.record.generation for claim in own), default=0)
    current = (claim for claim in own if claim.record.generation == newest)
    return {claim.record.template: claim for claim in current if claim.record.template in turn.moves}


def are_bound(group: ProcessGroup, turn: Turn) -> bool:
    staged = staged_claims(group, turn)
    return staged.keys() == set(turn.moves) and all(c.record.staged == "Bound" for c in staged.values())


def generation_of(group: ProcessGroup, turn: Turn) -> int:
    return next(
        (claim.record.generation for claim in staged_claims(group, turn).values()), group.next_generation
    )


def new_claim_name(group: ProcessGroup, turn: Turn, template: str, generation: int) -> str:
    """A scratch claim's is no count: a release leaves earlier ones behind, where no watch sees them."""
    if not turn.in_place:
        return claim_name(template, group, generation)
    stem = group.claims[template].name[:_LONGEST_STEM].rstrip(".-")
    return f"{stem}-copy-{digest(turn.id, generation)[:5]}"


def size_of_new_claim(snapshot: Snapshot, claim: Claim, turn: Turn) -> str:
    if turn.in_place:
        return max(claim.size, claim.capacity or claim.size, key=size_of)
    return str(
        snapshot.desired.claim_templates[claim.record.template]["spec"]["resources"]["requests"]["storage"]
    )


def claims_to_create(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> list[Create]:
    missing = (name for name in turn.moves if name not in staged_claims(group, turn))
    target = turn.target, turn.requested, turn.admitted
    records = (new_record(snapshot, name, group.ordinal, *target) for name in missing)
    generation = generation_of(group, turn)
    node = next((claim.node for claim in staged_claims(group, turn).values()), None)
    staged = (replace(each, generation=generation, staged="Created", copied_for=turn.id) for each in records)
    return [create_claim(snapshot, group, turn, record, node) for record in staged]


def create_claim(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, record: ClaimRecord, node: str | None
) -> Create:
    """A scratch claim is modelled on its original, which may have no template or may have outgrown it."""
    create = new_claim(snapshot, group, record, node)
    if not turn.in_place:
        return create
    original = group.claims[record.template]
    name = new_claim_name(group, turn, record.template, record.generation)
    spec = {
        "accessModes": list(original.access_modes),
        "resources": {"requests": {"storage": size_of_new_claim(snapshot, original, turn)}},
        **({} if original.storage_class is None else {"storageClassName": original.storage_class}),
    }
    metadata = create.body["metadata"] | {"name": name, "finalizers": []}
    return replace(create, body=create.body | {"metadata": metadata, "spec": spec})


def beside_name(group: ProcessGroup, role: Role) -> str:
    return f"{group.id}-{role}"


def helper_beside(snapshot: Snapshot, group: ProcessGroup, role: Role) -> Pod | None:
    return next((pod for pod in snapshot.pods if pod.name == beside_name(group, role) and pod.task), None)


def tidy(snapshot: Snapshot) -> Iterator[Outcome]:
    """Finish the records after a switch, and discard a copy that will never be used."""
    for group in snapshot.unsettled_groups:
        # The old claims are retired only once no new one is staged, so that one set is always whole.
        switched = [claim for claim in group.claims.values() if claim.record.staged]
        patches = update_records(switched, lambda record: replace(record, staged=None))
        spent = (*group.replaced, *(claim for claim in group.staged if _is_spent(group, claim)))
        patches += [retire(claim, _retired_with(group)) for claim in spent if not claim.retired]
        if patches:
            # People delete what is retired, so a scratch claim must really be needed no more.
            yield act(group.id, *patches, confirm=any(claim.record.verified for claim in group.staged))
        elif group.staged and snapshot.usable and not group.helper:
            wanted = [c for c in group.staged if c.record.verified or _is_wanted(snapshot, group, c)]
            if discarded := [claim for claim in group.staged if claim not in wanted and not claim.deleted]:
                # These never held the group's data: no pod of the workload has mounted them.
                yield act(group.id, *map(Delete, discarded), confirm=True)
    for claim in snapshot.unsettled_objects if snapshot.enrolled and snapshot.usable else ():
        if isinstance(claim, Claim) and _is_abandoned(snapshot, claim):
            yield act(None, Delete(claim), confirm=True)
    for pod in snapshot.unsettled_pods:
        if (
            pod.task
            and pod.task.role in ("bind", "precopy")
            and not pod.deleted
            and not _has_work(snapshot, pod.task)
        ):
            yield act(None, gate.delete_helper(pod))


def _retired_with(group: ProcessGroup) -> str:
    has_failed = any(claim.record.replaces_failed for claim in group.claims.values())
    return names.RETIRED_WITH_NODE if has_failed else names.RETIRED_WITH_COPY


def _is_abandoned(snapshot: Snapshot, claim: Claim) -> bool:
    """An unfinished scratch claim whose original is no group's any more: it is shared, or not mounted."""
    record = claim.record
    is_unfinished = record.staged and not (record.verified or claim.retired or claim.deleted)
    return (
        bool(is_unfinished)
        and snapshot.owns(claim)
        and record.template not in snapshot.desired.claim_templates
    )


def _has_work(snapshot: Snapshot, task: Task) -> bool:
    staged = (claim for group in snapshot.groups for claim in group.staged if not claim.deleted)
    own = [claim.record for claim in staged if claim.record.copied_for == task.key]
    return any(record.staged == "Created" if task.role == "bind" else not record.precopied for record in own)


def _is_spent(group: ProcessGroup, claim: Claim) -> bool:
    """Of a scratch claim: nothing is being rewritten from it, or is about to be."""
    record, original = claim.record, group.claims.get(claim.record.template)
    if not record.verified or not original:
        return record.verified
    if original.record.scratch:
        return original.record.scratch.claim != claim.name
    is_current = group.turn and group.turn.id == record.copied_for
    return not is_current or original.record.copied_for == record.copied_for


def _is_wanted(snapshot: Snapshot, group: ProcessGroup, claim: Claim) -> bool:
    tries = (
        c.record for c in group.staged if c.record.copied_for == claim.record.copied_for and not c.deleted
    )
    if any(other.generation > claim.record.generation for other in tries):
        return False
    if group.turn and claim.record.copied_for == group.turn.id:
        return True
    may_begin = group.position is not None and need_of(snapshot, group) and not snapshot.cluster.deleting
    if failure_of(snapshot, group) or not (group.in_progress or may_begin):
        return False
    return claim.record.copied_for == snapshot.turn_id(
        group, snapshot.revisions.get(claim.record.revision, snapshot.update_revision)
    )
