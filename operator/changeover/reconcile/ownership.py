"""Works out, for one claim, which owners and groups its files go from and to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from changeover.api.reasons import Reason
from changeover.reconcile.identity import Identity
from changeover.reconcile.records import Found

_Pair = tuple[int | None, int | None]


class Unmappable(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class IdMap:
    pairs: tuple[tuple[int, int], ...] = ()
    others: int | None = None
    """Where the files of everyone else go, if the old ID was unknown or root."""
    kept: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.pairs) or self.others is not None


@dataclass(frozen=True, slots=True)
class OwnerMap:
    users: IdMap
    groups: IdMap
    root_group: int | None = None
    """Prepare the volume's root for this fsGroup, so that OnRootMismatch leaves the modes alone."""

    def __bool__(self) -> bool:
        return bool(self.users or self.groups)

    @property
    def needs_survey(self) -> bool:
        return self.users.others is not None or self.groups.others is not None


def owner_map(claim: str, sources: Iterable[Identity], target: Identity, found: Found | None) -> OwnerMap:
    """`sources` are all the identities that may have files on the claim; the first is the recorded one."""
    sources = [source for source in sources if source.owners_of(claim)]
    if not sources or not target.owners_of(claim):
        return OwnerMap(IdMap(), IdMap())
    users = [_users(claim, source, target, found) for source in sources]
    groups = [_groups(claim, source, target, found) for source in sources]
    one_user = len({c.user for c in target.containers if c.mounts(claim)}) == 1
    # Where there was an fsGroup before, the root is already prepared or the storage ignores fsGroup.
    prepare_root = one_user and target.policy == "OnRootMismatch" and sources[0].fs_group is None
    return OwnerMap(
        _combine(claim, "user", users),
        _combine(claim, "group", groups),
        target.fs_group if prepare_root else None,
    )


def files_change(claim: str, sources: Iterable[Identity], target: Identity, found: Found | None) -> bool:
    try:
        return bool(owner_map(claim, sources, target, found))
    except Unmappable:
        return True


def users_change(claim: str, old: Identity, new: Identity) -> bool:
    try:
        return bool(_users(claim, old, new, None))
    except Unmappable:
        return True


def _pairs(claim: str, old: Identity, new: Identity, attribute: str) -> Iterator[_Pair]:
    """Containers pair by name. A renamed one pairs with those that are gone."""
    before, after = ({c.name: getattr(c, attribute) for c in i.owners_of(claim)} for i in (old, new))
    yield from ((before[name], after[name]) for name in before if name in after)
    added = {after[name] for name in after if name not in before}
    gone = {before[name] for name in before if name not in after}
    yield from ((same, same) for same in added & set(before.values()))
    yield from ((a, b) for a in gone - added for b in added - set(before.values()))


def _users(claim: str, old: Identity, new: Identity, found: Found | None) -> IdMap:
    pairs = set(_pairs(claim, old, new, "user"))
    kept = {a for a, b in pairs if a == b and a}
    moves = set()
    for a, b in pairs:
        if a == b or a in kept:
            continue
        if a and not b and found and found.user is not None:
            b = found.user
        if b is None and a:
            raise Unmappable(
                Reason.OWNER_UNKNOWN,
                f"runAsUser goes from {a} to unset, and nothing records whom the image runs as. "
                "Set runAsUser to the image's user, or use the strategy Keep to leave "
                f"the files of {claim} alone",
            )
        # Between root and the image's own user there is nothing to go by: the files stay.
        if a or b:
            moves.add((a, b))
    targets = [b for a, b in moves if a and b]
    if clash := next((b for b in targets if targets.count(b) > 1 or b in kept), None):
        raise _ambiguous(claim, f"the files of two users would merge under {clash}")
    return _id_map(claim, "user", moves, kept)


def _groups(claim: str, old: Identity, new: Identity, found: Found | None) -> IdMap:
    """A process is in both its runAsGroup and the fsGroup, so the two may merge, and fsGroup outranks."""
    pairs = set(_pairs(claim, old, new, "group"))
    recorded = found.group if found else None
    primary = {container.group for container in new.owners_of(claim)}
    kept = {a for a, b in pairs if a == b and a}
    moves: set[_Pair] = {(a or None, b or (b if recorded is None else recorded)) for a, b in pairs if a != b}
    moves = {(a, b) for a, b in moves if a not in kept}
    if old.fs_group == new.fs_group:
        if new.fs_group:
            kept.add(new.fs_group)
            moves = {(a, b) for a, b in moves if a != new.fs_group}
    elif not old.fs_group and new.fs_group is not None:
        # As the kubelet would do with a new fsGroup.
        return IdMap(others=new.fs_group)
    else:
        heir = new.fs_group
        if heir is None and len(primary) == 1:
            heir = next(iter(primary - {None}), recorded)
        moves = {(a, b) for a, b in moves if a != old.fs_group} | {(old.fs_group, heir)}
        kept.discard(old.fs_group or 0)
    return _id_map(claim, "group", {(a, b) for a, b in moves if b is not None and (a or b)}, kept)


def _id_map(claim: str, noun: str, moves: Iterable[_Pair], kept: Iterable[int]) -> IdMap:
    maps = [IdMap(((a, b),)) if a else IdMap(others=b) for a, b in moves if b is not None and a != b]
    return _combine(claim, noun, [*maps, IdMap(kept=tuple(kept))])


def _combine(claim: str, noun: str, maps: list[IdMap]) -> IdMap:
    pairs = sorted({pair for each in maps for pair in each.pairs})
    others = {each.others for each in maps if each.others is not None}
    olds = [old for old, _ in pairs]
    if len(others) > 1:
        raise _ambiguous(claim, f"the files of the image's {noun} or root would split among {sorted(others)}")
    if split := next((old for old in olds if olds.count(old) > 1), None):
        raise _ambiguous(claim, f"the files of {noun} {split} would split among several new ones")
    # A second run could not tell the files that it has handed over from those that it has not.
    if chained := next((new for new in (*others, *(new for _, new in pairs)) if new in olds), None):
        raise _ambiguous(claim, f"{noun} {chained} would both give and receive files")
    kept = sorted({kept for each in maps for kept in each.kept} - set(olds))
    return IdMap(tuple(pairs), next(iter(others), None), tuple(kept))


def _ambiguous(claim: str, problem: str) -> Unmappable:
    return Unmappable(
        Reason.OWNER_MAPPING_AMBIGUOUS,
        f"on the claim {claim}, {problem}. Change one ID at a time, each to an unused "
        "one, or use the strategy Keep",
    )
