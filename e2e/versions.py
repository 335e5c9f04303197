"""`python -m e2e.versions` runs the tests that need a cluster, on each pair of Kubernetes and Helm.

Other arguments go to pytest.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import pytest

from e2e.lab.host.processes import REPOSITORY
from e2e.lab.host.versions import HELM_RELEASES, KUBERNETES_RELEASES
from e2e.lab.markers import HEADING

HELM_FOR_KUBERNETES = {"1.29": "3.14", "1.30": "3.14", "1.34": "4.2"}
SUITES = {
    "API server": ("tests/faults", "tests/server"),
    "one node": ("e2e", "--ignore=e2e/several_nodes", "--numprocesses=4"),
    "three nodes": ("e2e/several_nodes",),
}
_OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}


@dataclass(frozen=True)
class Result:
    title: str
    exit_code: int
    outcomes: Counter[str]
    deselected: Sequence[str]

    @property
    def failed(self) -> bool:
        """The selection may leave a suite empty."""
        return self.exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(self.outcomes.items()))
        verdict = f"FAILED (pytest exited with {self.exit_code})" if self.failed else "ok"
        return "\n    ".join([f"{self.title}: {verdict}, {counts or 'no test ran'}", *self.deselected])


def run_suite(title: str, kubernetes: str, arguments: Sequence[str]) -> Result:
    print(f"\n{title}", flush=True)
    command = [sys.executable, "-m", "pytest", *arguments]
    environment = {**os.environ, "LAB_KUBERNETES": kubernetes, "LAB_HELM": HELM_FOR_KUBERNETES[kubernetes]}
    # A run with workers does not say what they deselected.
    collected = subprocess.run(
        [*command, "--collect-only"], cwd=REPOSITORY, env=environment, capture_output=True, text=True
    )
    deselected = [line for line in collected.stdout.splitlines() if line.startswith(HEADING)]
    with TemporaryDirectory() as folder:
        report = Path(folder, "junit.xml")
        exit_code = subprocess.call([*command, f"--junitxml={report}"], cwd=REPOSITORY, env=environment)
        return Result(title, exit_code, _outcomes(report), deselected)


def _outcomes(report: Path) -> Counter[str]:
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    return Counter(
        next((_OUTCOMES[child.tag] for child in case if child.tag in _OUTCOMES), "passed") for case in cases
    )


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m e2e.versions", description=__doc__, allow_abbrev=False)
    parser.add_argument("--kubernetes", action="append", choices=HELM_FOR_KUBERNETES, help="default: each")
    parser.add_argument("--slow", action="store_true", help="also run the tests marked slow")
    options, for_pytest = parser.parse_known_args(arguments)
    if any(word.startswith(("--kubeconfig", "--context")) for word in for_pytest):
        parser.error("--kubeconfig and --context are not passed on: each version gets a cluster of its own.")
    selection = [*(() if options.slow else ("-m", "not slow")), *for_pytest]
    results = [
        run_suite(f"{_pair(kubernetes)}, {suite}", kubernetes, [*paths, *selection])
        for kubernetes in options.kubernetes or HELM_FOR_KUBERNETES
        for suite, paths in SUITES.items()
    ]
    print("\nSummary", *results, sep="\n")
    return int(any(result.failed for result in results) or not any(result.outcomes for result in results))


def _pair(kubernetes: str) -> str:
    helm = HELM_FOR_KUBERNETES[kubernetes]
    return f"Kubernetes {KUBERNETES_RELEASES[kubernetes]}, Helm {HELM_RELEASES[helm]}"


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
