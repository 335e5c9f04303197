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


@dataclass
class Credentials:
    configuration: Configuration
    namespace: str
    """The context's namespace, or the pod's own."""
    _reload: Callable[[], Awaitable[None]]
    _loaded_at: float = field(default_factory=time.monotonic)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def headers(self) -> dict[str, str]:
        async with self._lock:
            if time.monotonic() - self._loaded_at > _RELOAD_SECONDS:
                self._loaded_at = time.monotonic()
                try:
                    await self._reload()
                except (ConfigException, OSError) as error:
                    raise KubeError(f"Cannot read the credentials again: {error}") from error
        token = self.configuration.api_key.get("BearerToken")
        return {"Authorization": token.strip()} if token else {}

    def expire(self) -> None:
        """The server refused the token: read it again before the next request."""
        self._loaded_at = float("-inf")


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
    except (ConfigException, OSError, yaml.YAMLError, TypeError, AttributeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise KubeError(
            f"Cannot use the kubeconfig {paths or 'of this pod'} ({cause}): check --kubeconfig and --context."
        ) from error
    namespace = loader.current_context["context"].get("namespace") or "default"
    return Credentials(configuration, namespace, lambda: loader.load_and_set(configuration))


async def _in_cluster(configuration: Configuration) -> Credentials:
    async def reload() -> None:
        load_incluster_config(configuration, try_refresh_token=False)  # type: ignore[no-untyped-call]

    await reload()
    namespace = Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    return Credentials(configuration, namespace, reload)
