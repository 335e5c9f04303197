"""The log of a helper on a lost node never comes."""

import asyncio
import socket

from changeover.cache.state import ClusterState
from changeover.controller import live_checks
from changeover.kube.client import connect
from changeover.reconcile.model.questions import Progress
from e2e.lab.kube.kubeconfig import write_kubeconfig
from tests.reconcile.world import World


async def test_it_is_given_up_long_before_another_request_would_be(tmp_path, monkeypatch):
    monkeypatch.setattr(live_checks, "_LOG_SECONDS", 0.05)
    state, question = ClusterState("test", "db"), Progress("db-0", "uid", "reown")
    state.store_cluster(
        World().cluster | {"metadata": World().cluster["metadata"] | {"resourceVersion": "1"}}
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        kubeconfig = write_kubeconfig(tmp_path / "config", server, "token")
        async with connect(kubeconfig, None) as api, asyncio.timeout(25):
            await live_checks.answer(api, state, question)
    assert not state.answers[question].ok
