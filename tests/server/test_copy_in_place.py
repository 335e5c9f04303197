"""The commands, for a workload that is enrolled with the strategy Copy."""

import pytest
import yaml

from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, mounting, statefulset
from tests.cli.live import changeover

pytestmark = pytest.mark.enrolled


@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment"])
def test_plan_shows_a_copy_for_a_workload_that_is_enrolled_in_the_same_file(namespace, kind):
    def body(user):
        return (
            statefulset(replicas=1, user=user) if kind == "StatefulSet" else mounting(deployment(user=user))
        )

    namespace.create(claim())
    Enrolled.start(namespace, body(1000))
    claims = namespace.list("PersistentVolumeClaim")
    stdin = yaml.safe_dump_all([body(2000), enrollment(kind, strategy="Copy")])

    shown = " ".join(changeover(namespace, "plan", "-f-", stdin=stdin).out.split())

    assert "Replace Copy" in shown and "Copy keeps a second volume" in shown and "new names" not in shown
    assert "PreflightFailed" not in shown and len(namespace.list("PersistentVolumeClaim")) == len(claims)


@pytest.mark.slow
def test_a_scratch_claim_that_a_release_leaves_is_not_in_the_way_of_the_next(namespace, flag_on):
    workload = Enrolled.of_kind(namespace, "existingClaim")
    for user in (2000, 3000):
        changeover(namespace, "enroll", "statefulset/db", "--strategy", "copy", "--yes")
        workload.set_user(user)
        assert workload.wait_ready().users() == [user]
        changeover(namespace, "release", "db", "--yes")

    assert len(namespace.list("PersistentVolumeClaim", "changeover.dev/retired=Copy")) == 2
