"""The versions of Kubernetes and Helm that a lab runs. LAB_KUBERNETES and LAB_HELM choose them."""

import os

from e2e.lab.host.errors import LabError

# Each is on conda-forge. The last of a kind is the default.
KUBERNETES_RELEASES = {"1.29": "1.29.4", "1.30": "1.30.3", "1.34": "1.34.3"}
HELM_RELEASES = {"3.14": "3.14.4", "4.2": "4.2.0"}


def _chosen(variable: str, releases: dict[str, str]) -> str:
    name = os.environ.get(variable) or list(releases)[-1]
    if name not in releases:
        raise LabError(f"{variable} is {name!r}. It must be one of {', '.join(releases)}.")
    return releases[name]


KUBERNETES_VERSION = _chosen("LAB_KUBERNETES", KUBERNETES_RELEASES)
HELM_VERSION = _chosen("LAB_HELM", HELM_RELEASES)


def is_at_least(version: str, oldest: str) -> bool:
    return [*map(int, version.split("."))] >= [*map(int, oldest.split("."))]


HAS_VALIDATING_POLICIES = is_at_least(KUBERNETES_VERSION, "1.30")
HAS_MUTATING_POLICIES = is_at_least(KUBERNETES_VERSION, "1.34")
HAS_CRASH_BACK_OFF_LIMIT = is_at_least(KUBERNETES_VERSION, "1.32")
HAS_EXPANSION_RECOVERY = is_at_least(KUBERNETES_VERSION, "1.32")
IS_HELM_4 = is_at_least(HELM_VERSION, "4")
