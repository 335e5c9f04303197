"""A pytest plugin. It deselects, and counts aloud, the tests that the lab's versions cannot run."""

from collections import Counter

import pytest

from e2e.lab.host.versions import HAS_MUTATING_POLICIES, HAS_VALIDATING_POLICIES, IS_HELM_4

HEADING = "Deselected for these versions"
_MARKERS = {
    "enrolled": (HAS_VALIDATING_POLICIES, "enrolls a workload, which needs Kubernetes 1.30"),
    "mutating_policy": (HAS_MUTATING_POLICIES, "imitates a webhook with a policy of Kubernetes 1.34"),
    "validating_policy": (HAS_VALIDATING_POLICIES, "imitates a webhook with a policy of Kubernetes 1.30"),
    "before_policies": (not HAS_VALIDATING_POLICIES, "needs a Kubernetes older than 1.30"),
    "helm_4": (IS_HELM_4, "needs Helm 4, whose --wait includes custom resources"),
}
_COUNTS = pytest.StashKey[Counter[str]]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_COUNTS] = Counter()
    for marker, (_, meaning) in _MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """After -m and -k, so that the counts are of tests that would have run. Each counts once."""
    for marker, (can_run, _) in _MARKERS.items():
        if not can_run and (marked := [item for item in items if _applies(marker, item)]):
            items[:] = [item for item in items if item not in marked]
            config.hook.pytest_deselected(items=marked)
            config.stash[_COUNTS][marker] = len(marked)


def _applies(marker: str, item: pytest.Item) -> bool:
    """`unless=VALUE` exempts each case of the test that has this value among its parameters."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(
        "unless" not in mark.kwargs or mark.kwargs["unless"] not in parameters
        for mark in item.iter_markers(marker)
    )


def pytest_report_collectionfinish(config: pytest.Config) -> list[str]:
    counts = ", ".join(f"{count} {marker}" for marker, count in config.stash[_COUNTS].items())
    return [f"{HEADING}: {counts}"] if counts else []
