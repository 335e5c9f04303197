"""The watches, cache, queue and reconciler, which run only while this process may write.

Each run starts with an empty cache: what an earlier one knew may be out of date.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from changeover.cache.resync import Resync
from changeover.cache.state import ClusterKey, States
from changeover.cache.urgent import find_urgent
from changeover.controller.queue import WorkQueue
from changeover.controller.reconciler import Reconciler
from changeover.controller.replacement_queue import ReplacementQueue
from changeover.kube.client import Api
from changeover.runtime.settings import Settings
from changeover.runtime.watches.watcher import Watcher

_HEAD_START_SECONDS = 10
_POLL_SECONDS = 0.02


class ActiveController:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._resync_seconds = settings.resync_seconds
        self.states, self.queue = States(), WorkQueue()
        self.watcher = Watcher(api, settings, self.states, self._wake)
        self._api, self._scopes = api, settings.scopes
        self._replacements = ReplacementQueue(settings.max_concurrent_replacements, self.queue.add)
        self.reconciler = Reconciler(api, settings.policy_for, self.states, self.queue, self._replacements)
        self._resync = Resync(api, settings.scopes, settings.watched, self.states)
        self._urgent: list[ClusterKey] = []
        self.is_reconciling = False

    async def run(self, on_listed: Callable[[], None]) -> None:
        """Until it is cancelled. Any write may be the last, so there is nothing to drain."""
        relisted = self.watcher.health.relisted
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self.watcher.run())
                group.create_task(self.queue.run(self.reconciler.reconcile))
                await self._begin_with_urgent()
                await self.watcher.wait_until_open()
                relisted.clear()
                if not await self._resync.load(self._wake):
                    relisted.set()
                group.create_task(self._resync.run(self._resync_seconds, relisted, self._wake))
                group.create_task(self._replacements.list_clusters(self._api, self._scopes))
                self.is_reconciling = True
                self.wake_all()
                on_listed()
        finally:
            for state in self.states.values():
                state.forget_answers()  # which ends its hooks

    def wake_all(self) -> None:
        for key in self.states:
            self._wake(key)

    def _wake(self, key: ClusterKey) -> None:
        """Until everything is listed, a cluster would look incomplete, and need lists of its own."""
        if self.is_reconciling or key in self._urgent:
            self.queue.add(key)

    async def _begin_with_urgent(self) -> None:
        """They get a head start for their live reads, since listing everything keeps the API server busy."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START_SECONDS):
                self._urgent = await find_urgent(self._api, self._scopes)
                states = [self.states[key] for key in self._urgent]
                for state in states:
                    state.missed_events = True
                self.wake_all()
                while not all(state.verified for state in states):
                    await asyncio.sleep(_POLL_SECONDS)
