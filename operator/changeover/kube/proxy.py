"""Which proxy, if any, the environment names for the API server."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(server: str) -> str | None:
    """As kubectl reads HTTPS_PROXY and NO_PROXY: that may hold address ranges, and loopback is exempt."""
    url, proxies = urlsplit(server), getproxies()
    host = url.hostname or ""
    if host == "localhost" or proxy_bypass(url.netloc):
        return None
    for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return None
    proxy = proxies.get(url.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
