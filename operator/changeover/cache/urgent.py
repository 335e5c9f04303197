"""Finds the clusters that should not wait until a large installation has been listed.

It compares each status with what the API server has cached. That is only a hint of where to look first.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from changeover.api import names
from changeover.api.names import Json
from changeover.cache.state import ClusterKey
from changeover.kube.client import Api
from changeover.kube.concurrency import all_of
from changeover.kube.kinds import RESOURCES
from changeover.kube.raw import dig
from changeover.kube.resources import CLUSTERS, PODS
from changeover.logs import log
from changeover.reconcile.model import Kind

_FEW_PODS = 500
"""So many are listed in less time than it takes to choose among them."""
_MOST_CLUSTERS = 32
"""Together they need one list of each kind. Several such rounds would take longer than listing everything."""
_NAME_COLUMN, _STATUS_COLUMN = 0, 2
_Generations = Mapping[tuple[str, str, str], int]
"""By namespace, kind and name."""


async def find_urgent(api: Api, scopes: Sequence[str | None]) -> list[ClusterKey]:
    """None if anything goes wrong. A proxy, for one, may answer with a table of other columns."""
    try:
        return await _find(api, scopes)
    except Exception as error:
        log.debug("Cannot tell which clusters are urgent", error=repr(error))
        return []


async def _find(api: Api, scopes: Sequence[str | None]) -> list[ClusterKey]:
    listed = await all_of(*(api.cached_items(CLUSTERS, scope) for scope in scopes))
    clusters = [cluster for items in listed for cluster in items]
    if sum(len(_groups_of(cluster)) for cluster in clusters) <= _FEW_PODS:
        return []
    tables = await all_of(*(api.cached_rows(PODS, scope, names.CLUSTER) for scope in scopes))
    running = [row[_NAME_COLUMN] for rows in tables for row in rows if row[_STATUS_COLUMN] == "Running"]
    return choose_urgent(clusters, running, await _generations(api, scopes, clusters))


def choose_urgent(
    clusters: Sequence[Json], running: Sequence[str], generations: _Generations
) -> list[ClusterKey]:
    """First those with a member down, then those that were edited.

    A table of pods has no namespaces, so a lost pod makes every cluster with a pod of that name urgent.
    """
    lost = Counter(name for cluster in clusters for name in _serving_pods(cluster)) - Counter(running)
    down = (
        cluster
        for cluster in clusters
        if any(group.get("state") == "InFlight" for group in _groups_of(cluster))
        or any(name in lost for name in _serving_pods(cluster))
    )
    edited = (cluster for cluster in clusters if _was_edited(cluster, generations))
    keys = ((each["metadata"]["namespace"], each["metadata"]["name"]) for each in (*down, *edited))
    return list(dict.fromkeys(keys))[:_MOST_CLUSTERS]


async def _generations(api: Api, scopes: Sequence[str | None], clusters: Sequence[Json]) -> _Generations:
    found = {}
    for kind in {Kind(entry["kind"]) for cluster in clusters for entry in _workloads_of(cluster)}:
        for scope in scopes:
            for item in await api.cached_items(RESOURCES[kind], scope, names.CLUSTER):
                metadata = item["metadata"]
                found[metadata["namespace"], kind.value, metadata["name"]] = metadata["generation"]
    return found


def _was_edited(cluster: Json, generations: _Generations) -> bool:
    metadata = cluster["metadata"]
    return metadata["generation"] != dig(cluster, "status", "observedGeneration") or any(
        generations.get((metadata["namespace"], entry["kind"], entry["name"]))
        != entry.get("observedGeneration")
        for entry in _workloads_of(cluster)
    )


def _serving_pods(cluster: Json) -> Iterator[str]:
    """A Deployment's pods have other names than their groups, and Kubernetes brings them back."""
    for group in _groups_of(cluster):
        if group.get("available") and not group.get("workload", "").startswith(Kind.DEPLOYMENT):
            yield group["id"]


def _groups_of(cluster: Json) -> Sequence[Json]:
    return dig(cluster, "status", "processGroups") or ()


def _workloads_of(cluster: Json) -> Sequence[Json]:
    entries = dig(cluster, "status", "workloads") or ()
    return [entry for entry in entries if entry.get("kind") in (Kind.STATEFULSET, Kind.DEPLOYMENT)]
