"""Lists one cluster's objects, sharing the request with the namespace's other clusters that are waiting.

To answer a label selector the API server goes through the whole namespace, so a list for each of many
clusters would take quadratic time.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from changeover.api import names
from changeover.api.names import Json
from changeover.kube.client import Api
from changeover.kube.errors import KubeError
from changeover.kube.kinds import RESOURCES
from changeover.reconcile.model import Kind
from changeover.reconcile.model.objects import labels_of

_Scope = tuple[str, Kind, bool]


@dataclass
class _Batch:
    items: dict[str, list[Json]] = field(default_factory=dict)
    """By cluster."""
    version: int | None = None
    error: KubeError | None = None


class Listings:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._next: dict[_Scope, _Batch] = {}
        self._locks: dict[_Scope, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(
        self, namespace: str, cluster: str, kind: Kind, *, metadata_only: bool
    ) -> tuple[list[Json], int]:
        """The objects and the list's version. The request is always sent after this call."""
        scope = (namespace, kind, metadata_only)
        batch = self._next.setdefault(scope, _Batch())
        batch.items[cluster] = []
        async with self._locks[scope]:
            if self._next.get(scope) is batch:
                del self._next[scope]
            if batch.version is None and batch.error is None:
                await self._fill(batch, *scope)
        if batch.error:
            raise batch.error
        assert batch.version is not None
        return batch.items[cluster], batch.version

    async def _fill(self, batch: _Batch, namespace: str, kind: Kind, metadata_only: bool) -> None:
        """If this is cancelled, the batch is left for the next that waits."""
        found: dict[str, list[Json]] = {cluster: [] for cluster in batch.items}
        selector = f"{names.CLUSTER} in ({','.join(found)})"
        try:
            async for page in self._api.pages(
                RESOURCES[kind], namespace, selector, metadata_only=metadata_only, lean=True
            ):
                for item in page["items"]:
                    found[labels_of(item)[names.CLUSTER]].append(item)
        except KubeError as error:
            batch.error = error
        else:
            batch.items, batch.version = found, int(page["metadata"]["resourceVersion"])
