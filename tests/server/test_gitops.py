"""What Helm 4's --wait and the Argo CD health check make of the statuses that the operator writes."""

import json
import subprocess
import sys

import pytest
import yaml
from lupa.lua51 import LuaRuntime  # Argo CD's Lua is 5.1

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.helm import CHART, Release
from e2e.lab.host.errors import LabError

PATCH = CHART / "files/argocd-health.yaml"
KEY = "resource.customizations.health.changeover.dev_StatefulCluster"


def health(cluster):
    lua = LuaRuntime()
    lua.execute("string, math, io, os = nil")
    lua.globals().obj = lua.table_from(cluster.get(), recursive=True)
    result = lua.execute(yaml.safe_load(PATCH.read_text())["data"][KEY])
    return result.status, result.message


@pytest.fixture
def deploy(lab, namespace, tmp_path):
    """Installs or upgrades a chart that holds one cluster, and waits for it."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: db, version: 1.0.0}")
    (tmp_path / "templates/cluster.yaml").write_text("{{ toYaml .Values }}")

    def run(body, timeout="60s"):
        arguments = ("upgrade", "--install", "db", tmp_path, "--wait", f"--timeout={timeout}")
        Release(lab.kubeconfig, namespace.name).helm(*arguments, values=body)
        return Cluster(namespace)

    return run


@pytest.mark.slow
@pytest.mark.helm_4
def test_a_cluster_that_no_operator_has_seen_is_not_healthy(lab, namespace, deploy, operator):
    with pytest.raises(LabError, match="InProgress"):
        deploy(manifest(replicas=1), timeout="3s")
    cluster = Cluster(namespace)
    assert cluster.get()["status"]["observedGeneration"] == -1
    assert health(cluster)[0] == "Progressing"
    command = (sys.executable, "-m", "changeover", "status", "db", "-n", namespace.name, "-o", "json")
    assert json.loads(subprocess.check_output(command, env=lab.environment))["state"] == "NotObserved"

    operator.start()
    assert deploy(manifest(replicas=1)).condition("Ready")["status"] == "True"
    assert health(cluster) == ("Healthy", "UpToDate")

    operator.stop()
    cluster.annotate_template("unseen")
    assert health(cluster)[0] == "Progressing"


@pytest.mark.helm_4
def test_a_stall_fails_helm_and_is_degraded(namespace, deploy, flag_off):
    cluster = deploy(manifest(replicas=1))
    cluster.set_user(2000)
    said = cluster.wait_stalled("ReplacementDisabled")

    assert health(cluster) == ("Degraded", f"ReplacementDisabled: {said}")
    with pytest.raises(LabError, match="Failed"):
        deploy(manifest(replicas=1, user=2000), timeout="3s")


def test_a_pause_is_suspended_and_a_wait_is_progressing(namespace, flag_off):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"paused": True})).wait_ready()
    cluster.annotate_template("new")
    cluster.wait_for("Ready", "False", reason="Paused")
    assert health(cluster)[0] == "Suspended"

    cluster.patch(minReadySeconds=3600, replacement={"paused": False})
    cluster.wait_for("Available", "False")
    assert health(cluster)[0] == "Progressing"


@pytest.mark.parametrize("reason", ["WindowClosed", "Queued"])
def test_a_window_and_a_queue_are_suspended_while_every_member_is_up(namespace, reason):
    cluster = Cluster.create(namespace, manifest())
    for available, expected in (("True", "Suspended"), ("False", "Progressing")):
        values = {"Available": available, "Ready": "False", "Stalled": "False"}
        common = {"reason": reason, "lastTransitionTime": "2026-01-01T00:00:00Z"}
        conditions = [{"type": kind, "status": value} | common for kind, value in values.items()]
        status = {"observedGeneration": 1, "conditions": conditions}
        namespace.patch("StatefulCluster", "db/status", {"status": status})
        assert health(cluster) == (expected, reason)


def test_the_check_patches_argo_cds_config_map_and_keeps_the_rest(namespace):
    namespace.kubectl("create", "configmap", "argocd-cm", "--from-literal=url=kept")
    namespace.kubectl("patch", "configmap", "argocd-cm", f"--patch-file={PATCH}")
    assert namespace.get("ConfigMap", "argocd-cm")["data"].keys() == {"url", KEY}
