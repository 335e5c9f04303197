"""The commands of docs/walkthrough.md, on real pods."""

import pytest

from e2e.lab.drivers.manual import follow, page


@pytest.mark.enrolled
def test_from_root_to_non_root(lab, namespace, operator, tmp_path):
    operator.start(replace=True)

    follow(page("walkthrough.md"), lab, namespace, tmp_path)

    replaced = [line["processGroupID"] for line in operator.lines("Replace process group")]
    assert replaced == ["journal-2", "journal-1", "journal-0", "diary-0"]
    assert not operator.lines("Restart process group")
