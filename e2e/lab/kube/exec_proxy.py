"""The proxy for a lab with real pods: hooks run in them."""

import aiohttp
from aiohttp import web

from e2e.lab.kube.proxy import Call, Proxy

_PROTOCOLS = ["v4.channel.k8s.io"]


class ExecProxy(Proxy):
    async def _exec(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        url, headers = self._cluster["server"] + request.raw_path, request.headers
        async with self._session.ws_connect(
            url, protocols=_PROTOCOLS, headers={"Authorization": headers["Authorization"]}
        ) as pod:
            call.code = 101
            client = web.WebSocketResponse(protocols=_PROTOCOLS)
            await client.prepare(request)
            async for message in pod:
                if message.type is aiohttp.WSMsgType.BINARY:
                    await client.send_bytes(message.data)
            await client.close()
            return client
