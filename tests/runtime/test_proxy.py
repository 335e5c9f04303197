"""The proxy that the environment names for the API server."""

import pytest

from changeover.kube.proxy import proxy_for


@pytest.mark.parametrize(
    ("server", "proxy"),
    [
        ("https://api.example:6443", "http://proxy.example:3128"),
        ("https://192.0.2.1", "http://proxy.example:3128"),
        ("https://10.96.0.1:443", None),
        ("https://api.internal.example:6443/k8s/clusters/one", None),
        ("https://127.0.0.1:6443", None),
        ("https://[::1]:6443", None),
        ("https://localhost:6443", None),
    ],
)
def test_it_is_chosen_as_kubectl_would(monkeypatch, server, proxy):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", ".internal.example, 10.96.0.0/12")
    assert proxy_for(server) == proxy
