"""Every member also writes private files to one shared claim."""

import pytest

from e2e.lab.drivers.claim_files import files_in_pod
from e2e.lab.drivers.sharing import FORMS, Sharers
from e2e.workloads.rows import keeping_rows

PATIENCE = 180
pytestmark = [pytest.mark.slow, pytest.mark.real_node]


def assert_rows(cluster, users, owner):
    for pod in cluster.pods():
        assert cluster.namespace.exec(pod, "cat", "/archive/db/rows").split() == users
        assert files_in_pod(cluster.namespace, pod, "/archive").owners == {owner}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.enrolled(unless="template")
def test_it_stalls_with_everyone_up_until_stop_all_is_set(namespace, operator, observer, form):
    operator.start(replace=True)
    cluster = Sharers(namespace, form, customise=keeping_rows).wait_ready(PATIENCE)
    window = observer.window("db")

    cluster.set_user(2000)

    message = cluster.wait_stalled("SharedClaim", PATIENCE)
    assert all(word in message for word in (cluster.claim, "StopAll", "Keep"))
    window.assert_no_pod_touched()

    cluster.patch(replacement={"sharedClaims": "StopAll"})

    assert cluster.wait_ready(PATIENCE).users() == [2000, 2000]
    assert_rows(cluster, ["1000", "1000", "2000", "2000"], "2000:2000")
    assert len(window.deleted()) == 2
    window.assert_guarantees(shared=[cluster.claim])


def test_a_revert_heals_a_move_from_root_to_a_user_that_crashes(namespace, operator):
    def crashing_as_2000(body):
        pod = keeping_rows(body)["spec"]["template"]["spec"]
        pod["securityContext"] = {"fsGroupChangePolicy": "OnRootMismatch"}
        pod["containers"][0]["command"][2] = (
            "[ `id -u` != 2000 ] || exit 1" + pod["containers"][0]["command"][2]
        )
        return body

    operator.start(replace=True)
    cluster = Sharers(namespace, "template", "db", crashing_as_2000, sharedClaims="StopAll").wait_ready(
        PATIENCE
    )
    cluster.set_user(2000)
    namespace.wait_until(
        lambda: "exits with status 1" in cluster.condition("Ready")["message"], "a crash", PATIENCE
    )

    cluster.set_user(None)

    assert cluster.wait_ready(PATIENCE).users() == [None, None]
    assert_rows(cluster, ["0"] * 4, "0:0")
