"""The operator's settings."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from changeover.api.names import DEFAULT_HELPER_IMAGE
from changeover.api.selectors import matches
from changeover.kube.kinds import ENROLLED, LABELLED
from changeover.reconcile.model.cluster import Cluster
from changeover.reconcile.model.objects import Kind
from changeover.reconcile.model.snapshot import Policy
from changeover.runtime.label_selector import read_selector

_selector = lru_cache(maxsize=1)(read_selector)


@dataclass
class Settings:
    """`replace`, `replacement_selector` and `log_level` change while it runs: see live_settings.py."""

    namespaces: tuple[str, ...] = ()
    """Empty means the context's namespace, unless `all_namespaces` is set."""
    all_namespaces: bool = False
    helper_image: str = DEFAULT_HELPER_IMAGE
    replace: bool = False
    replacement_selector: str = ""
    max_concurrent_replacements: int | None = None
    operator_namespace: str = ""
    """Where the Lease and the ConfigMap are. Empty means the pod's or the context's."""
    lease: str = ""
    lease_seconds: int = 15
    config_map: str = ""
    metrics_port: int = 0
    health_port: int = 0
    log_level: str = "info"
    resync_seconds: float = 60
    kubeconfig: Path | None = None
    context: str | None = None
    service_account: tuple[str, str] | None = None
    """The operator's own, which it learns from the API server at start."""
    skipped_namespaces: tuple[str, ...] = ()
    """Those of `namespaces` in which the operator lacks its rights now: see skipped_namespaces.py."""
    in_place_problem: str | None = None
    """Which rights for workloadRefs it lacked at start."""

    @property
    def watched(self) -> tuple[Kind, ...]:
        """The kinds that are watched by the cluster label."""
        return LABELLED if self.in_place_problem else (*LABELLED, *ENROLLED)

    @property
    def scopes(self) -> tuple[str | None, ...]:
        """What to list and watch: each namespace, or None for all of them."""
        if self.all_namespaces:
            return (None,)
        return tuple(name for name in self.namespaces if name not in self.skipped_namespaces)

    def policy_for(self, cluster: Cluster) -> Policy:
        replace = self.replace and matches(_selector(self.replacement_selector), cluster.labels)
        return Policy(
            replace, self.helper_image, self.service_account, self.in_place_problem, bool(self.lease)
        )
