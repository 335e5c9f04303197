"""The operator's settings."""

from dataclasses import dataclass
from pathlib import Path

from changeover.api.names import DEFAULT_HELPER_IMAGE
from changeover.reconcile.cluster import Cluster
from changeover.reconcile.snapshot import Policy


@dataclass
class Settings:
    namespaces: tuple[str, ...] = ()
    """Empty means the context's namespace, unless `all_namespaces` is set."""
    all_namespaces: bool = False
    helper_image: str = DEFAULT_HELPER_IMAGE
    replace: bool = False
    metrics_port: int = 0
    health_port: int = 0
    log_level: str = "info"
    resync_seconds: float = 60
    kubeconfig: Path | None = None
    context: str | None = None
    service_account: tuple[str, str] | None = None
    """The operator's own, which it learns from the API server at start."""

    @property
    def scopes(self) -> tuple[str | None, ...]:
        """What to list and watch: each namespace, or None for all of them."""
        return (None,) if self.all_namespaces else self.namespaces

    def policy_for(self, cluster: Cluster) -> Policy:
        return Policy(self.replace, self.helper_image, self.service_account)
