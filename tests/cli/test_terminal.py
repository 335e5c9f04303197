"""The command line as a process: start-up, names, completion, colour, pipes and signals."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from changeover.api.names import ROOT_REASON
from tests.cli.objects import workload

COMMAND = [sys.executable, "-m", "changeover"]


@pytest.mark.parametrize("args", [["--help"], ["diff", "in", "in"], ["audit", "-f", "in"]], ids=" ".join)
def test_offline_commands_import_nothing_heavy(write, loki, args):
    write("in", loki)
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *args]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "changeover.cli.main" in imported
    assert not imported & {"aiohttp", "kopf", "kubernetes"}


def test_version(cli):
    assert cli("--version").out == f"changeover {version('changeover')}\n"


def test_the_plugin_names_itself_as_it_is_typed(cli):
    assert cli("diff", "-h", program="kubectl-changeover").out.startswith("Usage: kubectl changeover diff ")


def test_shared_options_may_come_before_the_command(cli, write, loki):
    run = cli("-n", "audit", "-ojson", "audit", "-f", write("in", loki))
    assert run.data["containers"][0]["namespace"] == "audit"


def test_completion_in_a_shell(cli, monkeypatch):
    monkeypatch.setenv("_CHANGEOVER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "changeover audit --all")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert cli().out == "--all-namespaces\n"


@pytest.mark.parametrize(
    ("args", "lines"),
    [(["au"], ["audit", ":4"]), (["diff", "-o", "j"], ["json", ":4"]), (["diff", ""], [":0"])],
)
def test_completion_for_kubectl(cli, args, lines):
    assert cli(*args, program="kubectl_complete-changeover").out.splitlines() == lines


def test_colour_is_for_terminals_without_no_color(cli, write, loki, monkeypatch):
    args = ("audit", "-f", write("in", loki))
    piped = cli(*args).out
    assert "\x1b" not in piped
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32mnon-root" in cli(*args).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert cli(*args).out == piped


def test_text_from_a_manifest_is_printed_as_text_and_in_full(cli, write, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    text = "[red]a[/b] :smile: \x1b[2J\x9b\u202e " + "long " * 100 + "end"
    shown = r"[red]a[/b] :smile: \x1b[2J\x9b\u202e " + "long " * 100 + "end"
    write("in", [workload(annotations={ROOT_REASON: text})])
    assert shown in cli("audit", "-f", "in").out
    assert shown[:40] in cli("audit", "-f", text[:30]).err
    for output in ("json", "yaml"):
        assert cli("audit", "-f", "in", "-o", output).out.replace("\n", "").isprintable()


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_closed_pipe_ends_quietly_and_is_not_a_result(write, loki, output):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        command = [*COMMAND, "audit", "-f", write("in", loki), "-o", output]
        run = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (run.returncode, run.stderr) == (141, b"")


def test_ctrl_c_ends_quietly():
    def interruptible():
        # A background job inherits SIGINT as ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*COMMAND, "audit", "-f", "-"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=interruptible, **pipes) as process:
        # More than a pipe holds: once this returns, the command is reading.
        process.stdin.write(b"#" * 2**21)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)
