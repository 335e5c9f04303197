import pytest

from e2e.lab.clusters.three_nodes import three_node_lab
from e2e.lab.host.cache import locked


@pytest.fixture
def lab(pytestconfig, tmp_path_factory):
    """A fresh `ThreeNodeLab`. It goes with the test, so a test may leave its nodes dead or cordoned.

    `namespace`, `operator`, `proxy` and `observer` are built on it, as everywhere in e2e/.
    """
    if pytestconfig.getoption("kubeconfig", None):
        pytest.skip("It kills nodes, so it runs only on a lab that it started.")
    base = tmp_path_factory.getbasetemp()
    meeting_place = base.parent if hasattr(pytestconfig, "workerinput") else base
    with locked(meeting_place / "three-nodes.lock"), three_node_lab() as started:
        yield started
