"""Whether a quota that refuses a new pod would admit it once the old pod is gone."""

import re
from collections import Counter
from decimal import Decimal

from changeover.api.names import Json
from changeover.api.quantity import quantity

Usage = tuple[tuple[str, Decimal], ...]

_EXCEEDED = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")


def usage_of(pod_spec: Json) -> Usage:
    """What a pod counts against a quota: the sum of its containers, or its largest init container."""
    initial = pod_spec.get("initContainers") or ()
    total: Counter[str] = Counter()
    for container in (*pod_spec["containers"], *(c for c in initial if c.get("restartPolicy") == "Always")):
        total.update(_asked(container))
    for container in initial:
        total |= _asked(container)
    return tuple(sorted((key, Decimal(value)) for key, value in total.items()))


def fits_without(refusal: str, old_pod: Usage) -> bool:
    if not (match := _EXCEEDED.search(refusal)):
        return False
    requested, used, limited = (
        {key: quantity(value) or 0 for key, _, value in (pair.partition("=") for pair in part.split(","))}
        for part in match.groups()
    )
    freed = {"pods": Decimal(1), "count/pods": Decimal(1), **dict(old_pod)}
    return all(
        used.get(key, 0) - freed.get(key, freed.get(f"requests.{key}", 0)) + amount <= limited.get(key, 0)
        for key, amount in requested.items()
    )


def _asked(container: Json) -> Counter[str]:
    resources = container.get("resources") or {}
    return Counter(
        {
            f"{side}.{name}": quantity(value) or 0
            for side in ("requests", "limits")
            for name, value in (resources.get(side) or {}).items()
        }
    )
