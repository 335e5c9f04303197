"""Allowing for the quota that the old pod frees."""

import pytest

from changeover.reconcile.quota import fits_without, usage_of

OLD = usage_of(
    {
        "initContainers": [{"resources": {"requests": {"cpu": "100m", "memory": "2Gi"}}}],
        "containers": [{"resources": {"requests": {"cpu": "250m", "memory": "512Mi"}}}] * 2,
    }
)


@pytest.mark.parametrize(
    ("resource", "requested", "used", "fits"),
    [
        ("pods", "1", "3", True),
        ("requests.cpu", "500m", "1500m", True),
        ("cpu", "501m", "1500m", False),
        ("requests.memory", "2Gi", "6Gi", True),
        ("limits.cpu", "1", "3", False),
    ],
)
def test_a_full_quota(resource, requested, used, fits):
    refusal = (
        f'pods "db-0" is forbidden: exceeded quota: q, requested: {resource}={requested}, '
        f"used: {resource}={used}, limited: {resource}={used}"
    )
    assert fits_without(refusal, OLD) is fits


def test_another_refusal_is_not_excused():
    assert not fits_without("failed quota: q: must specify limits.cpu", OLD)
