"""What is wrong with a spec that the CustomResourceDefinition let through."""

from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from changeover.api import names
from changeover.api.embedded import ClaimTemplate, Metadata, PodTemplate
from changeover.api.names import Json
from changeover.api.quantity import quantity
from changeover.api.security_context import Path, Problem, resembling, security_context_problems
from changeover.api.selectors import matches
from changeover.api.spec import IN_PLACE_STRATEGIES, Hooks, InPlaceSpec, Replacement, Spec
from changeover.api.template import without_nulls
from changeover.api.window import window_problems

_UNMODELLED: dict[type[BaseModel], set[str]] = {
    ClaimTemplate: {"apiVersion", "kind", "status"},
    Metadata: {"name", "namespace", "generateName", "creationTimestamp", "finalizers"},
    InPlaceSpec: {"replicas", "podManagementPolicy", "minReadySeconds", "revisionHistoryLimit"},
}
"""Fields that need no model: a StatefulSet takes them, or the API server fills in their defaults."""
USE_IN_PLACE = f"Use {', '.join(IN_PLACE_STRATEGIES[:-1])} or {IN_PLACE_STRATEGIES[-1]}"
NOT_IN_PLACE = (
    f"Migrate gives claims new names, which a workload in workloadRefs would not mount. {USE_IN_PLACE}"
)
NEEDS_A_TEMPLATE = (
    "cannot be set with workloadRefs: a failed member gets claims with new names, "
    "which its workload would not mount"
)


def read_spec(raw: Json) -> tuple[Spec | None, tuple[Problem, ...]]:
    """The spec, if it can be read at all, and its problems."""
    raw = without_nulls(raw)
    try:
        spec = Spec.model_validate(raw)
    except ValidationError as error:
        return None, problems_in(error)
    return spec, (
        *_unknown_fields(spec, ("spec",)),
        *security_context_problems(raw["template"]["spec"], ("spec", "template", "spec")),
        *_contradictions(spec, raw["template"]["spec"]),
        *_claim_problems(spec),
    )


def read_in_place_spec(raw: Json) -> tuple[InPlaceSpec | None, tuple[Problem, ...]]:
    try:
        spec = InPlaceSpec.model_validate(without_nulls(raw))
    except ValidationError as error:
        return None, problems_in(error)
    problems = [*_unknown_fields(spec, ("spec",)), *_replacement_problems(spec.replacement)]
    for index, ref in enumerate(spec.workload_refs):
        problems += _hook_problems(ref.hooks or Hooks(), ("spec", "workloadRefs", index, "hooks"))
    if spec.replacement.strategy not in IN_PLACE_STRATEGIES:
        problems.append(Problem(("spec", "replacement", "strategy"), NOT_IN_PLACE))
    if spec.replacement.replace_failed_after_seconds is not None:
        problems.append(Problem(("spec", "replacement", "replaceFailedAfterSeconds"), NEEDS_A_TEMPLATE))
    return spec, tuple(problems)


def problems_in(error: ValidationError) -> tuple[Problem, ...]:
    return tuple(Problem(("spec", *detail["loc"]), detail["msg"]) for detail in error.errors())


def _unknown_fields(model: BaseModel, at: Path) -> Iterator[Problem]:
    fields = {info.alias or name: getattr(model, name) for name, info in type(model).model_fields.items()}
    allowed = {name for kind, extra in _UNMODELLED.items() if isinstance(model, kind) for name in extra}
    for key in model.model_extra or ():
        if key not in allowed and (*at[-1:], key) != ("resources", "limits"):
            meant = resembling(key, fields)
            yield Problem((*at, key), f"unknown field; did you mean {meant}?" if meant else "unknown field")
    if isinstance(model, PodTemplate):
        # The API server judges the pod's spec, in a strict dry run.
        del fields["spec"]
    for key, value in fields.items():
        if isinstance(value, BaseModel):
            yield from _unknown_fields(value, (*at, key))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, BaseModel):
                    yield from _unknown_fields(item, (*at, key, index))


def _contradictions(spec: Spec, pod: Json) -> Iterator[Problem]:
    labels = (spec.template.metadata and spec.template.metadata.labels) or {}
    if not matches(spec.selector, labels):
        yield Problem(("spec", "selector"), "does not match spec.template.metadata.labels")
    for label in (names.HELPER, names.RETIRED):
        if label in labels:
            yield Problem(("spec", "template", "metadata", "labels", label), "is the operator's own label")
    if pod.get("restartPolicy", "Always") != "Always":
        yield Problem(("spec", "template", "spec", "restartPolicy"), "must be Always")
    if "activeDeadlineSeconds" in pod:
        yield Problem(("spec", "template", "spec", "activeDeadlineSeconds"), "is not supported")
    if (rolling := spec.update_strategy.rolling_update) and rolling.max_unavailable not in (None, 1):
        yield Problem(("spec", "updateStrategy", "rollingUpdate", "maxUnavailable"), "only 1 can be honoured")
    yield from _replacement_problems(spec.replacement)
    if spec.replacement.replace_failed_after_seconds is not None:
        hooks, at = spec.replacement.hooks, ("spec", "replacement", "replaceFailedAfterSeconds")
        if not hooks.join or not hooks.leave:
            yield Problem(at, "needs the join and leave hooks")
        elif hooks.leave.run_in != "Peer":
            yield Problem(at, "needs runIn: Peer in the leave hook: a failed member has no pod to run it in")


def _replacement_problems(replacement: Replacement) -> Iterator[Problem]:
    at = ("spec", "replacement")
    for side, amounts in replacement.helper_resources or ():
        for name, amount in amounts.items() if isinstance(amounts, dict) else ():
            if quantity(amount) is None:
                yield Problem((*at, "helperResources", side, name), "must be such as 100m or 64Mi")
    for field, problem in window_problems(replacement.window) if replacement.window else ():
        yield Problem((*at, "window", field), problem)
    yield from _hook_problems(replacement.hooks, (*at, "hooks"))


def _hook_problems(hooks: Hooks, at: Path) -> Iterator[Problem]:
    if hooks.handover and not hooks.is_leader:
        yield Problem((*at, "handover"), "needs the isLeader hook")
    if hooks.join and hooks.join.run_in == "Self":
        yield Problem((*at, "join", "runIn"), "must be Peer: the new group has no pod yet")


def _claim_problems(spec: Spec) -> Iterator[Problem]:
    seen = set()
    for index, claim in enumerate(spec.volume_claim_templates or ()):
        at = ("spec", "volumeClaimTemplates", index)
        if claim.metadata.name in seen:
            yield Problem((*at, "metadata", "name"), "is used twice")
        seen.add(claim.metadata.name)
        if (quantity(claim.spec.resources.requests.storage) or 0) <= 0:
            yield Problem((*at, "spec", "resources", "requests", "storage"), "must be a size such as 10Gi")
