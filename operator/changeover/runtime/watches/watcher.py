"""Runs Kopf, only to watch: each event updates the cache and puts its cluster in the work queue."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any

import aiohttp
import kopf

from changeover.api import names
from changeover.cache.state import ClusterKey, States
from changeover.kube.client import Api
from changeover.kube.kinds import ENROLLED, LABELLED, RESOURCES
from changeover.kube.resources import Resource
from changeover.logs import log
from changeover.reconcile.model import Kind
from changeover.runtime.settings import Settings
from changeover.runtime.watches.health import WatchHealth

_RESTART_SECONDS = 1
_POLL_SECONDS = 0.02
_LONGEST_OPENING_SECONDS = 60
_STUCK_SECONDS = 10
_DEAD_SECONDS = 20


class _NoDiffBase(kopf.DiffBaseStorage):
    """Kopf would copy each object to compute changes that no handler here uses."""

    def build(self, **_: Any) -> Any:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


async def _list_nothing(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Kopf lists before it watches. It needs the list's resource version, but not its objects.

    It would take ten times as long over each as `cache/resync.py` does, and keep a kilobyte.
    """
    if "limit" in request.url.query:
        request.url = request.url.update_query(resourceVersion="0", fieldSelector="metadata.name=-")
    return await handler(request)


class Watcher:
    def __init__(
        self, api: Api, settings: Settings, states: States, wake: Callable[[ClusterKey], None]
    ) -> None:
        self._api, self._settings, self._states, self._wake = api, settings, states, wake
        self.on_start: Callable[[], None] = lambda: None
        """Called each time that Kopf has been started. It has then taken over SIGINT and SIGTERM."""
        self._scopes = settings.scopes
        self._kinds = (Kind.CLUSTER, *settings.watched)
        self.health = WatchHealth([RESOURCES[kind] for kind in self._kinds], self._scopes, api.on_reply)
        self._sessions: list[aiohttp.ClientSession] = []

    async def run(self) -> None:
        """Kopf gives up after an expired watch or a long outage, so it is started again, for ever."""
        while True:
            # Not kopf.operator(): on exit that cancels every task made after it started, the workers' too.
            spawning = asyncio.create_task(self._spawn())
            try:
                # Shielded: cancelled half-way, Kopf would leave tasks that nothing could stop.
                cause = await self._supervise(await asyncio.shield(spawning))
            finally:
                errors = await self._stop(await spawning)
            log.warning("Watching stopped, and starts again", error="; ".join(errors) or cause)
            await asyncio.sleep(_RESTART_SECONDS)

    async def wait_until_open(self) -> None:
        """Not for ever: a watch that opens later sets off a resync."""
        deadline = time.monotonic() + _LONGEST_OPENING_SECONDS
        while self.health.closed() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    def count_closed(self) -> int:
        """With the watches of skipped namespaces, so that the metric and its alert show them."""
        return len(self.health.closed()) + len(self._kinds) * len(self._settings.skipped_namespaces)

    def why_dead(self) -> str:
        dead = self.health.stuck(_DEAD_SECONDS)
        return f"cannot watch {', '.join(dead)}, although the API server answers" if dead else ""

    async def _spawn(self) -> Collection[asyncio.Task[Any]]:
        tasks = await kopf.spawn_tasks(
            registry=self._registry(),
            settings=_kopf_settings(),
            # Its default is made from the passwd entry, which an arbitrary UID does not have.
            identity="changeover",  # type: ignore[arg-type]
            standalone=True,
            clusterwide=self._settings.all_namespaces,
            namespaces=[scope for scope in self._scopes if scope],
        )
        self.on_start()
        return tasks

    async def _supervise(self, tasks: Collection[asyncio.Task[Any]]) -> str:
        """Returns why Kopf has to start again."""
        began = time.monotonic()
        while True:
            done, _ = await asyncio.wait(tasks, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            if done:
                return "Kopf ended"
            # Kopf never watches a kind that an API server, just restarted, did not yet list among its own.
            if (stuck := self.health.stuck(_STUCK_SECONDS)) and time.monotonic() > began + _STUCK_SECONDS:
                return f"not watching {', '.join(stuck)}"

    async def _stop(self, tasks: Collection[asyncio.Task[Any]]) -> list[str]:
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        while self._sessions:
            await self._sessions.pop().close()
        return [repr(result) for result in results if isinstance(result, Exception)]

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        # Kopf's own logins ignore exec plugins, and one 401 is fatal to them.
        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = self._api.session(_list_nothing)
            self.health.trace_requests(session)
            self._sessions = [*(each for each in self._sessions if not each.closed), session]
            return kopf.AiohttpSession(server=self._api.server, aiohttp_session=session)

        for kind in self._kinds:
            self._watch(registry, RESOURCES[kind], kind)
        return registry

    def _watch(self, registry: kopf.OperatorRegistry, resource: Resource, kind: Kind) -> None:
        # Only on.event, returning None: Kopf's other handlers write annotations and finalizers.
        @kopf.on.event(
            resource.group, resource.version, resource.plural, id=resource.plural, registry=registry
        )
        async def on_event(event: Any, **_: Any) -> None:
            if key := self._states.apply(kind, event["object"], gone=event["type"] == "DELETED"):
                self._wake(key)


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # Without scanning, Roles are enough: neither namespaces nor CRDs are read.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    settings.persistence.diffbase_storage = _NoDiffBase()
    # It also marks the lists for _list_nothing.
    settings.watching.chunk_size = 100
    # Kopf has a task for each object that has lately changed.
    settings.queueing.idle_timeout = 0.5
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 0.5
    settings.networking.request_timeout = 60
    # Short, so that watching resumes soon after an outage. When they run out, Kopf is started again.
    settings.networking.error_backoffs = (1, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3)
    for kind in (*LABELLED, *ENROLLED):
        resource = RESOURCES[kind]
        settings.watching.label_selectors[resource.group, resource.version, resource.plural] = names.CLUSTER
    return settings
