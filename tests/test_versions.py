"""`make versions` and the choice of a lab's versions, without a cluster."""

import os
import subprocess
import sys

import pytest

from e2e import versions
from e2e.lab.host.binaries import control_plane_program
from e2e.lab.host.errors import LabError
from e2e.lab.host.processes import REPOSITORY

SUITE = """
import pytest
from e2e.lab.host.versions import HELM_VERSION, KUBERNETES_VERSION

def test_fails_on_the_oldest():
    assert (KUBERNETES_VERSION, HELM_VERSION) == ("1.30.3", "3.14.4")

@pytest.mark.enrolled(unless="template")
@pytest.mark.parametrize("form", ["template", "StatefulSet"])
def test_either_form(form): ...

@pytest.mark.enrolled
@pytest.mark.slow
def test_slow(): ...
"""


def test_it_goes_on_after_a_failure_and_counts_what_it_deselects(tmp_path, monkeypatch, capsys):
    (tmp_path / "test_suite.py").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p e2e.lab.markers\nmarkers = slow")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(versions, "SUITES", {"suite": (str(tmp_path),)})

    assert versions.main(["--kubernetes=1.29", "--kubernetes=1.30"]) == 1

    assert capsys.readouterr().out.partition("Summary\n")[2].splitlines() == [
        "Kubernetes 1.29.4, Helm 3.14.4, suite: FAILED (pytest exited with 1), 1 failed, 1 passed",
        "    Deselected for these versions: 1 enrolled",
        "Kubernetes 1.30.3, Helm 3.14.4, suite: ok, 3 passed",
    ]


@pytest.mark.parametrize("variable", ["LAB_KUBERNETES", "LAB_HELM"])
def test_an_unknown_version_is_refused_by_name(variable):
    command = (sys.executable, "-c", "import e2e.lab.host.versions")
    ended = subprocess.run(command, cwd=REPOSITORY, env=os.environ | {variable: "2"}, capture_output=True)
    assert ended.returncode and f"{variable} is '2'. It must be one of" in ended.stderr.decode()


def test_another_etcd_can_be_named_and_must_exist(monkeypatch):
    monkeypatch.setenv("LAB_ETCD", sys.executable)
    assert str(control_plane_program("etcd")) == sys.executable
    monkeypatch.setenv("LAB_ETCD", "no-such-etcd")
    with pytest.raises(LabError, match="LAB_ETCD is 'no-such-etcd'"):
        control_plane_program("etcd")
