"""Sorts a cluster's pods and claims into process groups, and works out which of them are members."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, filterfalse

from changeover.api import names
from changeover.api.spec import Spec
from changeover.reconcile.model.objects import Claim, Revision
from changeover.reconcile.model.pod import Pod
from changeover.reconcile.model.records import ClaimRecord, Turn


@dataclass(frozen=True, slots=True)
class ProcessGroup:
    id: str
    ordinal: int
    position: int | None
    """Its place among the members, from 0. None if it is not one."""
    is_successor: bool
    """It is joining to take the place of another group."""
    pod: Pod | None
    helper: Pod | None
    """The helper that holds the pod's name."""
    claims: Mapping[str, Claim]
    """The claims that its pod mounts, by template, in the order of the templates' names."""
    staged: tuple[Claim, ...]
    """New claims that are being filled, and have not been switched to."""
    replaced: tuple[Claim, ...]
    """The claims that newer ones have replaced, or that are retired."""
    turn: Turn | None
    available_at: float | None
    available: bool
    unprepared: bool = False
    """Kubernetes has started its pod on files that are another identity's."""

    @property
    def first_claim(self) -> Claim | None:
        """The claim that keeps what concerns the whole group."""
        return next(iter(self.claims.values()), None)

    @property
    def turn_holder(self) -> Claim | None:
        """The first claim, unless that was lost and made again while another claim kept the turn."""
        return next((claim for claim in self.claims.values() if claim.turn), self.first_claim)

    @property
    def record(self) -> ClaimRecord | None:
        return first_claim.record if (first_claim := self.first_claim) else None

    @property
    def in_progress(self) -> bool:
        """A turn is saved before the eviction, so it counts only once the old pod is going."""
        if self.turn is None:
            return False
        return self.turn.successor is not None or not self.pod or bool(self.pod.deleted) or self.has_new_pod

    @property
    def has_new_pod(self) -> bool:
        """Its pod is the one that its turn created."""
        return bool(self.turn and self.pod and self.pod.record and self.pod.record.turn == self.turn.id)

    @property
    def half_prepared(self) -> bool:
        """Its files are between two owners, within one claim or from one claim to the next."""
        records = [claim.record for claim in self.claims.values()]
        return any(record.preparing or record.requested != records[0].requested for record in records)

    @property
    def is_emptied(self) -> bool:
        """A Copy in place has yet to rewrite one of its claims. Software would take that for a new one."""
        return any(claim.record.scratch for claim in self.claims.values())

    @property
    def request(self) -> str | None:
        """A `changeover replace` that has not been carried out."""
        claims = self.claims.values()
        asked = next((claim.request for claim in claims if claim.request), None)
        return asked if asked and any(claim.record.request != asked for claim in claims) else None

    @property
    def next_generation(self) -> int:
        return 1 + max(
            (c.record.generation for c in (*self.claims.values(), *self.staged, *self.replaced)), default=0
        )


def ordinal_in(name: str, prefix: str) -> int | None:
    """The ordinal in a name of the form prefix-ordinal."""
    start, _, digits = name.rpartition("-")
    plain = digits.isascii() and digits.isdecimal() and (digits == "0" or digits[0] != "0")
    return int(digits) if start == prefix and plain else None


def retired_ordinals(claims: Iterable[Claim]) -> frozenset[int]:
    retired: set[int] = set()
    for claim in claims:
        retired.update(claim.record.retired_ordinals)
        if claim.retired == names.RETIRED_WITH_ORDINAL:
            retired.add(claim.record.ordinal)
    return frozenset(retired)


def process_groups(
    name: str,
    spec: Spec,
    pods: Iterable[Pod],
    claims: Sequence[Claim],
    revisions: Iterable[Revision],
    now: float,
    settled: Iterable[int] = (),
) -> tuple[ProcessGroup, ...]:
    """Every member but the `settled`, and every other ordinal that has a pod, a claim or a turn, in order."""
    pod_of = {ordinal: pod for pod in pods if (ordinal := ordinal_in(pod.name, name)) is not None}
    by_ordinal = defaultdict(list)
    for claim in claims:
        by_ordinal[claim.record.ordinal].append(claim)
    claims_of = {ordinal: sort_claims(own) for ordinal, own in by_ordinal.items()}
    turns = {ordinal: turn for revision in revisions for ordinal, turn in revision.turns.items()}
    for ordinal, (active, _, _) in claims_of.items():
        if turn := next((claim.turn for claim in active.values() if claim.turn), None):
            turns[ordinal] = turn
    successors = {turn.successor for turn in turns.values() if turn.successor is not None}
    # A group whose claims are being retired keeps its place until its turn is cleared, with the last of them.
    passed_over = (retired_ordinals(claims) - turns.keys()) | successors
    candidates = filterfalse(passed_over.__contains__, count(spec.ordinals.start))
    positions = dict(zip(candidates, range(spec.replicas), strict=False))

    groups = []
    for ordinal in sorted({*positions, *pod_of, *claims_of, *turns, *successors}.difference(settled)):
        holder = pod_of.get(ordinal)
        pod, helper = (None, holder) if holder and holder.task else (holder, None)
        available_at = available_from(pod, spec)
        groups.append(
            ProcessGroup(
                f"{name}-{ordinal}",
                ordinal,
                positions.get(ordinal),
                ordinal in successors,
                pod,
                helper,
                *claims_of.get(ordinal, ({}, (), ())),
                turns.get(ordinal),
                available_at,
                available_at is not None and available_at <= now,
            )
        )
    return tuple(groups)


def available_from(pod: Pod | None, spec: Spec) -> float | None:
    if not pod or not pod.ready or pod.deleted:
        return None
    # Without a minimum, a node's clock that runs ahead must not delay anything.
    return pod.ready_changed + spec.min_ready_seconds if spec.min_ready_seconds else 0


def sort_claims(claims: Sequence[Claim]) -> tuple[dict[str, Claim], tuple[Claim, ...], tuple[Claim, ...]]:
    """Active, staged and replaced. Unstaging one claim of a generation switches to all of them."""
    switched = {claim.record.generation for claim in claims if not claim.record.staged}
    active: dict[str, Claim] = {}
    staged, replaced = [], []
    for claim in sorted(claims, key=lambda claim: (claim.record.template, -claim.record.generation)):
        if claim.record.generation not in switched and not claim.retired:
            staged.append(claim)
        elif claim.retired or claim.record.template in active:
            replaced.append(claim)
        else:
            active[claim.record.template] = claim
    return active, tuple(staged), tuple(replaced)
