"""Runs programs so that none outlives the process that asked for it."""

import random
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from e2e.lab.host.errors import LabError
from e2e.lab.host.waiting import wait_until

REPOSITORY = Path(__file__).resolve().parents[3]
T = TypeVar("T")
Process = subprocess.Popen[bytes]


def python_module(name: str) -> list[str]:
    """The command that runs one of the lab's modules, from any folder."""
    return ["env", f"PYTHONPATH={REPOSITORY}", sys.executable, "-m", f"e2e.lab.{name}"]


def run(*command: str | Path, **options: Any) -> str:
    """Run a command to its end and return its output."""
    words = [str(word) for word in command]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    if result.returncode:
        output = (result.stdout + result.stderr)[-4000:]
        raise LabError(f"`{shlex.join(words)}` exited with {result.returncode}:\n{output}")
    return str(result.stdout)


def free_port() -> int:
    """A loopback port below the ephemeral range, so that no outgoing connection takes it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(15000, 30000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class ProcessSet:
    """Background processes and their scratch folder. Both go at `close`, or when this process dies."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="changeover-lab-"))
        self._running: dict[str, Process] = {}
        self._cleanup = subprocess.Popen(
            [*python_module("host.cleanup"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        assert self._cleanup.stdout
        self._group = int(self._cleanup.stdout.readline())

    def start(self, name: str, *command: str | Path, **options: Any) -> Process:
        """Start a process, in place of any earlier one of that name. Its output goes to NAME.log."""
        self.kill(name)
        with (self.folder / f"{name}.log").open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            process = subprocess.Popen(command, cwd=self.folder, process_group=self._group, **options)
        self._running[name] = process
        return process

    def pid(self, name: str) -> int:
        return self._running[name].pid

    def kill(self, name: str) -> None:
        if process := self._running.pop(name, None):
            process.kill()
            process.wait()

    @contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        self._running[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._running[name].send_signal(signal.SIGCONT)

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout: float = 120) -> T:
        """Wait, but give up at once, with its log, when one of the processes exits."""

        def check() -> T | None:
            for name, process in self._running.items():
                if process.poll() is not None:
                    ending = self.log(name)[-3000:]
                    raise LabError(f"{name} exited with {process.returncode} before {what}:\n{ending}")
            return condition()

        try:
            return wait_until(check, what, timeout)
        except AssertionError as error:
            logs = [f"--- {log.name}\n{self.log(log.stem)[-1000:]}" for log in self.folder.glob("*.log")]
            raise LabError("\n".join([str(error), *logs])) from None

    def close(self) -> None:
        if self._cleanup.returncode is None:
            self._cleanup.communicate()
        for name in list(self._running):
            self.kill(name)
