"""Finds the API server and the credentials for it as kubectl does, and keeps them fresh."""

import asyncio
import base64
import os
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import aiohttp

from changeover.api.names import Json
from changeover.kube.credential_plugin import run_plugin
from changeover.kube.errors import KubeError
from changeover.kube.kubeconfig import Context, content_of, read_context
from changeover.kube.tls import load_client_certificate, tls_context

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_RELOAD_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 300
_MALFORMED = (TypeError, AttributeError, KeyError, ValueError)
_UNUSABLE = (OSError, aiohttp.ClientError, *_MALFORMED)


class Credentials:
    def __init__(self, read: Callable[[str | None], Context], name: str | None) -> None:
        """`read` gives the context of a name, or the current one."""
        self._read, self._context = read, read(name)
        cluster = self._context.cluster
        self.server = self._context.server
        self.namespace = self._context.namespace
        """The context's namespace, or the pod's own."""
        self.server_name: str | None = cluster.get("tls-server-name") or None
        self.proxy: str | None = cluster.get("proxy-url") or None
        self.compression = not cluster.get("disable-compression")
        self._is_https = self.server.startswith("https")
        self.tls = tls_context(
            content_of(cluster, "certificate-authority") if self._is_https else None,
            insecure=cluster.get("insecure-skip-tls-verify") is True,
        )
        self._certificate: tuple[bytes, bytes] | None = None
        self._headers: list[tuple[str, str]] = []
        self._good_until = 0.0
        self._loaded_at = 0.0
        self._refused = False
        self._lock = asyncio.Lock()

    async def headers(self) -> list[tuple[str, str]]:
        """Who asks, and in whose name. A header may occur several times."""
        async with self._lock:
            is_old = time.monotonic() - self._loaded_at > _RELOAD_SECONDS and time.time() > self._good_until
            if self._refused or is_old:
                refused, self._refused, self._loaded_at = self._refused, False, time.monotonic()
                try:
                    # By name, as the current context may have been switched meanwhile. And another server's
                    # token must never be sent to this one.
                    if refused and (fresh := self._read(self._context.name)).server == self.server:
                        self._context = fresh
                    await self.load()
                except _UNUSABLE as error:
                    raise KubeError(f"Cannot read the credentials again: {error}") from error
        return self._headers

    def expire(self) -> None:
        """The server refused the token: read it again before the next request."""
        self._refused = True

    async def load(self) -> None:
        user, impersonation = self._context.user, self._context.impersonation()
        authorization, good_until = await _authorization(user), 0.0
        certificate = content_of(user, "client-certificate") if self._is_https else None
        key = content_of(user, "client-key") if certificate else None
        # As in kubectl, credentials in the file outrank a plugin.
        if user.get("exec") and not authorization and not certificate:
            status = await run_plugin(self._context)
            authorization = f"Bearer {status['token']}" if status.get("token") else ""
            certificate, key = (
                (status.get(field) or "").encode() for field in ("clientCertificateData", "clientKeyData")
            )
            if expiry := status.get("expirationTimestamp"):
                good_until = datetime.fromisoformat(expiry).timestamp() - _EXPIRY_MARGIN_SECONDS
        if certificate and (pair := (certificate, key or b"")) != self._certificate:
            try:
                load_client_certificate(self.tls, *pair)
            except OSError as error:
                raise ValueError(f"client-certificate and client-key cannot be loaded: {error}") from error
            self._certificate = pair
        own = [("Authorization", authorization.strip())] if authorization else []
        self._headers = own + impersonation
        self._loaded_at, self._good_until = time.monotonic(), good_until


async def load_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    paths = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    default = Path("~/.kube/config").expanduser()
    try:
        if not paths and not context and not default.exists() and "KUBERNETES_SERVICE_HOST" in os.environ:
            credentials = Credentials(lambda _: _in_cluster(), None)
        else:
            paths = paths or str(default)
            if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep) if path):
                raise KubeError(f"There is no kubeconfig at {paths}: pass --kubeconfig or set KUBECONFIG.")
            credentials = Credentials(lambda name: read_context(paths, name), context)
        await credentials.load()
    except _UNUSABLE as error:
        cause = " ".join(str(error).split())
        raise KubeError(
            f"Cannot use the kubeconfig {paths or 'of this pod'} ({cause}): check --kubeconfig and --context."
        ) from error
    return credentials


def _in_cluster() -> Context:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt")}
    namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
    return Context("", namespace, cluster, {"tokenFile": str(_SERVICE_ACCOUNT / "token")})


async def _authorization(user: Json) -> str:
    if user.get("auth-provider"):
        return await _from_provider(user["auth-provider"])
    file = Path(user["tokenFile"]) if user.get("tokenFile") else None
    if file and (file.exists() or not user.get("token")):
        if not (token := file.read_text("utf-8-sig").strip()):
            raise ValueError(f"the tokenFile {file} is empty")
        return f"Bearer {token}"
    if user.get("token"):
        return f"Bearer {user['token']}"
    if user.get("username"):
        return "Basic " + base64.b64encode(f"{user['username']}:{user.get('password', '')}".encode()).decode()
    return ""


async def _from_provider(provider: Json) -> str:
    """The library keeps a refreshed token in `provider`. Importing it takes 10 MiB, so nothing else does."""
    from kubernetes.aio.client.configuration import Configuration
    from kubernetes.aio.config import kube_config
    from kubernetes.aio.config.config_exception import ConfigException

    if provider.get("name") not in ("oidc", "gcp"):
        raise ValueError(f"the auth-provider {provider.get('name')} is not supported: use an exec plugin")
    document = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": {"auth-provider": provider}}],
    }
    found = Configuration()
    try:
        await kube_config.load_kube_config_from_dict(document, "only", found)  # type: ignore[no-untyped-call]
    except ConfigException as error:
        raise ValueError(error) from error
    finally:
        # It writes the identity provider's CA to a file, which it would remove only at a clean exit.
        kube_config._cleanup_temp_files()  # type: ignore[no-untyped-call]
    return str(found.api_key["BearerToken"])
