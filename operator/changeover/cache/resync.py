"""Fills the cache at start. Then finds what the watches miss, by listing metadata and comparing versions."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from changeover.api import names
from changeover.api.causes import Cause
from changeover.cache.state import ClusterKey, ClusterState, States
from changeover.kube.client import Api
from changeover.kube.errors import ApiError, KubeError
from changeover.kube.kinds import RESOURCES
from changeover.logs import log
from changeover.reconcile.model import Kind
from changeover.reconcile.model.objects import labels_of

_Versions = dict[tuple[Kind, str], str]
_SETTLE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 8
_EVENT_LAG_SECONDS = 0.5


class Resync:
    def __init__(self, api: Api, scopes: Sequence[str | None], kinds: Sequence[Kind], states: States) -> None:
        self._api, self._scopes, self._kinds, self._states = api, scopes, kinds, states

    async def load(self, wake: Callable[[ClusterKey], None]) -> bool:
        """Call it once the watches are open. If it fails, a later round finds what is missing."""
        try:
            for namespace in self._scopes:
                for kind in (Kind.CLUSTER, *self._kinds):
                    await self._store_all(namespace, kind)
        except KubeError as error:
            log.warning("Resync failed", error=str(error))
        # This verifies every cluster at once, which saves each a list of its own.
        return await self._round(wake)

    async def run(self, seconds: float, relisted: asyncio.Event, wake: Callable[[ClusterKey], None]) -> None:
        """Each period, and soon after a gap in a watch: nothing else tells what has happened in the gap."""
        pause = _SETTLE_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await relisted.wait()
                # Watches break together, and one round will do for all of them.
                await asyncio.sleep(min(pause, seconds))
            had_gap, pause = relisted.is_set(), min(2 * pause, _LONGEST_PAUSE_SECONDS)
            relisted.clear()
            if await self._round(wake):
                pause = _SETTLE_SECONDS
            elif had_gap:
                relisted.set()

    async def _store_all(self, namespace: str | None, kind: Kind) -> None:
        selector = "" if kind is Kind.CLUSTER else names.CLUSTER
        async for page in self._api.pages(RESOURCES[kind], namespace, selector, lean=True):
            # Emptied, so that two pages are never in memory together.
            for item in page.pop("items"):
                try:
                    self._states.apply(kind, item)
                except Exception:
                    # Its cluster's live read fails in the same way, and no other cluster is held up.
                    log.exception("Cannot read an object", kind=kind, name=item["metadata"]["name"])

    async def _round(self, wake: Callable[[ClusterKey], None]) -> bool:
        try:
            return await self._compare(wake)
        except KubeError as error:
            log.warning("Resync failed", error=str(error))
            return False

    async def _compare(self, wake: Callable[[ClusterKey], None]) -> bool:
        """Returns whether every namespace could be listed."""
        began, states = time.monotonic(), self._states
        before = {key: _known_versions(state) for key, state in states.items()}
        live: dict[ClusterKey, _Versions] = {}
        refused = set()
        for namespace in self._scopes:
            try:
                live |= await _live_versions(self._api, namespace, self._kinds, before)
            except ApiError as error:
                if error.cause is not Cause.NOT_PERMITTED or namespace is None:
                    raise
                # A namespace that was deleted takes its Role with it. The others still need their resync.
                refused.add(namespace)
                log.warning("Resync failed", namespace=namespace, error=str(error))
        differing = []
        for key in {*live, *states}:
            if key[0] in refused:
                continue
            state = states[key]
            if live.get(key, {}) == _known_versions(state):
                state.deleted_at_version.clear()
                state.verified |= state.unverified_since < began
                wake(key)
            else:
                differing.append(key)
        # Events that are on their way would make every busy cluster look wrong.
        await asyncio.sleep(_EVENT_LAG_SECONDS if differing else 0)
        for key in differing:
            state = states[key]
            state.missed_events |= _is_stale(before.get(key, {}), live.get(key, {}), _known_versions(state))
            wake(key)
        return not refused


def _is_stale(before: _Versions, live: _Versions, after: _Versions) -> bool:
    """Whether an object differs, and nothing has been heard of it since before the listing."""
    return any(before.get(key) == after.get(key) != live.get(key) for key in {*live, *after})


def _known_versions(state: ClusterState) -> _Versions:
    known: _Versions = {key: found.version for key, found in state.labelled.items()}
    if state.cluster:
        known[Kind.CLUSTER, state.name] = state.cluster.version
    if (Kind.STATEFULSET, state.name) in state.foreign_objects:
        known[Kind.STATEFULSET, state.name] = ""
    return known


async def _live_versions(
    api: Api, namespace: str | None, kinds: Sequence[Kind], known: Mapping[ClusterKey, _Versions]
) -> dict[ClusterKey, _Versions]:
    """What is the same as `known` shares its memory."""
    live: dict[ClusterKey, _Versions] = defaultdict(dict)
    same = {key: key for versions in known.values() for key in versions}
    for kind in dict.fromkeys((Kind.CLUSTER, *kinds, Kind.STATEFULSET)):
        # All StatefulSets, since one that only has a cluster's name is in that cluster's way.
        selector = "" if kind in (Kind.CLUSTER, Kind.STATEFULSET) else names.CLUSTER
        async for page in api.pages(RESOURCES[kind], namespace, selector, metadata_only=True, lean=True):
            for item in page.pop("items"):
                where, name, version = (
                    item["metadata"][key] for key in ("namespace", "name", "resourceVersion")
                )
                cluster = name if kind is Kind.CLUSTER else labels_of(item).get(names.CLUSTER)
                if kind is Kind.STATEFULSET and (Kind.CLUSTER, name) in live.get((where, name), ()):
                    live[where, name][kind, name] = ""
                if cluster:
                    key = same.get((kind, name), (kind, name))
                    earlier = known.get((where, cluster), {}).get(key)
                    live[where, cluster][key] = earlier if earlier and earlier == version else version
    return live
