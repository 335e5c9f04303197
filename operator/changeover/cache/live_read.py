"""Replaces what the watches have said about a cluster with what the API server says now."""

from collections.abc import Set

from changeover.api.causes import Cause
from changeover.cache.listings import Listings
from changeover.cache.state import ClusterState, ObjectKey, version_of
from changeover.kube.client import Api
from changeover.kube.concurrency import a_few_at_a_time, all_of
from changeover.kube.errors import ApiError
from changeover.kube.kinds import LABELLED, RESOURCES
from changeover.kube.resources import CLUSTERS
from changeover.reconcile.model import Kind

_KINDS_OF = {Kind.STATEFULSET: [Kind.STATEFULSET], Kind.DEPLOYMENT: [Kind.DEPLOYMENT, Kind.REPLICASET]}
_MOST_SINGLE_READS = 5
MOST_READS_BY_NAME = 40


class LiveReader:
    def __init__(self, api: Api) -> None:
        self._api, self._listings = api, Listings(api)

    async def read_all(self, state: ClusterState) -> None:
        labelled = (self._read_labelled(state, kind) for kind in LABELLED)
        await all_of(_read_cluster(self._api, state), self._read_unwatched(state), *labelled)
        if state.cluster and (keys := state.cluster.workload_keys):
            kinds = {kind for key in keys for kind in _KINDS_OF[key[0]]}
            await all_of(*(self._read_if_permitted(state, kind) for kind in kinds))
        state.verified, state.spec_changed = True, False

    async def read_some(self, state: ClusterState, keys: Set[ObjectKey]) -> None:
        """The cluster and these objects. By name, that costs the same however full the namespace is."""
        reads = [self._read_cluster_if_changed(state)]
        if state.spec_changed:
            state.spec_changed = False
            reads.append(self._read_unwatched(state))
        for kind in {kind for kind, _ in keys}:
            wanted = [key for key in keys if key[0] is kind]
            if len(wanted) > MOST_READS_BY_NAME:
                reads.append(self._read_labelled(state, kind))
            else:
                reads.append(a_few_at_a_time(self._read_if_newer(state, key) for key in wanted))
        await all_of(*reads)

    async def _read_cluster_if_changed(self, state: ClusterState) -> None:
        """Its status grows with the cluster."""
        before = state.cluster
        raw = await self._api.get(CLUSTERS, state.namespace, state.name, metadata_only=True)
        if not raw or not before or raw["metadata"]["resourceVersion"] != before.version:
            await _read_cluster(self._api, state)

    async def _read_if_permitted(self, state: ClusterState, kind: Kind) -> None:
        """Without the right, the cluster's status has to say so."""
        try:
            await self._read_labelled(state, kind)
        except ApiError as error:
            if error.cause is not Cause.NOT_PERMITTED:
                raise

    async def _read_unwatched(self, state: ClusterState) -> None:
        keys = {(Kind.STATEFULSET, state.name), *state.foreign_objects}
        await a_few_at_a_time(read_one(self._api, state, *key) for key in keys)

    async def _read_if_newer(self, state: ClusterState, key: ObjectKey) -> None:
        before = state.labelled.get(key)
        raw = before and await self._api.get(RESOURCES[key[0]], state.namespace, key[1], metadata_only=True)
        if raw and before and version_of(raw) < int(before.version):
            # Versions have gone backwards. Only a list can put that right.
            state.mark_unverified()
        elif not raw or not (known := state.labelled.get(key)) or int(known.version) < version_of(raw):
            await read_one(self._api, state, *key)

    async def _read_labelled(self, state: ClusterState, kind: Kind) -> None:
        """Compare versions first: nearly always, nothing has to be fetched."""
        deletions = {key: at for key, at in state.deleted_at_version.items() if key and key[0] is kind}
        before = {key[1]: found for key, found in state.labelled.items() if key[0] is kind}
        for metadata_only in (True, False) if before else (False,):
            items, version = await self._listings.of(
                state.namespace, state.name, kind, metadata_only=metadata_only
            )
            live = {item["metadata"]["name"]: item for item in items}
            have = {name: found.version for (its, name), found in state.labelled.items() if its is kind}
            changed = [name for name in live if have.get(name) != live[name]["metadata"]["resourceVersion"]]
            if len(changed) <= _MOST_SINGLE_READS:
                break
        # A version from before this read that is ahead of it means that versions have gone backwards, as
        # after a restore of etcd. What was known then must not outvote the read.
        for key, at in deletions.items():
            if at > version and state.deleted_at_version.get(key) == at:
                del state.deleted_at_version[key]
        for name, seen in before.items():
            if name not in live and state.labelled.get((kind, name)) is seen:
                state.drop((kind, name), version)
        for name in changed:
            known = state.labelled.get((kind, name))
            if known and known is before.get(name) and int(known.version) > version:
                del state.labelled[kind, name]
            if metadata_only:
                await read_one(self._api, state, kind, name)
            else:
                state.store(kind, live[name])


async def read_one(api: Api, state: ClusterState, kind: Kind, name: str) -> bool:
    """Returns whether the object exists."""
    before = state.labelled.get((kind, name))
    raw = await api.get(RESOURCES[kind], state.namespace, name)
    if raw:
        state.store(kind, raw)
    elif kind is Kind.CLUSTER:
        state.set_cluster(None)
    elif state.labelled.get((kind, name)) is before:
        state.drop((kind, name), 0)
    return raw is not None


async def _read_cluster(api: Api, state: ClusterState) -> None:
    before = state.cluster
    raw = await api.get(CLUSTERS, state.namespace, state.name)
    if state.cluster is not before:
        if raw:
            state.store_cluster(raw)
    elif not raw or not before or raw["metadata"]["resourceVersion"] != before.version:
        state.deleted_at_version.pop(None, None)
        state.set_cluster(raw)
