"""Whether each watch is open. Kopf does not say, so this traces the requests that it makes."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from types import SimpleNamespace

import aiohttp

from changeover.kube.resources import Resource

_SLOW_SECONDS = 1


@dataclass
class _Watch:
    name: str
    plural: str
    response: aiohttp.ClientResponse | None = None
    refused: bool = False
    listed: bool = False
    """Since it was last open."""
    last_ok_at: float = field(default_factory=time.monotonic)
    """When it was last open, being listed, or kept shut by an API server that was away."""

    @property
    def is_open(self) -> bool:
        return self.response is not None and not self.response.closed


class WatchHealth:
    def __init__(
        self,
        resources: Sequence[Resource],
        scopes: Iterable[str | None],
        on_reply: Callable[[str, str, int], None],
    ) -> None:
        self._watches = {
            resource.path(scope): _Watch(f"{resource.plural} in {scope or 'all namespaces'}", resource.plural)
            for resource, scope in product(resources, scopes)
        }
        self._on_reply = on_reply
        self._sent_at: dict[int, float] = {}
        self.relisted = asyncio.Event()
        """Set when a watch opens at a new resource version, so that what happened before it is unknown."""

    def trace_requests(self, session: aiohttp.ClientSession) -> None:
        trace = aiohttp.TraceConfig()
        trace.on_request_start.append(self._started)
        trace.on_request_end.append(self._ended)
        trace.on_request_exception.append(self._ended)
        trace.freeze()
        session.trace_configs.append(trace)

    def closed(self) -> list[str]:
        """The watches that Kopf should have open, and has not."""
        return [watch.name for watch in self._watches.values() if not watch.is_open]

    def stuck(self, seconds: float) -> list[str]:
        """The watches that have been shut for so long although the API server answers. Ask it often."""
        now = time.monotonic()
        server_is_slow = any(sent < now - _SLOW_SECONDS for sent in self._sent_at.values())
        for watch in self._watches.values():
            if watch.is_open or server_is_slow:
                watch.last_ok_at = now
        return [watch.name for watch in self._watches.values() if watch.last_ok_at < now - seconds]

    async def _started(self, _session: object, context: SimpleNamespace, _params: object) -> None:
        self._sent_at[id(context)] = time.monotonic()

    async def _ended(
        self,
        _session: object,
        context: SimpleNamespace,
        params: aiohttp.TraceRequestEndParams | aiohttp.TraceRequestExceptionParams,
    ) -> None:
        self._sent_at.pop(id(context), None)
        response = params.response if isinstance(params, aiohttp.TraceRequestEndParams) else None
        code, now = response.status if response else 0, time.monotonic()
        if code in (0, 429) or code >= 500:
            for each in self._watches.values():
                each.last_ok_at = now
        # The server's address may have a path of its own, as behind Rancher.
        watch = next((w for path, w in self._watches.items() if params.url.path.endswith(path)), None)
        if watch is None:
            return
        verb = "watch" if "watch" in params.url.query else "list"
        self._on_reply(verb, watch.plural, code)
        if code in (401, 403, 404):
            watch.refused = True
        elif code == 200 and verb == "list":
            watch.listed = True
        elif code == 200:
            if watch.listed:
                self.relisted.set()
            watch.response, watch.refused, watch.listed = response, False, False
        # A list that works is progress, unless the watch after it is refused each time.
        if not watch.refused:
            watch.last_ok_at = now
