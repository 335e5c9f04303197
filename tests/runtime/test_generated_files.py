"""What `make crds` writes is up to date."""

import subprocess
import sys

import pytest
import yaml

from e2e.lab.host.processes import REPOSITORY


@pytest.mark.parametrize("folder", ["crds", "helm/files"])
def test_the_committed_definition_is_not_stale(folder):
    printed = subprocess.check_output([sys.executable, "-m", "changeover", "crd"], text=True)

    assert printed == (REPOSITORY / folder / "statefulclusters.yaml").read_text(), "run `make crds`"


def test_the_chart_has_a_current_copy_of_each_install_file_and_no_other():
    source, copy = (
        {file.name: file.read_text() for file in (REPOSITORY / folder).glob("*.yaml")}
        for folder in ("operator/changeover/install", "helm/files/install")
    )

    assert source
    assert copy == source, "edit the file in operator/changeover/install, then run `make crds`"


def test_the_definition_says_that_a_groups_data_includes_shared_claims():
    definition = yaml.safe_load((REPOSITORY / "crds/statefulclusters.yaml").read_text())
    status = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    data = status["properties"]["processGroups"]["items"]["properties"]["data"]

    assert "under StopAll, its shared ones" in data["properties"]["files"]["description"]
