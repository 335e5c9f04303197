"""`changeover audit` against a real API server, whose controllers make the ReplicaSets, Jobs and pods."""

import json
import shlex
import subprocess
import sys

import pytest

from changeover.api.names import ROOT_REASON
from e2e.lab.drivers.cluster import Cluster, manifest
from tests.cli.live import aimed_at, invoke
from tests.cli.objects import workload


def audit(kubeconfig, *args):
    command = [sys.executable, "-m", "changeover", "audit", f"--kubeconfig={kubeconfig}", "-ojson", *args]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.stdout, run.stderr
    return run, json.loads(run.stdout)["containers"]


def runnable(kind, name, user, spec=None, **metadata):
    containers = [{"name": "app", "image": "example.com/app:1"}]
    body = workload(kind, name, context={"runAsUser": user}, containers=containers, **metadata)
    if kind == "Job":
        body["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    elif kind != "Pod":
        body["spec"]["template"]["metadata"] = {"labels": {"app": name}}
        body["spec"] |= {"selector": {"matchLabels": {"app": name}}, **(spec or {})}
    return body


def test_each_workload_is_reported_once_with_the_pods_that_are_still_root(namespace):
    on_delete = {"updateStrategy": {"type": "OnDelete"}}
    namespace.apply(runnable("Deployment", "web", None, {"replicas": 2}))
    namespace.apply(runnable("Job", "backup", 0, annotations={ROOT_REASON: "reads every file"}))
    namespace.apply(runnable("Pod", "alone", 1000))
    namespace.apply(runnable("StatefulSet", "db", 0, on_delete))
    namespace.wait_until(lambda: len(namespace.list("Pod")) == 5, "the controllers made their pods")
    namespace.apply(runnable("StatefulSet", "db", 1000, on_delete))

    run, rows = audit(namespace.kubeconfig, "-n", namespace.name)

    assert [(r["kind"], r["name"], r["verdict"], r["reason"], r["pods"]) for r in rows] == [
        ("Deployment", "web", "maybe-root", None, []),
        ("Job", "backup", "root", "reads every file", []),
        ("Pod", "alone", "non-root", None, []),
        ("StatefulSet", "db", "non-root", None, []),
        ("StatefulSet", "db", "root", None, ["db-0"]),
    ]
    assert run.returncode == 1
    _, everywhere = audit(namespace.kubeconfig, "-A")
    assert [row for row in everywhere if row["namespace"] == namespace.name] == rows


def test_what_the_server_refuses_to_list_is_no_clean_result(namespace):
    user = namespace.add_user("auditor")
    run, rows = audit(user.kubeconfig, "-A")
    assert (run.returncode, rows) == (2, [])
    assert 'cannot list resource "pods"' in run.stderr
    assert "The audit is incomplete" in run.stderr
    assert "pods" in [each["name"] for each in json.loads(run.stdout)["skipped"]]


def test_a_statefulcluster_is_reported_with_the_pods_that_wait_for_their_replacement(namespace, flag_off):
    cluster = Cluster.create(namespace, manifest(replicas=2, user=0)).wait_ready()
    cluster.set_user(1000)

    run, rows = audit(namespace.kubeconfig, "-n", namespace.name)

    assert [(r["kind"], r["name"], r["verdict"], r["pods"]) for r in rows] == [
        ("StatefulCluster", "db", "non-root", []),
        ("StatefulCluster", "db", "root", ["db-0", "db-1"]),
    ]
    assert run.returncode == 1


@pytest.mark.enrolled
def test_the_next_commands_work(namespace, flag_off):
    def steps():
        found = invoke("audit", "-ojson", *aimed_at(namespace)).data["workloadsWithData"]
        return {step["kind"]: step for step in found}

    def with_claim(kind, name, **metadata):
        body = runnable(kind, name, 0, **metadata)
        spec = body["spec"] if kind == "Pod" else body["spec"]["template"]["spec"]
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": kind.lower()}}]
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        named = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": kind.lower()}}
        namespace.apply(named | {"spec": claim})
        namespace.apply(body)

    owner = {"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "pg", "uid": "1"}
    with_claim("Pod", "pg-1", ownerReferences=[owner | {"controller": True}])
    with_claim("Deployment", "db")
    with_claim("StatefulSet", "db")

    before = steps()

    assert (before["Cluster"]["name"], before.pop("Cluster")["command"]) == ("pg", None)
    assert [step["command"].split()[1] for step in before.values()] == ["enroll", "enroll"]
    for step in before.values():
        run = invoke(*shlex.split(step["command"])[1:], "--yes")
        assert run.code == 0, run.err
    for kind in before:
        arguments = shlex.split(steps()[kind]["command"])[1:]
        assert (arguments[0], invoke(*arguments).code) == ("status", 0)
