"""The interface that the three kinds of lab share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from e2e.lab.host.binaries import kubernetes_bin
from e2e.lab.host.images import image_archive
from e2e.lab.host.processes import REPOSITORY
from e2e.lab.host.versions import HAS_VALIDATING_POLICIES
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.audit import AuditLog
from e2e.lab.kube.client import ApiError, Client
from e2e.lab.kube.namespace import Namespace

GUARD = REPOSITORY / "operator/changeover/install/guard.yaml"


class Lab(ABC):
    """A running cluster. `client` is its administrator."""

    description: str
    simulated = False

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self.client = Client(kubeconfig)

    @property
    @abstractmethod
    def audit(self) -> AuditLog: ...

    @abstractmethod
    def load_image(self, image: str | Path) -> None:
        """Make an image available to pods: one of the lab's by name, such as "debian", or an archive."""

    @property
    def environment(self) -> dict[str, str]:
        """This process's environment, with kubectl and helm on the path and aimed at the lab."""
        path = f"{kubernetes_bin()}{os.pathsep}{os.environ['PATH']}"
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig), "PATH": path}

    @contextmanager
    def namespace(self, prefix: str = "test") -> Iterator[Namespace]:
        """A fresh namespace. Leaving the block starts its deletion and does not wait for it."""
        metadata = {"generateName": f"{prefix}-"}
        created = self.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        namespace = Namespace(self.kubeconfig, created["metadata"]["name"])
        try:
            wait_until(lambda: namespace.get("ServiceAccount", "default"), "the default service account")
            yield namespace
        finally:
            namespace.discard()

    def install_crds(self) -> None:
        """And the guard, which works some seconds later: `Enrolled.enroll` waits for that."""
        for file in sorted((REPOSITORY / "crds").glob("*.yaml")):
            for crd in self.client.apply_yaml(file.read_text()):
                self._wait_for_kind(crd["spec"]["names"]["kind"])
        if HAS_VALIDATING_POLICIES:
            self.client.apply_yaml(GUARD.read_text())

    def _wait_for_kind(self, kind: str) -> None:
        def is_served() -> bool:
            try:
                return self.client.send("GET", self.client.path(kind)).ok
            except ApiError as error:
                # A server that lists from its cache answers so until it has filled it.
                if error.code == HTTPStatus.TOO_MANY_REQUESTS:
                    return False
                raise

        wait_until(is_served, f"the server to serve {kind}")

    @staticmethod
    def _archive(image: str | Path) -> Path:
        return image if isinstance(image, Path) else image_archive(image)
