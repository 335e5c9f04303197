"""Reown: the data stays, and a root helper hands the files to their new owners."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from changeover.api.names import Json
from changeover.reconcile import preflight
from changeover.reconcile.actions import Create, Delete, Outcome, Wait, act
from changeover.reconcile.build.claims import rewrite
from changeover.reconcile.build.helpers import helper_container, helper_pod, mount_path
from changeover.reconcile.build.pods import claim_volumes
from changeover.reconcile.groups import ProcessGroup
from changeover.reconcile.helper_results import CHANGED_NOTHING, go_back, owners_found, result_of, with_found
from changeover.reconcile.objects import Kind
from changeover.reconcile.ownership import IdMap, OwnerMap, Unmappable, owner_map
from changeover.reconcile.pod import Pod
from changeover.reconcile.records import ClaimRecord, Role, Turn
from changeover.reconcile.snapshot import Snapshot
from changeover.reconcile.strategies import keep

_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID")
_WAY_OUT = (
    "Reown needs a root helper. Where the namespace forbids that, set spec.replacement.strategy to Copy"
)


def rehearse(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Wait | None:
    try:
        maps = _maps(group, turn)
    except Unmappable as error:
        return Wait(error.reason, str(error), group.id)
    # The survey helper differs from this one only in its arguments.
    return preflight.helpers_admitted(
        snapshot, group, [_reown_helper(snapshot, group, turn, maps, False)], _WAY_OUT
    )


def stage(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
    # A group that is down already, in flight, has nothing to gain from waiting for the check.
    return (
        None if group.in_flight and not group.available else preflight.helper_image_has_run(snapshot, group)
    )


def advance(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Outcome | None:
    try:
        maps = _maps(group, turn)
    except Unmappable as error:
        return go_back(snapshot, group, turn, f"its files cannot be mapped: {error}")
    if group.helper:
        return _collect(snapshot, group, turn, group.helper, maps)
    if not maps:
        return keep.advance(snapshot, group, turn)
    if unsurveyed := {
        name: maps[name] for name in maps if _needs_survey(group.claims[name].record, maps[name], turn)
    }:
        return act(group.id, Create(Kind.POD, _survey_helper(snapshot, group, turn, unsurveyed)))
    # The mark comes first: if anything is lost after it, no pod starts on these files.
    claims = [group.claims[name] for name in maps]
    marks = [
        patch
        for claim in claims
        for patch in rewrite(
            claim,
            replace(claim.record, preparing=tuple(dict.fromkeys((*claim.record.preparing, turn.admitted)))),
        )
    ]
    first = not any(claim.record.preparing for claim in claims)
    return act(group.id, *marks, Create(Kind.POD, _reown_helper(snapshot, group, turn, maps, first)))


def _maps(group: ProcessGroup, turn: Turn) -> dict[str, OwnerMap]:
    """By claim template, for the claims on which there is still work."""
    maps = {}
    for name, claim in group.claims.items():
        record = claim.record
        # An undo takes back only what this flight did: what Keep left may be on storage that refuses chown.
        sources = (record.owners, *record.preparing, *(() if turn.returning else record.leftovers))
        if mapping := owner_map(name, sources, turn.admitted, record.found):
            maps[name] = mapping
    return maps


def _needs_survey(record: ClaimRecord, mapping: OwnerMap, turn: Turn) -> bool:
    """After the first chown, a survey would find the new owner and a revert would give nothing back."""
    return (
        mapping.needs_survey and not record.preparing and not (record.found and record.found.turn == turn.id)
    )


def _collect(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, helper: Pod, maps: Mapping[str, OwnerMap]
) -> Outcome:
    result, task = result_of(helper), helper.task
    assert result and task, "only a finished helper is collected"
    if result.code:
        untouched = task.first and result.code == CHANGED_NOTHING
        return go_back(
            snapshot, group, turn, f"its {task.role} helper failed: {result.message}", untouched=untouched
        )
    records = {name: group.claims[name].record for name in maps}
    if task.role == "survey":
        found = owners_found(result, turn)
        if any(name not in found and _needs_survey(records[name], maps[name], turn) for name in maps):
            return go_back(snapshot, group, turn, f"its survey helper named no owner: {result.message}")
        for name, record in records.items():
            unknown = maps[name].users.others is not None
            records[name] = replace(
                record, found=with_found(record, found.get(name), user_was_unknown=unknown)
            )
    else:
        records = {name: _reowned(record, turn) for name, record in records.items()}
    patches = [patch for name, record in records.items() for patch in rewrite(group.claims[name], record)]
    return act(group.id, *patches, Delete(helper))


def _reowned(record: ClaimRecord, turn: Turn) -> ClaimRecord:
    return replace(
        record,
        revision=turn.target,
        requested=turn.requested,
        owners=turn.admitted,
        preparing=(),
        leftovers=record.leftovers if turn.returning else (),
    )


def _survey_helper(snapshot: Snapshot, group: ProcessGroup, turn: Turn, maps: Mapping[str, OwnerMap]) -> Json:
    arguments: list[str] = []
    for name, mapping in maps.items():
        if mapping.users.others is not None:
            known = (*mapping.users.kept, *(old for old, _ in mapping.users.pairs))
            arguments += [word for user in known for word in ("--except-user", str(user))]
        arguments.append(mount_path(name))
    return _helper(snapshot, group, turn, "survey", arguments, maps, first=False)


def _reown_helper(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, maps: Mapping[str, OwnerMap], first: bool
) -> Json:
    arguments: list[str] = []
    for name, mapping in maps.items():
        arguments += [
            "--volume",
            mount_path(name),
            *_options("user", mapping.users),
            *_options("group", mapping.groups),
        ]
        if mapping.root_group is not None:
            arguments += ["--root-group", str(mapping.root_group)]
    return _helper(snapshot, group, turn, "reown", arguments, maps, first=first)


def _options(noun: str, ids: IdMap) -> Iterator[str]:
    for old, new in ids.pairs:
        yield from (f"--{noun}", f"{old}:{new}")
    if ids.others is not None:
        yield from (f"--other-{noun}s", str(ids.others))
        for kept in ids.kept:
            yield from (f"--keep-{noun}", str(kept))


def _helper(
    snapshot: Snapshot,
    group: ProcessGroup,
    turn: Turn,
    role: Role,
    arguments: list[str],
    maps: Mapping[str, OwnerMap],
    *,
    first: bool,
) -> Json:
    """It takes the group's pod name, so the API server lets it exist only while the pod does not."""
    mounts = {name: name for name in maps}
    container = helper_container(
        role, [role, *arguments], user=0, group=0, capabilities=_CAPABILITIES, mounts=mounts
    )
    volumes = claim_volumes({name: group.claims[name].name for name in maps})
    revision = snapshot.revisions.get(turn.target, snapshot.update)
    return helper_pod(snapshot, revision, group.id, role, turn.id, [container], volumes=volumes, first=first)
