"""A backup is restored onto one member's volume by a tool that runs as another user."""

import pytest

from e2e.lab.drivers.claim_files import files_in_pod, run_on_claim
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, mounting, statefulset
from e2e.lab.observer.pods import claims_of
from e2e.workloads.rows import keeping_rows
from tests.cli.live import changeover

PATIENCE = 180


def start(namespace, form, **replacement):
    if form == "template":
        return Cluster.create(namespace, keeping_rows(manifest(replicas=2, replacement=replacement)))
    if form == "StatefulSet":
        return Enrolled.start(namespace, keeping_rows(statefulset(replicas=2))).enroll(**replacement)
    namespace.create(claim())
    return Enrolled.start(namespace, keeping_rows(mounting(deployment()))).enroll(**replacement)


def restore(cluster, script):
    """Returns the pod that the status then says to replace."""
    name, pod = max(cluster.wait_ready(PATIENCE).pods().items())
    run_on_claim(cluster.namespace, claims_of(pod)["data"], script)
    cluster.namespace.delete("Pod", name)

    def advised():
        message = cluster.condition("Ready")["message"]
        return next((name for name in cluster.pods() if f"`changeover replace {name}`" in message), None)

    return cluster.namespace.wait_until(advised, "the status to name the command", PATIENCE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "owner"), [("template", "0:0"), ("StatefulSet", "1234:1234"), ("Deployment", "0:0")]
)
@pytest.mark.enrolled(unless="template")
def test_replace_gives_the_files_back_to_the_member(namespace, operator, observer, form, owner):
    operator.start(replace=True)
    cluster = start(namespace, form)
    pod = restore(cluster, f"chown -R {owner} db")
    window = observer.window("db")

    changeover(namespace, "replace", pod, "--yes")

    healed = max(cluster.wait_ready(PATIENCE).pods())
    assert namespace.exec(healed, "cat", "/data/db/rows").split() == ["1000", "1000"]
    assert files_in_pod(namespace, healed).owners == {"1000:1000"}
    assert window.deleted() == [pod]
    assert [line["reason"] for line in operator.lines("Replace process group")] == ["Requested"]


@pytest.mark.slow
def test_copy_says_that_only_root_can_read_them(namespace, operator):
    operator.start(replace=True)
    cluster = start(namespace, "template", strategy="Copy")
    pod = restore(cluster, "chown -R 0:0 db")

    assert "spec.replacement.strategy to Reown" in changeover(namespace, "replace", pod, "-y", code=2).err
    cluster.patch(replacement={"strategy": "Reown"})
    changeover(namespace, "replace", pod, "--yes")

    assert files_in_pod(namespace, max(cluster.wait_ready(PATIENCE).pods())).owners == {"1000:1000"}


@pytest.mark.slow
@pytest.mark.parametrize("form", ["template", "StatefulSet"])
@pytest.mark.enrolled(unless="template")
def test_copy_takes_files_that_the_member_can_read(namespace, operator, form):
    operator.start(replace=True)
    cluster = start(namespace, form, strategy="Copy")
    pod = restore(cluster, "chown -R 0:1000 db; chmod -R g+rwX db")

    changeover(namespace, "replace", pod, "--yes")

    cluster.wait_ready(PATIENCE)
    assert namespace.exec(pod, "cat", "/data/db/rows").split() == ["1000", "1000"]
    assert len(operator.lines("Replace process group")) == 1


@pytest.mark.slow
def test_the_files_of_another_container_stay_its_own(namespace, operator):
    operator.start(replace=True)
    body = keeping_rows(manifest(replicas=1))
    containers = body["spec"]["template"]["spec"]["containers"]
    script = "umask 077; date >>/data/side; trap exit TERM; sleep 9999 & wait"
    side = {"name": "side", "command": ["sh", "-ec", script], "securityContext": {"runAsUser": 3000}}
    containers.append({key: containers[0][key] for key in ("image", "volumeMounts")} | side)
    cluster = Cluster.create(namespace, body)
    pod = restore(cluster, "chown -R 0:0 db")

    changeover(namespace, "replace", pod, "--yes")

    cluster.wait_ready(PATIENCE)
    owners = namespace.exec(pod, "stat", "-c", "%u", "/data/db/rows", "/data/side", container="main")
    assert owners.split() == ["1000", "3000"]
