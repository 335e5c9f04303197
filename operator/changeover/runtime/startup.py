"""Checks at start that the operator can work at all, and says in one sentence what to fix if it cannot."""

import asyncio
from collections.abc import Iterator, Mapping

from changeover.kube.client import Api
from changeover.kube.errors import ApiError, KubeError
from changeover.kube.resources import (
    ACCESS_REVIEWS,
    BUDGETS,
    CLAIMS,
    CLUSTERS,
    EVENTS,
    PODS,
    REVISIONS,
    SELF_REVIEWS,
    STATEFULSETS,
    Resource,
)
from changeover.runtime.settings import Settings

_ALL = ("get", "list", "watch", "create", "patch", "delete")
PERMISSIONS: Mapping[tuple[Resource, str], tuple[str, ...]] = {
    (CLUSTERS, ""): ("get", "list", "watch"),
    (CLUSTERS, "status"): ("patch",),
    (PODS, ""): _ALL,
    (PODS, "eviction"): ("create",),
    (PODS, "log"): ("get",),
    (CLAIMS, ""): _ALL,
    (REVISIONS, ""): _ALL,
    (STATEFULSETS, ""): ("get", "list"),
    (BUDGETS, ""): ("list",),
    (EVENTS, ""): ("create",),
}
"""By resource and subresource, in each watched namespace. pods/exec is needed only for hooks."""


async def check_access(api: Api, settings: Settings) -> None:
    try:
        wanted = list(_wanted(settings))
        allowed = await asyncio.gather(
            *(_is_allowed(api, attributes) for attributes in wanted), return_exceptions=True
        )
        for result in allowed:
            if isinstance(result, BaseException):
                raise result
        if missing := [attributes for attributes, ok in zip(wanted, allowed, strict=True) if not ok]:
            raise KubeError(_lacks(missing))
        await api.send("list", CLUSTERS, settings.scopes[0], query={"limit": "1"})
    except ApiError as error:
        if error.code == 404:
            raise KubeError(
                "The StatefulCluster CRD is not installed: run `changeover crd | kubectl apply -f -`."
            ) from error
        if error.code == 401:
            raise KubeError(
                f"The API server at {api.server} rejects the credentials: log in again, or check the kubeconfig."
            ) from error
        raise


async def own_service_account(api: Api) -> tuple[str, str] | None:
    review = await api.create(
        SELF_REVIEWS, None, {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    )
    match review["status"]["userInfo"]["username"].split(":"):
        case ["system", "serviceaccount", namespace, name]:
            return namespace, name
    return None


def _wanted(settings: Settings) -> Iterator[dict[str, str]]:
    for namespace in settings.scopes:
        for (resource, subresource), verbs in PERMISSIONS.items():
            for verb in verbs:
                yield {
                    "namespace": namespace or "",
                    "verb": verb,
                    "group": resource.group,
                    "resource": resource.plural,
                    "subresource": subresource,
                }


async def _is_allowed(api: Api, attributes: dict[str, str]) -> bool:
    review = await api.create(ACCESS_REVIEWS, None, {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])


def _lacks(missing: list[dict[str, str]]) -> str:
    namespace = missing[0]["namespace"]
    verbs: dict[str, list[str]] = {}
    for each in missing:
        if each["namespace"] == namespace:
            verbs.setdefault("/".join(filter(None, (each["resource"], each["subresource"]))), []).append(
                each["verb"]
            )
    listed = "; ".join(f"{', '.join(names)} {resource}" for resource, names in verbs.items())
    where, role = (
        (f"in the namespace {namespace}", "Role") if namespace else ("in all namespaces", "ClusterRole")
    )
    return f"The operator may not {listed} {where}: grant that in a {role}, or change --namespace."
