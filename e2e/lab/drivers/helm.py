"""Runs Helm on the project's chart, with an explicit kubeconfig and none of the user's Helm settings."""

import json
import os
from pathlib import Path

import yaml

from e2e.lab.clusters.lab import Lab
from e2e.lab.host.binaries import kubernetes_bin
from e2e.lab.host.operator_image import IMAGE_REPOSITORY, operator_image
from e2e.lab.host.processes import REPOSITORY, run
from e2e.lab.host.versions import IS_HELM_4
from e2e.lab.kube.client import Json

CHART = REPOSITORY / "helm"
GUARD_API = "--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"
APPLY_MODES = (
    {"server-side": ("--server-side=true",), "client-side": ("--server-side=false",)}
    if IS_HELM_4
    else {"client-side": ()}
)
"""The ways in which this Helm can apply a release, each with its flags for the install."""
_WAIT = ("--wait", "--timeout=5m")


def load_operator_image(lab: Lab) -> Json:
    """Build and load the image. Returns the values that make the chart use it, for helpers too."""
    image = operator_image()
    lab.load_image(image.archive)
    return {"image": {"repository": IMAGE_REPOSITORY, "tag": image.tag}}


class Release:
    def __init__(
        self, kubeconfig: Path, namespace: str, name: str = "changeover", chart: Path = CHART
    ) -> None:
        self.namespace, self.name = namespace, name
        self._kubeconfig, self._chart = kubeconfig, chart

    @property
    def user(self) -> str:
        """The operator, as the audit log has it."""
        return f"system:serviceaccount:{self.namespace}:{self.name}"

    def helm(self, *arguments: str | Path, values: Json | None = None) -> str:
        # HELM_KUBEAPISERVER and its like would outrank the kubeconfig.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HELM_")}
        return run(
            *(kubernetes_bin() / "helm", f"--kubeconfig={self._kubeconfig}", f"--namespace={self.namespace}"),
            *arguments,
            *([] if values is None else ["--values=-"]),
            input=json.dumps(values),
            env=environment | {"KUBECACHEDIR": str(self._kubeconfig.with_name("kubectl-cache"))},
        )

    def render(self, values: Json) -> list[Json]:
        """Every object, hooks included."""
        text = self.helm("template", self.name, self._chart, GUARD_API, values=values)
        return [each for each in yaml.safe_load_all(text) if each]

    def install(self, values: Json, *flags: str, wait: bool = True) -> str:
        """Returns what Helm prints, which ends in the chart's notes."""
        return self.helm("install", self.name, self._chart, *(_WAIT if wait else ()), *flags, values=values)

    def upgrade(self, *settings: str, wait: bool = True) -> str:
        """Each setting is an argument of --set."""
        flags = [*(_WAIT if wait else ()), *(f"--set={each}" for each in settings)]
        return self.helm("upgrade", self.name, self._chart, "--reset-then-reuse-values", *flags)

    def test(self) -> str:
        return self.helm("test", self.name, "--logs")

    def uninstall(self, *flags: str) -> str:
        return self.helm("uninstall", self.name, *flags)
