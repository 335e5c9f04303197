"""`changeover replace`: what it asks, what it refuses, and the turn that follows."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import KINDS, Enrolled, deployment, mounting
from e2e.lab.observer.pods import role_of, words_of
from tests.cli.live import changeover, plan


def test_it_asks_first_and_a_request_that_waits_can_be_withdrawn(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"paused": True})).wait_ready()
    window = observer.window("db")

    refused = changeover(namespace, "replace", "db-0", stdin="n\n", code=2)
    assert "the user 1000 the data of the claim data-db-0" in refused.out and "--yes" in refused.err
    assert "It waits (Paused)" in changeover(namespace, "replace", "pod/db-0", stdin="y\n").out
    assert "already" in changeover(namespace, "replace", "db-0", "--yes").out
    assert [step["reason"] for step in plan(namespace)["steps"]] == ["Requested"]

    assert "withdrawn" in changeover(namespace, "replace", "db-0", "--cancel").out
    cluster.patch(replacement={"paused": False})
    cluster.wait_ready()
    window.assert_no_pod_touched()


def test_what_cannot_work_is_an_error(namespace, flag_on):
    bodies = {
        "no claim of its own": manifest("bare", replicas=1, claims=()),
        "main has no runAsUser": manifest("unset", replicas=1, user=None),
        "Keep changes no file": manifest("keep", replicas=1, replacement={"strategy": "Keep"}),
    }
    for words, cluster in [(words, Cluster.create(namespace, body)) for words, body in bodies.items()]:
        assert words in changeover(namespace, "replace", *cluster.wait_ready().pods(), "--yes", code=2).err
    assert "There is no pod keep-7" in changeover(namespace, "replace", "keep-7", "--yes", code=2).err
    assert "is not a pod" in changeover(namespace, "replace", "sts/keep", "--yes", code=2).err


def test_it_needs_the_flag(namespace, flag_off):
    Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    assert "is off for this cluster" in changeover(namespace, "replace", "db-0", "--yes", code=2).err


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.enrolled
def test_an_enrolled_member_takes_one_turn(namespace, flag_on, observer, kind):
    workload = Enrolled.of_kind(namespace, kind).enroll().wait_ready()
    pod, window = max(workload.pods()), observer.window("db")

    assert "will be replaced" in changeover(namespace, "replace", pod, "--yes").out

    workload.wait_ready().wait_rolled_out()
    [helper] = (each for each in window.helpers() if role_of(each) == "reown")
    assert "--other-users 1000" in " ".join(words_of(helper))
    assert window.went_down() == [pod]
    assert [line["reason"] for line in flag_on.lines("Replace process group")] == ["Requested"]
    window.assert_guarantees()
    flag_on.assert_at_rest(workload)


@pytest.mark.slow
@pytest.mark.enrolled
def test_a_request_that_fails_the_operators_checks_is_withdrawn(namespace, flag_on, observer):
    workload = Enrolled.of_kind(namespace, "Recreate").enroll().wait_ready()
    other = Enrolled.start(namespace, mounting(deployment("backup"), "files-db"))
    window = observer.window("db")

    assert "is no member" in changeover(namespace, "replace", *other.pods(), "--yes", code=2).err
    error = changeover(namespace, "replace", "db", "--yes", code=2).err

    assert "the Deployment backup mounts its claim" in error and "withdrawn" in error
    workload.wait_ready()
    window.assert_no_pod_touched()
