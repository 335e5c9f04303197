"""--replacement-selector takes what kubectl takes."""

import pytest

from changeover.api.selectors import matches
from changeover.runtime.label_selector import read_selector

LABELS = {"stage": "one", "example.com/team": "db", "empty": ""}


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        (" ", True),
        ("stage=one", True),
        ("stage == two", False),
        ("stage!=one", False),
        ("absent!=one", True),
        ("stage in (two, one),example.com/team", True),
        ("stage notin(one,two)", False),
        ("absent notin (one)", True),
        ("!absent , stage", True),
        ("!stage", False),
        ("empty=", True),
        ("absent=", False),
        ("stage=one,stage=two", False),
    ],
)
def test_what_it_selects(text, selected):
    assert matches(read_selector(text), LABELS) is selected


@pytest.mark.parametrize(
    "text",
    [
        "a,",
        "=b",
        "a=b=c",
        "a: b",
        "a in b",
        "a in (b",
        "a b",
        "!a=b",
        "a=-b",
        "é",
        "A.com/a",
        "a" * 64,
        "a>1",
    ],
)
def test_what_it_refuses(text):
    with pytest.raises(ValueError, match="is none of"):
        read_selector(text)
