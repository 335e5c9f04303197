"""Requests to the API server, as plain JSON.

The client library's typed models cost several times the CPU and reject fields that they do not know.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec

from changeover.api.names import Json
from changeover.kube.credentials import Credentials, load_credentials
from changeover.kube.decoding import read_list
from changeover.kube.errors import ApiError, Unreachable
from changeover.kube.proxy import proxy_for
from changeover.kube.resources import PODS, Resource

USER_AGENT = "changeover"
MAX_IN_FLIGHT = 16
_TIMEOUT = aiohttp.ClientTimeout(total=30)
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_MAX_RETRY_AFTER_SECONDS = 30
_ATTEMPTS = 4
_PAGE = 250
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_METHODS = {"list": "GET", "create": "POST", "update": "PUT"}
"""Any other verb is its own method."""


class Api:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self.server = credentials.server
        self._session = self.session()
        self._in_flight = asyncio.Semaphore(MAX_IN_FLIGHT)
        self.namespace = credentials.namespace
        self.before_write: Callable[[], None] = lambda: None
        """Called just before each write is sent; it raises to stop it."""
        self.on_reply: Callable[[str, str, int], None] = lambda verb, resource, code: None
        """Told of each request's verb, resource and status code, which is 0 if no reply came."""

    async def get(
        self, resource: Resource, namespace: str | None, name: str, *, metadata_only: bool = False
    ) -> Json | None:
        headers = {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        try:
            return await self.request("get", resource, namespace, name, headers=headers)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def pages(
        self,
        resource: Resource,
        namespace: str | None,
        selector: str = "",
        *,
        metadata_only: bool = False,
        lean: bool = False,
    ) -> AsyncIterator[Json]:
        """A consistent list, a page at a time. `decoding.py` says what a `lean` one leaves out."""
        query = {"limit": str(_PAGE)} | ({"labelSelector": selector} if selector else {})
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        while True:
            data = await self.send("list", resource, namespace, query=query, headers=headers)
            page = read_list(data, lean=lean)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def items(
        self, resource: Resource, namespace: str | None, selector: str = ""
    ) -> AsyncIterator[Json]:
        async for page in self.pages(resource, namespace, selector):
            for item in page["items"]:
                yield item

    async def cached_items(self, resource: Resource, namespace: str | None, selector: str = "") -> list[Json]:
        """Lean, and from the API server's own cache, which is quick but may be behind."""
        query = {"resourceVersion": "0", "labelSelector": selector}
        items: list[Json] = read_list(await self.send("list", resource, namespace, query=query), lean=True)[
            "items"
        ]
        return items

    async def cached_rows(self, resource: Resource, namespace: str | None, selector: str) -> list[list[Any]]:
        """The same as `kubectl get` would print it, which takes the server a twentieth of the time."""
        query = {"resourceVersion": "0", "labelSelector": selector, "includeObject": "None"}
        table = await self.request("list", resource, namespace, query=query, headers={"Accept": _TABLE})
        return [row["cells"] for row in table.get("rows") or ()]

    async def create(
        self, resource: Resource, namespace: str | None, body: Json, *, dry_run: bool = False
    ) -> Json:
        # Without Strict, the server drops a misspelt field in silence.
        query = {"fieldValidation": "Strict"} | _dry_run(dry_run)
        return await self.request("create", resource, namespace, body=body, query=query)

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        body: Json | list[Json],
        subresource: str | None = None,
        *,
        dry_run: bool = False,
        field_manager: str | None = None,
    ) -> Json:
        """A mapping is a merge patch and a list is a JSON patch."""
        kind = "json" if isinstance(body, list) else "merge"
        headers = {"Content-Type": f"application/{kind}-patch+json"}
        query = _dry_run(dry_run) | ({"fieldManager": field_manager} if field_manager else {})
        return await self.request(
            "patch", resource, namespace, name, subresource, body=body, query=query, headers=headers
        )

    async def delete(self, resource: Resource, namespace: str, name: str, options: Json) -> Json:
        return await self.request("delete", resource, namespace, name, body=options)

    async def evict(
        self, namespace: str, pod: str, uid: str, *, version: str | None = None, dry_run: bool = False
    ) -> None:
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        which = {"metadata": {"name": pod}, "deleteOptions": {"preconditions": preconditions}}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", **which}
        await self.send("create", PODS, namespace, pod, "eviction", body=body, query=_dry_run(dry_run))

    async def request(self, *args: Any, **kwargs: Any) -> Json:
        """`send`, with the reply read as JSON."""
        reply: Json = msgspec.json.decode(await self.send(*args, **kwargs))
        return reply

    async def send(
        self,
        verb: str,
        resource: Resource,
        namespace: str | None,
        name: str | None = None,
        subresource: str | None = None,
        *,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        """Send one request, and again only where the server says that it did not act on it."""
        path = resource.path(namespace, name, subresource)
        url = self.server + path + (f"?{urlencode(query)}" if query else "")
        label = f"{resource.plural}/{subresource}" if subresource else resource.plural
        attempt = 0
        while True:
            attempt += 1
            try:
                return await self._send_once(verb, label, url, body, headers or {})
            except ApiError as error:
                if error.code == 401 and attempt == 1:
                    continue  # with the token read again
                # An eviction is not repeated here: what allowed it may not hold after the wait.
                if error.code != 429 or subresource == "eviction" or attempt == _ATTEMPTS:
                    raise
                await asyncio.sleep(min(error.retry_after or 1, _MAX_RETRY_AFTER_SECONDS))

    async def _send_once(
        self, verb: str, label: str, url: str, body: Any, headers: Mapping[str, str]
    ) -> bytes:
        method, sent = _METHODS.get(verb, verb.upper()), {"Content-Type": "application/json", **headers}
        content = None if body is None else _encode_like_go(body)
        async with self._in_flight:
            try:
                async with self._session.request(
                    method, url, headers=sent, data=content, timeout=_TIMEOUT
                ) as reply:
                    data = await reply.read()
            except (aiohttp.ClientError, OSError) as error:
                self.on_reply(verb, label, 0)
                raise self.unreachable(error) from error
        self.on_reply(verb, label, reply.status)
        if reply.status >= 300:
            retry_after = reply.headers.get("Retry-After", "")
            raise ApiError(method, reply.status, data, float(retry_after) if retry_after.isdigit() else None)
        return data

    def unreachable(self, error: Exception) -> Unreachable:
        cause = str(error) or "timed out"
        return Unreachable(
            f"Cannot reach the API server at {self.server} ({cause}): check the network and the kubeconfig."
        )

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A new session. Each request has the current token and any impersonation: watches and exec too."""
        credentials = self._credentials

        async def authorise(
            request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.headers.update(await credentials.headers())
            request.server_hostname = credentials.server_name
            if request.method != "GET":
                self.before_write()
            reply = await handler(request)
            if reply.status == 401:
                credentials.expire()
            return reply

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=credentials.tls),
            headers={"User-Agent": USER_AGENT}
            | ({} if credentials.compression else {"Accept-Encoding": "identity"}),
            middlewares=(*middlewares, authorise),
            # Not trust_env: that reads the environment and ~/.netrc, in a thread, for every request.
            proxy=credentials.proxy or proxy_for(self.server),
        )

    async def aclose(self) -> None:
        await self._session.close()


def _encode_like_go(body: Any) -> bytes:
    """A revision's data is immutable byte for byte, and the server encodes it again on each patch.

    Stored in any other form, it could never be patched, not even by the garbage collector.
    """
    text = json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return text.translate(_GO_ESCAPES).encode()


def _dry_run(wanted: bool) -> dict[str, str]:
    return {"dryRun": "All"} if wanted else {}


@asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None) -> AsyncIterator[Api]:
    async with aclosing(Api(await load_credentials(kubeconfig, context))) as api:
        yield api
