"""Kubernetes quantities, such as 100m or 2Gi, as numbers."""

import re
from decimal import Decimal
from functools import lru_cache

_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?")
_FACTORS = {suffix: Decimal(1000) ** power for power, suffix in enumerate("num kMGTPE", -3)} | {
    f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)
}


def quantity(value: object) -> Decimal | None:
    """None if the value is not a quantity."""
    return _parse(str(value))


@lru_cache(maxsize=1024)
def _parse(text: str) -> Decimal | None:
    match = _FORM.fullmatch(text.strip())
    return Decimal(match[1]) * _FACTORS[match[2] or " "] if match else None
