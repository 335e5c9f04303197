"""The work queue: each cluster is reconciled by one worker at a time, and backs off on its own."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from changeover.cache.state import ClusterKey
from changeover.kube.errors import ApiError, KubeError
from changeover.logs import log

WORKERS = 32
_FIRST_BACK_OFF_SECONDS = 0.1
_LONGEST_BACK_OFF_SECONDS = 30
_LONGEST_RECONCILE_SECONDS = 300


class WorkQueue:
    def __init__(self, longest_reconcile_seconds: float = _LONGEST_RECONCILE_SECONDS) -> None:
        self._longest = longest_reconcile_seconds
        self._workers: list[asyncio.Task[None]] = []
        self._began: dict[ClusterKey, float] = {}
        self.on_failure: Callable[[], None] = lambda: None
        self._ready: asyncio.Queue[ClusterKey] = asyncio.Queue()
        self._wanted: set[ClusterKey] = set()
        self._busy: set[ClusterKey] = set()
        """Being reconciled, or backing off."""
        self._timers: dict[ClusterKey, asyncio.TimerHandle] = {}
        self._failures: Counter[ClusterKey] = Counter()

    def __len__(self) -> int:
        return len(self._wanted)

    @property
    def load(self) -> int:
        """The clusters that wait for a worker, or have one."""
        return len(self._wanted) + len(self._began)

    def add(self, key: ClusterKey) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._ready.put_nowait(key)

    def reset_back_off(self, key: ClusterKey) -> None:
        self._failures.pop(key, None)

    def why_dead(self) -> str:
        if any(worker.done() for worker in self._workers):
            return "a worker of the queue has ended"
        for (namespace, name), began in self._began.items():
            if time.monotonic() > began + 2 * self._longest:
                return f"the reconcile of {namespace}/{name} hangs and cannot be cancelled"
        return ""

    async def run(self, reconcile: Callable[[ClusterKey], Awaitable[float | None]]) -> None:
        """`reconcile` returns the time at which it wants to be called again, if any."""
        async with asyncio.TaskGroup() as workers:
            self._workers = [workers.create_task(self._work(reconcile)) for _ in range(WORKERS)]

    async def _work(self, reconcile: Callable[[ClusterKey], Awaitable[float | None]]) -> None:
        loop = asyncio.get_running_loop()
        while True:
            key = await self._ready.get()
            self._wanted.discard(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            self._began[key] = time.monotonic()
            try:
                # Without a limit, clusters that hang would in the end hold every worker.
                async with asyncio.timeout(self._longest):
                    moment = await reconcile(key)
            except Exception as error:
                self._wanted.add(key)
                loop.call_later(self._back_off(key, error), self._release, key)
                continue
            finally:
                del self._began[key]
            self.reset_back_off(key)
            if moment is not None:
                self._timers[key] = loop.call_later(max(moment - time.time(), 0) + 0.01, self.add, key)
            self._release(key)
            # A cluster with nothing to do awaits nothing, and a long queue of them must not starve the loop.
            await asyncio.sleep(0)

    def _release(self, key: ClusterKey) -> None:
        self._busy.discard(key)
        if key in self._wanted:
            self._ready.put_nowait(key)

    def _back_off(self, key: ClusterKey, error: Exception) -> float:
        delay = min(_FIRST_BACK_OFF_SECONDS * 2.0 ** min(self._failures[key], 16), _LONGEST_BACK_OFF_SECONDS)
        if isinstance(error, ApiError):
            delay = max(delay, min(error.retry_after or 0, _LONGEST_BACK_OFF_SECONDS))
        self._failures[key] += 1
        self.on_failure()
        expected = isinstance(error, KubeError | TimeoutError)
        cause = f"no result within {self._longest:g} s" if isinstance(error, TimeoutError) else str(error)
        (log.warning if expected else log.exception)(
            "Reconcile failed", namespace=key[0], cluster=key[1], error=cause, retry_seconds=delay
        )
        return delay
