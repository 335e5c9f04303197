"""Replaces what the watches have said about a cluster with what the API server says now."""

import asyncio

from changeover.api import names
from changeover.api.names import Json
from changeover.kube.client import Api
from changeover.kube.kinds import LABELLED, RESOURCES
from changeover.kube.resources import CLUSTERS
from changeover.reconcile.objects import Kind
from changeover.runtime.state import ClusterState

_MOST_SINGLE_READS = 5


async def read_live(api: Api, state: ClusterState) -> None:
    """Everything, if the state is not verified.

    Otherwise what others change: the cluster, its pods and claims.
    """
    everything = not state.verified
    kinds = LABELLED if everything else (Kind.POD, Kind.CLAIM)
    reads = [_read_cluster(api, state), *(_read_labelled(api, state, kind) for kind in kinds)]
    if everything:
        reads += [read_one(api, state, *key) for key in {(Kind.STATEFULSET, state.name), *state.strangers}]  # type: ignore[misc]
    # Every read ends before an error is raised, so that none changes the state during a later pass.
    for result in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
    state.verified = state.verified or everything


async def read_one(api: Api, state: ClusterState, kind: Kind, name: str) -> bool:
    """Returns whether the object exists."""
    before = state.labelled.get((kind, name))
    raw = await api.get(RESOURCES[kind], state.namespace, name)
    if raw:
        state.see(kind, raw)
    elif state.labelled.get((kind, name)) is before:
        state.drop((kind, name), 0)
    return raw is not None


async def _read_cluster(api: Api, state: ClusterState) -> None:
    before = state.cluster
    raw = await api.get(CLUSTERS, state.namespace, state.name)
    if state.cluster is not before:
        if raw:
            state.see_cluster(raw)
    elif not raw or not before or raw["metadata"]["resourceVersion"] != before.version:
        state.gone_at.pop(None, None)
        state.set_cluster(raw)


async def _read_labelled(api: Api, state: ClusterState, kind: Kind) -> None:
    """Compare versions first: nearly always, nothing has to be fetched."""
    marks = {key: at for key, at in state.gone_at.items() if key and key[0] is kind}
    before = {key[1]: found for key, found in state.labelled.items() if key[0] is kind}
    selector = f"{names.CLUSTER}={state.name}"
    items: list[Json] = []
    version = 0
    for metadata_only in (True, False) if before else (False,):
        items.clear()
        async for page in api.pages(RESOURCES[kind], state.namespace, selector, metadata_only=metadata_only):
            version = int(page["metadata"]["resourceVersion"])
            items += page["items"]
        live = {item["metadata"]["name"]: item for item in items}
        changed = [
            name
            for name, item in live.items()
            if not (known := state.labelled.get((kind, name)))
            or known.version != item["metadata"]["resourceVersion"]
        ]
        if len(changed) <= _MOST_SINGLE_READS:
            break
    # A version from before this read that is ahead of it means that versions have gone backwards, as after a
    # restore of etcd. What was known then must not outvote the read.
    for key, at in marks.items():
        if at > version and state.gone_at.get(key) == at:
            del state.gone_at[key]
    for name, seen in before.items():
        if name not in live and state.labelled.get((kind, name)) is seen:
            state.drop((kind, name), version)
    for name in changed:
        known = state.labelled.get((kind, name))
        if known and known is before.get(name) and int(known.version) > version:
            del state.labelled[kind, name]
        if metadata_only:
            await read_one(api, state, kind, name)
        else:
            state.see(kind, live[name])
