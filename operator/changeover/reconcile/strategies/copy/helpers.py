"""Copy's helper pods. Two run beside the member, and two in its place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from changeover.api.names import Json
from changeover.reconcile.manifests.helpers import helper_container, helper_pod, mount_path
from changeover.reconcile.manifests.pods import claim_volumes
from changeover.reconcile.model import ProcessGroup, Snapshot, Turn
from changeover.reconcile.model.records import Role, Scratch, User
from changeover.reconcile.strategies.copy.new_claims import beside_name, generation_of, new_claim_name
from changeover.reconcile.strategies.copy.users import id_maps, reader_of, supplemental_groups, writer_of
from changeover.reconcile.strategies.ownership import files_owner


def bind_helper(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Json:
    containers = []
    for index, name in enumerate(turn.moves):
        user = writer_of(group.claims[name], turn)
        command, mounts = ["bind", mount_path(name)], {name: f"new-{index}"}
        containers.append(
            helper_container(f"bind-{index}", command, user=user.uid, group=user.gid, mounts=mounts)
        )
    context = {} if turn.admitted.fs_group is None else {"fsGroup": turn.admitted.fs_group}
    name, volumes = beside_name(group, "bind"), _new_volumes(group, turn)
    if not (group.pod and group.pod.node):
        # Its last node may be unknown, or gone. The scheduler finds one that reaches the old claims.
        # No container mounts them, so the kubelet leaves them alone, and the member may start meanwhile.
        old = (group.claims[template].name for template in turn.moves)
        volumes += [
            {"name": f"old-{index}", "persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
            for index, claim in enumerate(old)
        ]
        turn = replace(turn, node=None)
    return helper_pod(snapshot, turn, name, "bind", containers, volumes=volumes, context=context)


def live_helper(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Json:
    return _to_new_claims(snapshot, group, turn, beside_name(group, "precopy"), "precopy", ["--live"])


def copy_helper(snapshot: Snapshot, group: ProcessGroup, turn: Turn) -> Json:
    return _to_new_claims(snapshot, group, turn, group.id, "copy", [])


def rewrite_helper(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, scratches: Mapping[str, Scratch]
) -> Json:
    """Empties claims and fills them from their scratch claims, in one pod, which holds the member's name.

    It has the new fsGroup, so the kubelet prepares each volume's root and changes the modes only of files
    that are about to go. Under OnRootMismatch it then leaves the new files alone.
    """
    emptiers: list[Json] = []
    containers: list[Json] = []
    fs_group, volumes = turn.admitted.fs_group, []
    is_first = not any(scratch.writers for scratch in scratches.values())
    for index, (name, scratch) in enumerate(scratches.items()):
        claim = group.claims[name]
        writer, maps = writer_of(claim, turn), id_maps(claim.record, scratch.owners, turn.admitted)
        emptiers += _emptiers(index, name, scratch, writer)
        if index and is_first:
            # So that if any claim cannot be emptied, none has been.
            emptiers.insert(0, _emptier(f"check-{index}", index, name, scratch.old_user, "empty", "--check"))
        # It owns the files. The volume's root may be open only to the fsGroup that it was bound with.
        reader = User(scratch.reader.uid, scratch.owners.fs_group or scratch.reader.gid)
        containers += _pair(index, name, reader, writer, maps)
        (source,) = claim_volumes({f"old-{index}": scratch.claim})
        if fs_group not in (None, scratch.owners.fs_group):
            # The kubelet would change the modes in the only whole copy. It skips a read-only volume.
            source["persistentVolumeClaim"]["readOnly"] = True
        volumes += [source, *claim_volumes({f"new-{index}": claim.name})]
    records = [group.claims[name].record for name in scratches]
    groups = supplemental_groups(snapshot, (turn.target, *(record.revision for record in records)))
    if fs_group is None:
        # Never beside a new fsGroup: had the kubelet not applied that, the new files would get the old one.
        earlier = (each for r in records for each in (r.owners, *r.preparing, turn.origin_owners))
        groups.update(each.fs_group for each in earlier if each.fs_group is not None)
    context = {"supplementalGroups": sorted(groups), **({} if fs_group is None else {"fsGroup": fs_group})}
    return helper_pod(
        snapshot,
        turn,
        group.id,
        "rewrite",
        containers,
        init_containers=emptiers,
        volumes=volumes,
        context=context,
        first=is_first,
    )


def _to_new_claims(
    snapshot: Snapshot, group: ProcessGroup, turn: Turn, pod: str, role: Role, options: Sequence[str]
) -> Json:
    """It has every group through which the old pod could read or the new one can write."""
    sources = [group.claims[name] for name in turn.moves]
    groups = supplemental_groups(snapshot, (turn.target, *(claim.record.revision for claim in sources)))
    containers: list[Json] = []
    for index, claim in enumerate(sources):
        owners = files_owner(claim.record, turn.origin_owners)
        users, maps = (
            (reader_of(claim, turn), writer_of(claim, turn)),
            id_maps(claim.record, owners, turn.admitted),
        )
        containers += _pair(index, claim.record.template, *users, maps, options)
        groups.update(each for each in (owners.fs_group, turn.admitted.fs_group) if each is not None)
    old = claim_volumes({f"old-{index}": claim.name for index, claim in enumerate(sources)})
    volumes, context = old + _new_volumes(group, turn), {"supplementalGroups": sorted(groups)}
    return helper_pod(snapshot, turn, pod, role, containers, volumes=volumes, context=context)


def _pair(
    index: int, name: str, reader: User, writer: User, maps: Mapping[str, str], options: Iterable[str] = ()
) -> Iterator[Json]:
    environment = {"env": [{"name": key, "value": value} for key, value in maps.items()]} if maps else {}
    for side, user, volume in (("read", reader, "old"), ("write", writer, "new")):
        container = helper_container(
            f"{side}-{index}",
            [f"copy-{side}", name, mount_path(name), *options],
            user=user.uid,
            group=user.gid,
            capabilities=() if user.uid else ("DAC_OVERRIDE",),
            mounts={name: f"{volume}-{index}"},
            # The mount, not the volume: SELinux does not relabel a read-only volume.
            read_only=side == "read",
        )
        yield container | environment


def _emptiers(index: int, name: str, scratch: Scratch, writer: User) -> Iterator[Json]:
    """Only its owner can empty a private directory.

    After an interruption the files are of one of several users. Each tries, and the last must succeed.
    """
    if not scratch.writers:
        yield _emptier(f"empty-{index}-0", index, name, scratch.old_user, "empty", "--first")
        return
    earlier = dict.fromkeys((scratch.old_user, *scratch.writers))
    users = [*(user for user in earlier if user != writer), writer]
    for number, user in enumerate(users):
        yield _emptier(
            f"empty-{index}-{number}", index, name, user, "empty" if user is users[-1] else "try-empty"
        )


def _emptier(container: str, index: int, name: str, user: User, script: str, *options: str) -> Json:
    return helper_container(
        container,
        [script, mount_path(name), *options],
        user=user.uid,
        group=user.gid,
        capabilities=() if user.uid else ("DAC_OVERRIDE", "FOWNER"),
        mounts={name: f"new-{index}"},
    )


def _new_volumes(group: ProcessGroup, turn: Turn) -> list[Json]:
    generation = generation_of(group, turn)
    names = (new_claim_name(group, turn, name, generation) for name in turn.moves)
    return claim_volumes({f"new-{index}": name for index, name in enumerate(names)})
