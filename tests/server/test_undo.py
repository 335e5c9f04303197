"""`changeover restart`, `history` and `undo`."""

import json

import pytest

from changeover.controls.revisions import RESTARTED_AT
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import enrollment
from e2e.lab.nodes.behaviour import exits
from e2e.lab.observer.pods import role_of
from tests.cli.live import changeover, logged, uids


def history(namespace):
    found = changeover(namespace, "history", "db", "-ojson").data["revisions"]
    return [(each["revision"], each["current"], each["pods"]) for each in found]


def test_a_restart_and_an_undo_leave_the_manifest_fit_to_apply(namespace, flag_on):
    def apply(user):
        body = manifest(replicas=2, user=user)
        body["metadata"]["annotations"] = {"meta.helm.sh/release-name": "db"}
        namespace.kubectl("apply", "--server-side", "--field-manager=helm", "-f-", stdin=json.dumps(body))
        return Cluster(namespace).wait_ready()

    cluster = apply(1000)
    assert "has no earlier revision" in changeover(namespace, "undo", "db", code=2).err
    assert changeover(namespace, "restart", "db").out == "statefulcluster/db restarted\n"
    cluster.wait_ready()
    restarted = [(line["processGroupID"], line["paths"]) for line in logged(flag_on, "db")]
    assert restarted == [(pod, [f"metadata.annotations.{RESTARTED_AT}"]) for pod in ("db-1", "db-0")]
    before = uids(namespace)
    apply(1000)
    assert uids(namespace) == before

    apply(2000)
    assert history(namespace) == [(1, False, 0), (2, False, 0), (3, True, 2)]
    assert "fsGroup 1000 -> 2000" in changeover(namespace, "history", "db").out
    assert "has no revision 9" in changeover(namespace, "undo", "db", "--to-revision=9", code=2).err
    assert "already" in changeover(namespace, "undo", "db", "--to-revision=3").out
    generation = cluster.get()["metadata"]["generation"]
    preview = changeover(namespace, "undo", "db", "--dry-run")
    assert cluster.get()["metadata"]["generation"] == generation

    done = changeover(namespace, "undo", "db")

    assert done.out.splitlines() == [
        "statefulcluster/db rolled back to revision 2",
        "  fsGroup 2000 -> 1000",
        "  runAsUser of main 2000 -> 1000",
        "  runAsGroup of main 2000 -> 1000",
        "It takes a replacement of 2 groups, and so the operator's --replace-on-security-context-change, "
        "which is on now.",
    ]
    assert preview.out == done.out.replace("rolled", "would be rolled")
    assert "Helm manages this cluster" in done.err
    assert cluster.wait_ready().users() == [1000, 1000]
    assert history(namespace) == [(1, False, 0), (3, False, 0), (4, True, 2)]
    assert apply(3000).users() == [3000, 3000]


def test_undo_heals_a_failed_turn_while_paused(lab, namespace, flag_on):
    cluster = Cluster.create(namespace, manifest(replicas=2)).wait_ready()
    other = uids(namespace)["db-0"]
    lab.steer(namespace, lambda pod: exits(10, "chown: denied") if role_of(pod) == "reown" else None)
    cluster.set_user(2000)
    cluster.wait_stalled("HelperFailed")
    changeover(namespace, "pause", "db")
    lab.steer(namespace, None)
    assert "changeover resume db" in changeover(namespace, "restart", "db", code=2).err

    done = changeover(namespace, "undo", "db")

    assert "does not need --replace" in done.out and "It is paused" in done.out and not done.err
    assert cluster.wait_ready().users() == [1000, 1000]
    assert uids(namespace)["db-0"] == other


def test_undo_takes_back_a_template_that_the_operator_has_not_saved(namespace, flag_off):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    before = uids(namespace)
    cluster.patch(template={"spec": {"securityContext": {"runAsUsr": 2000}}})
    cluster.wait_stalled("InvalidSpec")

    assert "rolled back to revision 1" in changeover(namespace, "undo", "db").out

    cluster.wait_ready()
    assert uids(namespace) == before


@pytest.mark.enrolled
def test_an_enrolled_cluster_gets_the_kubectl_command(namespace):
    namespace.create(enrollment("Deployment", "web", name="db"))
    for command in (["restart"], ["history"], ["undo"], ["undo", "--to-revision=2"]):
        expected = f"`kubectl rollout {' '.join(command)} deployment/web -n {namespace.name}`"
        assert expected in changeover(namespace, *command, "db", code=2).err
