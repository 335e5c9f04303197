"""What the metrics serve before anything has happened."""

import pytest

from changeover.runtime.monitoring.metrics import Metrics
from changeover.runtime.monitoring.probes import RunningParts
from changeover.runtime.settings import Settings


@pytest.mark.parametrize("reason", ["FileSecurityContextChanged", "Requested", "SharedClaim", "MemberFailed"])
def test_a_replacement_is_counted_from_zero_so_that_its_first_failure_raises_the_alert(reason):
    value = Metrics(RunningParts(Settings())).registry.get_sample_value
    labels = {"reason": reason, "strategy": "Reown", "result": "Failed"}
    assert value("changeover_replacements_total", labels) == 0
    assert value("changeover_disruptions_total", {"action": "Replace", "reason": reason}) == 0
