"""Format 1's exit codes, JSON keys, log lines and metrics all still come out of a real run."""

import pytest

from e2e.lab.host.processes import REPOSITORY
from tests.upgrade.observed_interface import Tour


@pytest.mark.mutating_policy
def test_nothing_that_format_1_reported_is_removed_or_renamed(lab, namespace, operator, tmp_path):
    recorded = (REPOSITORY / "tests/upgrade/format-1/observed.txt").read_text().splitlines()
    gone = sorted(set(recorded) - Tour(lab, namespace, operator, tmp_path).take())
    assert not gone, "\n".join(["These no longer hold:", *gone])
