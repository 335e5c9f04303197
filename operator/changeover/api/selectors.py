"""Label selectors in their structured form."""

from collections.abc import Mapping

from changeover.api.embedded import Selector, SelectorRequirement

_TEXT = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in (selector.match_labels or {}).items()) and all(
        _holds(requirement, labels) for requirement in selector.match_expressions or ()
    )


def as_text(selector: Selector) -> str:
    terms = [f"{key}={value}" for key, value in sorted((selector.match_labels or {}).items())]
    terms += [
        _TEXT[r.operator].format(r.key, ",".join(r.values or ())) for r in selector.match_expressions or ()
    ]
    return ",".join(terms)


def _holds(requirement: SelectorRequirement, labels: Mapping[str, str]) -> bool:
    if requirement.operator in ("Exists", "DoesNotExist"):
        return (requirement.key in labels) == (requirement.operator == "Exists")
    return (labels.get(requirement.key) in (requirement.values or ())) == (requirement.operator == "In")
