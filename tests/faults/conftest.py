"""The fault suites get a real control plane with simulated nodes, one for each pytest process."""

import pytest

from e2e.lab.fixtures import *  # noqa: F403
from e2e.lab.simulated import simulated_lab


@pytest.fixture(scope="session")
def lab():
    with simulated_lab() as started:
        yield started
