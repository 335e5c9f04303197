"""The commands of docs/campaign.md."""

from datetime import UTC, datetime, timedelta

import pytest

from e2e.lab.drivers.manual import follow, page
from tests.server.test_replacement_queue import limit


@pytest.mark.slow
@pytest.mark.enrolled
def test_a_fleet_moves_off_root_one_cluster_at_a_time(lab, namespace, operator, tmp_path):
    operator.start(replace=True, args=limit(1))
    # The page's window must be closed, on whichever day this runs.
    text = page("campaign.md").replace("0 2 * * SAT", f"0 2 * * {datetime.now(UTC) + timedelta(days=3):%w}")

    follow(text, lab, namespace, tmp_path)

    replaced = [line["processGroupID"] for line in operator.lines("Replace process group")]
    orders, carts = ["orders-1", "orders-0"], ["carts-1", "carts-0"]
    assert replaced[:4] in (orders + carts, carts + orders)
    assert replaced[4:] == ["logs-write-1", "logs-write-0", "logs-backend-1", "logs-backend-0"]
    assert not operator.lines("Restart process group")
    assert "statefulset/orders" in (tmp_path / "root.md").read_text()
