"""A program that sends the requests of Changeover's restarts, in their order, and looks at no answer.

What it takes is what the API server's work, and the cheapest client, leave for the operator to aim at.
"""

import asyncio
import json
import secrets
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import msgspec
import uvloop

from changeover.api import names
from changeover.api.names import Json
from changeover.cache.live_read import MOST_READS_BY_NAME
from changeover.controller.queue import WORKERS
from changeover.kube.client import Api, connect
from changeover.kube.concurrency import a_few_at_a_time, all_of
from changeover.kube.resources import CLAIMS, CLUSTERS, EVENTS, PODS, Resource
from e2e.lab.kube.namespace import is_ready

_FOR_EVER = aiohttp.ClientTimeout()
_KEPT = ("name", "labels", "annotations", "ownerReferences")
_TURN = json.dumps({"padding": "x" * 700})
"""As long as the record of a restart."""


class Floor:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._pods: dict[str, Json] = {}
        self._changed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._workers = asyncio.Semaphore(WORKERS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            versions = {}
            for resource in (CLUSTERS, PODS):
                async for page in self._api.pages(resource, self._namespace, lean=True):
                    versions[resource] = page["metadata"]["resourceVersion"]
                    self._pods |= {pod["metadata"]["name"]: pod for pod in page["items"] if resource is PODS}
            tasks.create_task(self._follow_pods(versions[PODS]))
            print("listed", flush=True)
            async for event in self._watch(CLUSTERS, versions[CLUSTERS]):
                cluster = event["object"]
                if cluster["metadata"]["generation"] != cluster["status"]["observedGeneration"]:
                    tasks.create_task(self._restart(cluster))

    async def _watch(self, resource: Resource, version: str) -> AsyncIterator[Json]:
        url, query = (
            self._api.server + resource.path(self._namespace),
            {"watch": "true", "resourceVersion": version},
        )
        async with (
            self._api.session() as session,
            session.get(url, params=query, read_bufsize=1 << 22, timeout=_FOR_EVER) as reply,
        ):
            async for line in reply.content:
                yield msgspec.json.decode(line)

    async def _follow_pods(self, version: str) -> None:
        async for event in self._watch(PODS, version):
            name = event["object"]["metadata"]["name"]
            self._pods[name] = {} if event["type"] == "DELETED" else event["object"]
            self._changed[name].set()

    async def _restart(self, cluster: Json) -> None:
        name, spec = cluster["metadata"]["name"], cluster["spec"]
        members = [f"{name}-{ordinal}" for ordinal in range(spec["replicas"])]
        outdated = members[spec["updateStrategy"]["rollingUpdate"]["partition"] :]
        for member in reversed(outdated):
            await self._turn(name, member, members, spec["template"]["metadata"]["annotations"])
        status = {"observedGeneration": cluster["metadata"]["generation"], "updatedReplicas": len(outdated)}
        await self._api.patch(CLUSTERS, self._namespace, name, {"status": status}, "status")

    async def _turn(self, cluster: str, name: str, members: list[str], annotations: Json) -> None:
        api, namespace, old = self._api, self._namespace, self._pods[name]
        uid, metadata = old["metadata"]["uid"], {key: old["metadata"][key] for key in _KEPT}
        metadata["annotations"] = metadata["annotations"] | annotations
        new = {"metadata": metadata, "spec": old["spec"]}
        trial = new | {"metadata": metadata | {"name": f"{name}-dry-run"}}
        async with self._workers:
            await all_of(
                api.create(PODS, namespace, trial, dry_run=True),
                api.evict(namespace, name, uid, dry_run=True),
            )
            await all_of(
                api.get(CLUSTERS, namespace, cluster, metadata_only=True),
                api.get(CLAIMS, namespace, f"data-{name}", metadata_only=True),
                self._read_pods(cluster, members),
            )
            await self._record_event(cluster)
            await self._save_turn(name, _TURN)
            await api.evict(namespace, name, uid)
        while self._pods[name]:
            await self._next_change(name)
        async with self._workers:
            await api.create(PODS, namespace, new)
        while not (self._pods[name] and is_ready(self._pods[name])):
            await self._next_change(name)
        async with self._workers:
            await self._save_turn(name, None)
            await self._record_event(cluster)

    async def _next_change(self, name: str) -> None:
        self._changed[name].clear()
        await self._changed[name].wait()

    async def _read_pods(self, cluster: str, members: list[str]) -> None:
        api, namespace = self._api, self._namespace
        if len(members) <= MOST_READS_BY_NAME:
            await a_few_at_a_time(api.get(PODS, namespace, name, metadata_only=True) for name in members)
        else:
            async for _ in api.pages(
                PODS, namespace, f"{names.CLUSTER}={cluster}", metadata_only=True, lean=True
            ):
                pass

    async def _save_turn(self, name: str, turn: str | None) -> None:
        patch = {"metadata": {"annotations": {names.TURN: turn}}}
        await self._api.patch(CLAIMS, self._namespace, f"data-{name}", patch)

    async def _record_event(self, cluster: str) -> None:
        about = {
            "apiVersion": names.API_VERSION,
            "kind": names.KIND,
            "name": cluster,
            "namespace": self._namespace,
        }
        event = {"metadata": {"name": f"{cluster}.{secrets.token_hex(5)}"}, "involvedObject": about}
        await self._api.create(EVENTS, self._namespace, event | {"reason": "Restart", "message": "a turn"})


async def main(kubeconfig: str, namespace: str) -> None:
    async with connect(Path(kubeconfig), None) as api:
        await Floor(api, namespace).run()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
