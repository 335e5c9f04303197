"""The members that a pass found nothing to do for. Until they change, later passes need not look again.

This changes no decision. It only keeps the cost of a turn from growing with the size of the cluster.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from changeover.reconcile.model.groups import ProcessGroup
from changeover.reconcile.model.objects import Claim, Kind, Object
from changeover.reconcile.model.pod import Pod

_Objects = Mapping[tuple[Kind, str], Object]


@dataclass(frozen=True, slots=True)
class SettledMember:
    group: ProcessGroup
    pod: Pod
    """As `Snapshot.pods` has it."""
    objects: _Objects
    """Its pod and claims, as the cache has them."""
    results: dict[object, Any] = field(default_factory=dict)
    """By function: see `memo.per_settled_member`."""


@dataclass(frozen=True, slots=True)
class Settled:
    basis: tuple[object, ...] = ()
    """Everything else that the finding depends on."""
    members: Mapping[int, SettledMember] = field(default_factory=dict)
    """By ordinal."""
    objects: _Objects = field(default_factory=dict)
    """Those of all the members."""

    def with_members(self, new: Mapping[int, SettledMember], basis: tuple[object, ...]) -> "Settled":
        added = {key: found for member in new.values() for key, found in member.objects.items()}
        return Settled(basis, {**self.members, **new}, {**self.objects, **added})

    def without_changed(self, objects: _Objects) -> "Settled":
        """A member has changed if one of its objects has, or if it has gained a claim."""
        changed = [found for key, found in self.objects.items() if objects.get(key) is not found]
        changed += (found for key, found in objects.items() if self.objects.get(key) is not found)
        ordinals = {found.record.ordinal for found in changed if isinstance(found, Claim)}
        ordinals |= {_ordinal_of(found) for found in changed if (Kind.POD, found.name) in self.objects}
        if not (gone := ordinals & self.members.keys()):
            return self
        members, kept = dict(self.members), dict(self.objects)
        for ordinal in gone:
            for key in members.pop(ordinal).objects:
                del kept[key]
        return Settled(self.basis, members, kept)


NONE_SETTLED = Settled()


def _ordinal_of(pod: Object) -> int:
    return int(pod.name.rpartition("-")[2])
