"""A proxy on loopback in front of a lab's API server. It loses, delays and refuses what a test says."""

import asyncio
import json
import ssl
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import yaml
from aiohttp import web

from e2e.lab.kube.client import Json
from e2e.lab.kube.kubeconfig import write_kubeconfig

T = TypeVar("T")
_REASONS = {403: "Forbidden", 409: "Conflict", 410: "Expired", 429: "TooManyRequests", 500: "InternalError"}
_FORWARDED = ("Authorization", "Accept", "Content-Type", "User-Agent")
_EXEC_STATUS_CHANNEL = b"\x03"


@dataclass(eq=False)
class Call:
    """One request."""

    verb: str  # GET, POST, PATCH, PUT, DELETE, WATCH or EXEC
    resource: str  # "pods", "pods/eviction", or "" if it is outside any namespace
    name: str
    dry_run: bool
    command: list[str]
    body: bytes = field(default=b"", repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    at: float = field(default_factory=time.monotonic)
    code: int = 0
    """The real server's answer, or 0 while there is none."""

    @property
    def is_write(self) -> bool:
        changes = self.verb not in ("GET", "WATCH", "EXEC") and not self.dry_run
        return changes and self.resource not in ("", "leases")

    @property
    def applied(self) -> bool:
        return 0 < self.code < 300


@dataclass(frozen=True)
class Drop:
    """Hang up on a request or its reply, or leave a watch event out."""


@dataclass(frozen=True)
class Delay:
    seconds: float


@dataclass(frozen=True)
class Hold:
    until: threading.Event


@dataclass(frozen=True)
class Refuse:
    code: int
    retry_after: int | None = None

    @property
    def status(self) -> Json:
        return {
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": self.code,
            "reason": _REASONS[self.code],
            "message": f"the proxy answered {self.code}",
        }


Fault = Drop | Delay | Hold | Refuse | None


class Proxy:
    """Give a client `kubeconfig` in place of `upstream`. The rules run in the proxy's own thread.

    Simulated pods cannot run a command, so the proxy itself answers each exec.
    """

    def __init__(self, upstream: Path) -> None:
        self.on_request: Callable[[Call], Fault] = lambda call: None
        """Decides before the server has seen the request."""
        self.on_reply: Callable[[Call], Fault] = lambda call: None
        """Decides after the server has acted."""
        self.on_event: Callable[[Call, Json], Fault] = lambda watch, event: None
        """Decides for each watch event. One that waits keeps those behind it waiting too."""
        self.exit_status: Callable[[Call], int] = lambda call: 0
        """Decides how each exec ends."""
        self.calls: list[Call] = []
        self.in_flight: set[Call] = set()
        """Watches aside."""
        self._watches: set[aiohttp.ClientResponse] = set()
        config = yaml.safe_load(upstream.read_text())
        self._cluster = config["clusters"][0]["cluster"]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self.kubeconfig = write_kubeconfig(
            upstream.with_suffix(".proxy.conf"),
            {"server": f"http://127.0.0.1:{self._run(self._start())}"},
            config["users"][0]["user"]["token"],
        )

    def writes(self, since: int = 0) -> list[Call]:
        """Those that were asked for, applied or not. `since` is an earlier length of `calls`."""
        return [call for call in self.calls[since:] if call.is_write]

    def expire_watches(self) -> None:
        """End every open watch as the server does when it no longer has the history: with 410."""

        async def expire() -> None:
            while self._watches:
                self._watches.pop().close()

        self._run(expire())

    def close(self) -> None:
        self._run(self._runner.cleanup())
        self._run(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> int:
        authority = b64decode(self._cluster["certificate-authority-data"]).decode()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cadata=authority)),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 22,  # a watch event is one line
        )
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return int(self._runner.addresses[0][1])

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        call = _describe(request, body)
        self.calls.append(call)
        if call.verb != "WATCH":
            self.in_flight.add(call)
        try:
            if (refusal := await _suffer(self.on_request(call))) is not None:
                return refusal
            if call.verb == "EXEC":
                return await self._exec(request, call)
            return await self._forward(request, call, body)
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:
                request.transport.abort()
            return web.Response()
        finally:
            self.in_flight.discard(call)

    async def _forward(self, request: web.BaseRequest, call: Call, body: bytes) -> web.StreamResponse:
        url = self._cluster["server"] + request.raw_path
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        async with self._session.request(request.method, url, headers=headers, data=body or None) as reply:
            call.code = reply.status
            headers = {
                key: reply.headers[key] for key in ("Content-Type", "Retry-After") if key in reply.headers
            }
            if call.verb == "WATCH" and reply.ok:
                return await self._stream(request, call, reply, web.StreamResponse(headers=headers))
            answer = web.Response(status=reply.status, body=await reply.read(), headers=headers)
        refusal = await _suffer(self.on_reply(call))
        return answer if refusal is None else refusal

    async def _stream(
        self, request: web.BaseRequest, call: Call, reply: aiohttp.ClientResponse, watch: web.StreamResponse
    ) -> web.StreamResponse:
        await watch.prepare(request)
        self._watches.add(reply)
        try:
            async for line in reply.content:
                fault = self.on_event(call, json.loads(line))
                if not isinstance(fault, Drop):
                    await _suffer(fault)
                    await watch.write(line)
        except aiohttp.ClientError:
            if reply in self._watches:
                raise
            await watch.write(_line({"type": "ERROR", "object": Refuse(410).status}))
        finally:
            self._watches.discard(reply)
        return watch

    async def _exec(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        call.code = 101
        result = _exec_result(self.exit_status(call))
        await _suffer(self.on_reply(call))
        await socket.send_bytes(_EXEC_STATUS_CHANNEL + _line(result))
        await socket.close()
        return socket


async def _suffer(fault: Fault) -> web.Response | None:
    """Returns the answer to give in place of the server's, if there is one."""
    match fault:
        case Drop():
            raise ConnectionAbortedError
        case Delay(seconds):
            await asyncio.sleep(seconds)
        case Hold(until):
            while not until.is_set():
                await asyncio.sleep(0.02)
        case Refuse(code, retry_after):
            headers = {"Retry-After": str(retry_after)} if retry_after else {}
            return web.json_response(fault.status, status=code, headers=headers)
    return None


def _describe(request: web.BaseRequest, body: bytes) -> Call:
    # What follows /namespaces/NAMESPACE/ is plural/name/subresource.
    plural, name, subresource, *_ = *request.path.partition("/namespaces/")[2].split("/")[1:], "", "", ""
    content = json.loads(body) if body and request.method in ("POST", "DELETE") else {}
    verb = "WATCH" if request.query.get("watch") else "EXEC" if subresource == "exec" else request.method
    return Call(
        verb,
        f"{plural}/{subresource}".rstrip("/"),
        name or content.get("metadata", {}).get("name", ""),
        "dryRun" in request.query or bool(content.get("dryRun")),
        request.query.getall("command", []),
        body,
        dict(request.query),
    )


def _exec_result(exit_status: int) -> Json:
    if exit_status == 0:
        return {"status": "Success"}
    causes = [{"reason": "ExitCode", "message": str(exit_status)}]
    return {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}


def _line(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"
