"""Runs `changeover run` against a namespace, as a user of its own, and collects its log."""

import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from e2e.lab.host.errors import LabError
from e2e.lab.host.processes import Process, ProcessSet
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import Namespace

HELPER_IMAGE = "localhost/busybox:1"


class Operator:
    """Its user may do anything in the namespace and, unless `everywhere`, nothing outside it.

    `executable`, `kubeconfig`, `scope`, `helper_image` and `environment` are read at each start.
    """

    def __init__(
        self,
        namespace: Namespace,
        *,
        executable: str | Path = Path(sys.executable).with_name("changeover"),  # noqa: B008
        kubeconfig: Path | None = None,
        everywhere: bool = False,
    ) -> None:
        user = namespace.add_user("operator", everywhere=everywhere)
        self.user = user.name
        self.executable = executable
        self.kubeconfig = kubeconfig or user.kubeconfig
        self.helper_image = HELPER_IMAGE
        self.environment: Mapping[str, str] = {}
        self.scope = f"--namespace={namespace.name}"
        self._processes = ProcessSet()
        self._stdout = self._processes.folder / "stdout"
        self._stdout.touch()
        self._process: Process | None = None

    @property
    def process(self) -> Process:
        if self._process is None:
            raise LabError("The operator has not been started. Call operator.start() first.")
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, *, replace: bool = False, args: Sequence[str] = (), wait: bool = True) -> Self:
        """Start it, stopping the earlier one first. `replace` is --replace-on-security-context-change."""
        if self.running:
            self.stop()
        starts = len(self.lines("Operator started"))
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("CHANGEOVER_")}
        with self._stdout.open("ab") as stdout:
            self._process = self._processes.start(
                "operator",
                *(self.executable, "run", "--kubeconfig", self.kubeconfig, self.scope),
                *("--helper-image", self.helper_image, "--metrics-port", "0", "--health-port", "0"),
                *(["--replace-on-security-context-change"] if replace else []),
                *args,
                stdout=stdout,
                env={
                    **inherited,
                    "KUBECONFIG": str(self.kubeconfig),
                    "TMPDIR": str(self._processes.folder),
                    **self.environment,
                },
            )
        if wait:
            wait_until(
                lambda: not self.running or self.lines("Operator started")[starts], "the operator to start"
            )
            if len(self.lines("Operator started")) == starts:
                raise LabError(
                    f"The operator exited with {self.process.returncode} at start:\n{self.output()}"
                )
        return self

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        self.thaw()
        return self.process.wait(timeout=30)

    def kill(self) -> None:
        self._processes.kill("operator")

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def lines(self, msg: str | None = None, **fields: object) -> list[Json]:
        """The JSON lines of all its runs so far that have this message and these fields."""
        wanted = fields if msg is None else {"msg": msg, **fields}
        found = []
        for text in self._stdout.read_text(errors="replace").splitlines():
            with suppress(json.JSONDecodeError):
                found.append(json.loads(text))
        return [line for line in found if isinstance(line, dict) and wanted.items() <= line.items()]

    def wait_for_line(self, msg: str, timeout: float = 60, **fields: object) -> Json:
        return wait_until(lambda: self.lines(msg, **fields), f"the log line {msg!r} {fields}", timeout)[-1]

    def output(self) -> str:
        """Everything it printed: standard output, then standard error."""
        errors = self._processes.log("operator") if self._process else ""
        return self._stdout.read_text(errors="replace") + errors

    def close(self) -> None:
        self._processes.close()
