from contextlib import ExitStack, closing

import pytest

from e2e.lab.clusters.three_nodes import three_node_lab
from e2e.lab.host.cache import locked
from e2e.several_nodes.rollout import Rollout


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


@pytest.fixture(params=["template", pytest.param("enrolled", marks=pytest.mark.enrolled)])
def form(request):
    return request.param


@pytest.fixture
def start_rollout(lab, namespace, form):
    """Makes a `Rollout`, from its remaining arguments. The test changes the user."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            closing(Rollout(lab, namespace, form, *args, **options))
        )
