"""The demo: its story on the tests' lab, and the whole program, which starts a lab of its own."""

import re
import signal
import subprocess
import sys

import pytest

from e2e.demo.screen import Screen
from e2e.demo.story import tell
from e2e.lab.host.processes import REPOSITORY, run
from e2e.lab.host.waiting import wait_until
from e2e.test_lab import descendants, living_processes

pytestmark = pytest.mark.enrolled
DEMO = (sys.executable, "-m", "e2e.demo", "--lab")


def test_helm_takes_etcd_to_a_new_user_and_back_with_every_write(lab, capsys):
    screen = Screen()

    tell(lab, screen)

    output = capsys.readouterr().out
    assert not screen.failed, output
    assert output.count("FileSecurityContextChanged") == 6, output
    assert (output.count("belong to user 1000"), output.count("belong to user 2000")) == (6, 3)
    assert re.search(r"ok ([1-9]\d*) of \1 acknowledged writes read back", output)


@pytest.mark.slow
def test_on_simulated_pods_it_says_so_and_claims_nothing_about_data():
    output = run(*DEMO, "simulated", cwd=REPOSITORY)

    assert output.count("FileSecurityContextChanged") == 6
    assert "The pods were simulated" in output
    assert "belong to" not in output and "acknowledged" not in output


@pytest.mark.slow
@pytest.mark.real_node
def test_ctrl_c_in_the_middle_leaves_nothing(tmp_path_factory, monkeypatch):
    # A short name: the node's sockets lie in it.
    scratch = tmp_path_factory.mktemp("d")
    monkeypatch.setenv("TMPDIR", str(scratch))
    with subprocess.Popen([*DEMO, "real"], cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert any("Replace process group" in line for line in demo.stdout)
            processes = descendants(demo.pid)
            assert len(processes) > 10 and any(scratch.iterdir())
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate()

    assert demo.returncode == 130
    wait_until(lambda: not processes & living_processes().keys(), "the demo's processes to end")
    assert not list(scratch.iterdir())
