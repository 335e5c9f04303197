"""Finds the API server and the credentials for it as kubectl does, and keeps tokens fresh."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config.config_exception import ConfigException
from kubernetes.aio.config.incluster_config import SERVICE_TOKEN_FILENAME, load_incluster_config
from kubernetes.aio.config.kube_config import load_kube_config

from changeover.kube.errors import KubeError

_RELOAD_SECONDS = 60
_UNUSABLE = (ConfigException, OSError, yaml.YAMLError, TypeError, AttributeError, ValueError)


@dataclass
class Credentials:
    configuration: Configuration
    namespace: str
    """The context's namespace, or the pod's own."""
    _reload: Callable[[bool], Awaitable[None]]
    """Told whether the server has refused the present token."""
    _refused: bool = False
    _loaded_at: float = field(default_factory=time.monotonic)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def headers(self) -> dict[str, str]:
        async with self._lock:
            if self._refused or time.monotonic() - self._loaded_at > _RELOAD_SECONDS:
                refused, self._refused, self._loaded_at = self._refused, False, time.monotonic()
                try:
                    await self._reload(refused)
                except _UNUSABLE as error:
                    raise KubeError(f"Cannot read the credentials again: {error}") from error
        token = self.configuration.api_key.get("BearerToken")
        return {"Authorization": token.strip()} if token else {}

    def expire(self) -> None:
        """The server refused the token: read it again before the next request."""
        self._refused = True


async def load_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    configuration = Configuration()
    paths = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    default = Path("~/.kube/config").expanduser()
    try:
        if not paths and not context and not default.exists() and "KUBERNETES_SERVICE_HOST" in os.environ:
            return await _in_cluster(configuration)
        paths = paths or str(default)
        if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep) if path):
            raise KubeError(f"There is no kubeconfig at {paths}: pass --kubeconfig or set KUBECONFIG.")
        loader = await load_kube_config(paths, context, configuration, persist_config=False)  # type: ignore[no-untyped-call]
    except _UNUSABLE as error:
        cause = " ".join(str(error).split())
        raise KubeError(
            f"Cannot use the kubeconfig {paths or 'of this pod'} ({cause}): check --kubeconfig and --context."
        ) from error
    namespace = loader.current_context["context"].get("namespace") or "default"

    async def reload(refused: bool) -> None:
        nonlocal loader
        if refused:
            # A loader remembers the file, and a plugin's token until it expires. The current context may have
            # been switched meanwhile, and another server's token must never be sent to this one.
            fresh = Configuration()
            again = await load_kube_config(paths, loader.current_context["name"], fresh, persist_config=False)  # type: ignore[no-untyped-call]
            if fresh.host == configuration.host:
                loader, configuration.api_key = again, fresh.api_key
        else:
            await loader.load_and_set(configuration)

    return Credentials(configuration, namespace, reload)


async def _in_cluster(configuration: Configuration) -> Credentials:
    async def reload(_refused: bool = False) -> None:
        load_incluster_config(configuration, try_refresh_token=False)  # type: ignore[no-untyped-call]

    await reload()
    namespace = Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    return Credentials(configuration, namespace, reload)
