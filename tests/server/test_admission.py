"""Admission that changes the pods is reported once, and never fought."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.faults.admission import (
    FILL_IN_USER,
    INJECT_CONTAINER,
    OVERRIDE_FS_GROUP,
    dropping_annotations,
    mutating,
)
from e2e.lab.faults.pods import lose
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from e2e.lab.observer.pods import image_of, role_of, words_of

pytestmark = pytest.mark.mutating_policy


@pytest.mark.parametrize(
    ("mutation", "user", "overrides"),
    [
        pytest.param(OVERRIDE_FS_GROUP, 1000, [("fsGroup", 1337)], id="fsGroup"),
        pytest.param(FILL_IN_USER, None, [("runAsUser", 5000)], id="user"),
        pytest.param(INJECT_CONTAINER, 1000, [], id="container"),
    ],
)
def test_guarantee_7_admission_causes_no_loop_and_an_image_change_is_only_a_restart(
    namespace, flag_off, observer, mutation, user, overrides
):
    with mutating(namespace, mutation):
        cluster = Cluster.create(namespace, manifest(replicas=2, user=user)).wait_ready()
        flag_off.assert_at_rest(cluster)
        window = observer.window("db")

        cluster.set_image("localhost/busybox:2")
        cluster.wait_ready()

        assert window.went_down() == ["db-1", "db-0"]
        assert set(map(role_of, window.helpers())) == {"image"}
        assert [line["reason"] for line in flag_off.lines("Restart process group")] == ["TemplateChanged"] * 2
        lose(namespace, "db-0")
        namespace.wait_ready("db-0")
        cluster.wait_ready()
        flag_off.assert_at_rest(cluster)

    found = cluster.status().get("admissionOverrides", [])
    assert [(each["field"], each["live"]) for each in found] == overrides
    assert len(flag_off.lines(reason="AdmissionOverride")) == len(overrides)
    events = [event for event in namespace.events("db") if event["reason"] == "AdmissionOverride"]
    assert [event.get("count", 1) for event in events] == [1] * len(overrides)


def test_files_go_to_the_identity_that_admission_gives(namespace, flag_on, observer):
    body = manifest(replicas=1)
    body["spec"]["template"]["spec"]["securityContext"]["fsGroup"] = 500
    cluster = Cluster.create(namespace, body).wait_ready()
    window = observer.window("db")

    with mutating(namespace, OVERRIDE_FS_GROUP):
        cluster.set_user(2000)
        cluster.wait_ready()

        assert "500:1337" in words_of(window.helpers()[-1])
        assert_files_fit_their_pods(observer)
        flag_on.assert_at_rest(cluster)


def test_files_leave_the_user_that_admission_filled_in(namespace, flag_on, observer):
    with mutating(namespace, FILL_IN_USER):
        cluster = Cluster.create(namespace, manifest(replicas=1, user=None)).wait_ready()
        for user, admitted in ((2000, 2000), (None, 5000)):
            cluster.set_user(user)
            assert cluster.wait_ready().users() == [admitted]

    assert_files_fit_their_pods(observer)


def test_admission_that_drops_the_operators_records_stalls_with_every_pod_up(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    window = observer.window("db")

    with dropping_annotations(namespace):
        cluster.set_user(2000)
        assert "changeover.dev/requested" in cluster.wait_stalled("PreflightFailed")
        window.assert_no_pod_touched()

    assert cluster.wait_ready().users() == [2000]


def test_admission_that_arrives_later_causes_no_replacement(namespace, flag_on, observer):
    cluster = Cluster.create(namespace, manifest(replicas=2)).wait_ready()
    window = observer.window("db")

    with mutating(namespace, OVERRIDE_FS_GROUP):
        assert lose(namespace, "db-0")["spec"]["securityContext"]["fsGroup"] == 1337
        namespace.wait_ready("db-0")
        flag_on.assert_at_rest(cluster.wait_ready())
        cluster.set_image("localhost/busybox:2")
        cluster.wait_ready()

    assert {image_of(pod) for pod in cluster.pods().values()} == {"localhost/busybox:2"}
    assert window.deleted() == ["db-0", "db-1", "db-0"]
    assert not flag_on.lines("Replace process group")
