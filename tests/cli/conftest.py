"""Runs the command line in this process, in an empty folder, with no cluster to reach."""

import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from changeover.cli.main import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("TERM", "xterm")
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*args, stdin="", program="changeover"):
        monkeypatch.setattr(sys, "argv", [program, *args])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        code = 0
        try:
            main()
        except SystemExit as end:
            code = end.code
        result = Run(code, *capsys.readouterr())
        assert "Traceback" not in result.err
        return result

    return run


@pytest.fixture
def write():
    """Write text, bytes or a list of objects to a file, and return its name."""

    def to(name, content):
        if isinstance(content, list):
            content = yaml.safe_dump_all(content)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return to


@pytest.fixture
def loki():
    return (Path(__file__).parent / "fixtures/loki-backend.yaml").read_text()
