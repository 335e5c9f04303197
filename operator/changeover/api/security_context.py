"""Finds misspelt, misplaced and ill-typed securityContext fields without asking an API server."""

import difflib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from changeover.api.names import Json

MAX_ID = 2**31 - 1
POLICIES = ("Always", "OnRootMismatch")

_SHARED = {
    "appArmorProfile",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "seLinuxOptions",
    "seccompProfile",
    "windowsOptions",
}
_POD = _SHARED | {
    "fsGroup",
    "fsGroupChangePolicy",
    "seLinuxChangePolicy",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
}
_CONTAINER = _SHARED | {
    "allowPrivilegeEscalation",
    "capabilities",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
}
_IDS = ("fsGroup", "runAsUser", "runAsGroup")

Path = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    path: Path
    message: str

    def __str__(self) -> str:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return f"{field.removeprefix('.')}: {self.message}"


def security_context_problems(pod_spec: Json, at: Path = ()) -> Iterator[Problem]:
    """A name that resembles no known field passes: it may be new, and the API server judges it."""
    yield from _holder_problems(pod_spec, at, _POD, "a container's")
    for key in ("initContainers", "containers"):
        for index, container in enumerate(pod_spec.get(key) or ()):
            yield from _holder_problems(container, (*at, key, index), _CONTAINER, "the pod's")


def resembling(name: str, known: Collection[str]) -> str | None:
    """The known name that `name` is probably a misspelling of."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.8)
    return by_lower[close[0]] if close else None


def _holder_problems(holder: Json, at: Path, known: set[str], elsewhere: str) -> Iterator[Problem]:
    for key in map(str, holder):
        if key in _POD | _CONTAINER:
            yield Problem((*at, key), "belongs inside securityContext")
        elif key != "securityContext" and resembling(key, ["securityContext"]):
            yield Problem((*at, key), "unknown field; did you mean securityContext?")
    context = holder.get("securityContext")
    at = (*at, "securityContext")
    if isinstance(context, dict):
        for key, value in context.items():
            if message := _field_problem(str(key), value, known, elsewhere):
                yield Problem((*at, key), message)
    elif context is not None:
        yield Problem(at, "must be a mapping")


def _field_problem(key: str, value: Any, known: set[str], elsewhere: str) -> str | None:
    if key not in known:
        if key in _POD | _CONTAINER:
            return f"belongs in {elsewhere} securityContext"
        meant = resembling(key, _POD | _CONTAINER)
        return meant and f"unknown field; did you mean {meant}?"
    if value is None:
        return None
    if key in _IDS and not (type(value) is int and 0 <= value <= MAX_ID):
        return f"must be an unquoted number from 0 to {MAX_ID}, not {value!r}"
    if key == "fsGroupChangePolicy" and value not in POLICIES:
        return f"must be {' or '.join(POLICIES)}, not {value!r}"
    if key == "runAsNonRoot" and not isinstance(value, bool):
        return f"must be true or false, not {value!r}"
    return None
