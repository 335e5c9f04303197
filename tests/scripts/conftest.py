"""Fixtures for running the helper scripts on real files."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from e2e.lab.binaries import busybox
from tests.scripts.sandbox import Sandbox


@pytest.fixture(scope="session")
def applets():
    """A directory that holds busybox's applets and nothing else."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"]).returncode:
        pytest.fail("These tests change owners and mount volumes. Run them as root, outside a container.")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        subprocess.run([busybox(), "--install", "-s", directory], check=True)
        yield Path(directory)


@pytest.fixture
def box(applets):
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(Path(directory), applets)
        yield sandbox
        sandbox.close()
