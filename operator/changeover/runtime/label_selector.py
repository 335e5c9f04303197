"""Reads a label selector as `kubectl --selector` takes it."""

import re

from changeover.api.embedded import Selector

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}"
_VALUE = rf"\s*(?:{_NAME}\s*)?"
_FORMS = {
    "Exists": rf"({_KEY})()",
    "DoesNotExist": rf"!\s*({_KEY})()",
    "In": rf"({_KEY})(?:\s*==?({_VALUE})|\s+in\s*\(({_VALUE}(?:,{_VALUE})*)\))",
    "NotIn": rf"({_KEY})(?:\s*!=({_VALUE})|\s+notin\s*\(({_VALUE}(?:,{_VALUE})*)\))",
}
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_MOST_TERMS, _MOST_VALUES = 32, 128


def read_selector(text: str) -> Selector:
    """An empty one selects everything. Raises ValueError, which quotes the term that is wrong."""
    terms = _COMMA_OUTSIDE_BRACKETS.split(text) if text.strip() else []
    if len(terms) > _MOST_TERMS or any(term.count(",") >= _MOST_VALUES for term in terms):
        raise ValueError(f"it may have at most {_MOST_TERMS} terms of {_MOST_VALUES} values")
    return Selector.model_validate({"matchExpressions": [_read_term(term.strip()) for term in terms]})


def _read_term(term: str) -> dict[str, object]:
    for operator, form in _FORMS.items():
        if found := re.fullmatch(form, term, re.ASCII):
            key, *values = (part for part in found.groups() if part is not None)
            return {"key": key, "operator": operator, "values": [v.strip() for v in values[0].split(",")]}
    raise ValueError(f"{term!r} is none of key, !key, key=value, key!=value, key in (a,b), key notin (a,b)")
