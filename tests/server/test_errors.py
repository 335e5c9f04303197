"""The API server's own failures get the right cause, whatever words the objects' names hold."""

import pytest

from changeover.api.causes import Cause
from changeover.kube.client import connect
from changeover.kube.errors import ApiError
from changeover.kube.exec import run_in_pod
from changeover.kube.resources import PODS
from e2e.lab.drivers.cluster import manifest
from e2e.lab.faults.admission import refusing

NAME = "denied-webhook-resize"


async def cause_of(kubeconfig, namespace, **fields):
    spec = manifest(claims=())["spec"]["template"]["spec"] | fields
    async with connect(kubeconfig, None) as api:
        with pytest.raises(ApiError) as failure:
            await api.create(PODS, namespace.name, {"metadata": {"name": NAME}, "spec": spec}, dry_run=True)
    return failure.value.cause


async def test_each_refusal_of_a_pod_has_its_cause(namespace):
    admin, viewer = namespace.kubeconfig, namespace.add_user("viewer", cluster_role="view").kubeconfig

    assert await cause_of(viewer, namespace) is Cause.NOT_PERMITTED
    assert await cause_of(admin, namespace, hostname="exceeded quota: denied") is Cause.INVALID
    assert await cause_of(admin, namespace, misspelt=True) is Cause.INVALID
    assert await cause_of(admin, namespace, serviceAccountName="cannot") is Cause.ADMISSION


@pytest.mark.validating_policy
async def test_a_policys_own_words_do_not_change_the_cause(namespace):
    with refusing(namespace, "true", 'User "x" cannot resize: exceeded quota: q'):
        assert await cause_of(namespace.kubeconfig, namespace) is Cause.ADMISSION


async def test_a_refused_exec_is_a_missing_right_although_it_brings_no_text(namespace):
    async with connect(namespace.add_user("viewer", cluster_role="view").kubeconfig, None) as api:
        with pytest.raises(ApiError) as failure:
            await run_in_pod(api, namespace.name, "db-0", "db", ["true"], 30)
    assert failure.value.cause is Cause.NOT_PERMITTED
