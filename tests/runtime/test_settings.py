"""What a ConfigMap's data makes of the settings."""

import pytest

from changeover.runtime.live_settings import FLAG, LEVEL, SELECTOR, resolve

FLAGS = {FLAG: False, SELECTOR: "", LEVEL: "info"}
STAGED = {FLAG: True, SELECTOR: "stage=one", LEVEL: "debug"}


def test_keys_outrank_the_flags_and_a_removed_key_returns_to_its_flag():
    assert resolve({FLAG: "True\n", SELECTOR: "stage=one", LEVEL: "DEBUG"}, FLAGS, FLAGS) == (STAGED, {})
    assert resolve({}, FLAGS, STAGED) == (FLAGS, {})


@pytest.mark.parametrize(
    ("key", "text"), [(FLAG, "on"), (FLAG, ""), (SELECTOR, "a in"), ("replacementselector", "a"), ("x", "")]
)
def test_a_bad_entry_is_named_and_changes_nothing(key, text):
    values, problems = resolve({key: text}, FLAGS, STAGED)
    assert (values, list(problems)) == (STAGED, [key])


@pytest.mark.parametrize("bad", [{SELECTOR: "a in"}, {"selector": "stage=one"}])
def test_beside_a_bad_selector_the_flag_can_be_turned_off_but_not_on(bad):
    assert resolve({FLAG: "true", **bad}, FLAGS, FLAGS)[0] == FLAGS
    assert resolve({FLAG: "false", **bad}, FLAGS, STAGED)[0] == STAGED | {FLAG: False}


def test_a_bad_level_holds_up_nothing_else():
    values, problems = resolve({FLAG: "true", LEVEL: "loud"}, FLAGS, FLAGS | {LEVEL: "error"})
    assert values == {FLAG: True, SELECTOR: "", LEVEL: "error"}
    assert problems == {LEVEL: "'loud' is not one of debug, info, warning, error"}
