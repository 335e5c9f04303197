"""`enroll`, `status`, `pause`, `resume`, `retry` and `release`, on a cluster with several workloads."""

import pytest
import yaml

from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, mounting, statefulset
from e2e.lab.nodes.behaviour import exits
from e2e.lab.observer.pods import role_of
from tests.cli.live import changeover, killed_after_each_write, markers, uids
from tests.server.test_release_enrolled import release_job

pytestmark = pytest.mark.enrolled


def start(namespace):
    """The StatefulSet and the first Deployment share a name, as they do in many charts."""
    namespace.create(claim())
    twin = mounting(deployment("db", user=1001))
    twin["spec"]["selector"]["matchLabels"] = twin["spec"]["template"]["metadata"]["labels"] = {"app": "twin"}
    namespace.create(twin)
    bodies = statefulset(replicas=1), mounting(deployment("web", user=1002), "more")
    namespace.create(claim("more"))
    workloads = [Enrolled.start(namespace, body, "db") for body in bodies]
    namespace.kubectl("rollout", "status", "deployment/db")
    return workloads


def named(namespace, name="db"):
    refs = namespace.get("StatefulCluster", name)["spec"]["workloadRefs"]
    return [f"{ref['kind']}/{ref['name']}" for ref in refs]


@pytest.mark.slow
def test_workloads_are_enrolled_added_followed_and_released_together(lab, namespace, flag_on):
    db, web = start(namespace)
    before = uids(namespace)
    run = changeover(namespace, "enroll", "sts/db", "deploy/db", "--yes")
    assert "statefulset/db, deployment/db enrolled" in run.out
    hooks = {"healthy": {"command": ["true"], "timeoutSeconds": 3}}
    db.patch(replacement={"hooks": hooks})
    printed = yaml.safe_load(changeover(namespace, "enroll", "deploy/web", "--name=db", "--dry-run").out)
    assert printed["spec"]["replacement"] == {"strategy": "Reown", "hooks": hooks}
    db.patch(replacement={"hooks": None})

    assert "Add it to" in changeover(namespace, "enroll", "deploy/web", "--name=db", "--yes").out
    assert namespace.get("StatefulCluster", "db")["spec"]["workloadRefs"] == printed["spec"]["workloadRefs"]
    assert "in the order" in changeover(namespace, "enroll", "deploy/db", "sts/db").err
    assert named(namespace) == ["StatefulSet/db", "Deployment/db", "Deployment/web"]
    changeover(namespace, "status", "db", "--watch")
    lines = changeover(namespace, "status", "db").out.splitlines()
    assert "for statefulset/db, deployment/db, deployment/web" in lines[0] and uids(namespace) == before
    assert [line.split()[:5] for line in lines[3:6]] == [
        ["db-0", "statefulset/db", "UpToDate", "yes", "1000:1000"],
        ["db", "deployment/db", "UpToDate", "yes", "1001:1001"],
        ["web", "deployment/web", "UpToDate", "yes", "1002:1002"],
    ]

    changeover(namespace, "pause", "db")
    web.set_user(2000)
    assert "Paused" in changeover(namespace, "status", "--watch", code=1).out
    error = changeover(namespace, "release", "db", "--yes", code=2).err
    assert "deployment/web in" in error and "1002 -> 2000" in error and "statefulset/db in" not in error
    lab.steer(namespace, lambda pod: exits(10, "chown failed") if role_of(pod) == "reown" else None)
    changeover(namespace, "resume", "db")
    assert "HelperFailed" in changeover(namespace, "status", "db", "--watch", code=1).out
    lab.steer(namespace, None)
    assert "will be tried again" in changeover(namespace, "retry", "db").out
    assert "3 of 3 up to date" in changeover(namespace, "status", "db", "--watch").out

    before = uids(namespace)
    assert "3 workloads released" in changeover(namespace, "release", "--all", "--yes").out
    assert web.users() == [2000] and uids(namespace) == before and markers(namespace) == []


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["smaller", "present", "gone"])
def test_without_an_operator_every_workload_is_found_and_woken(lab, namespace, operator, cluster):
    operator.start()
    workloads = _, web = start(namespace)
    changeover(namespace, "enroll", "sts/db", "deploy/db", "deploy/web", "--yes")
    operator.stop()
    if cluster != "present":
        namespace.patch("StatefulCluster", "db", {"metadata": {"finalizers": None}})
        namespace.delete("StatefulCluster", "db")
    if cluster == "smaller":
        namespace.create(enrollment("StatefulSet"))
    web.set_user(2000)
    assert changeover(namespace, "status", "-ojson").data["totals"]["Done"] == 0
    assert "not prepared" in changeover(namespace, "release", "db", "--yes", code=2).err
    web.set_user(1002)
    for each in workloads:
        each.annotate_template("by Kubernetes")
    before = uids(namespace)

    if cluster == "gone":
        for _ in killed_after_each_write(namespace, "release", "--all", "--yes"):
            pass
    else:
        run = changeover(namespace, "release", "--all", "--yes", user=release_job(lab, namespace))
        assert "3 workloads released" in run.out

    for each in workloads:
        assert not each.wait_rolled_out().uids() & set(before.values())
    assert markers(namespace) == [] and not namespace.list("StatefulCluster")


def test_a_workload_that_another_cluster_has_stays_with_it(namespace, flag_off):
    theirs = Enrolled.start(namespace, deployment("theirs")).enroll()
    for name in ("db", "more"):
        Enrolled.start(namespace, deployment(name))
    body = enrollment("Deployment")
    body["spec"]["workloadRefs"].append({"kind": "Deployment", "name": "theirs"})
    namespace.create(body)
    assert "AlreadyEnrolled" in changeover(namespace, "status", "db", "--watch", code=1).out
    assert "before you add" in changeover(namespace, "enroll", "deploy/more", "--name=db", "-y", code=2).err

    run = changeover(namespace, "release", "db", "--yes")

    assert "deployment/db released" in run.out and "deployment/theirs stays enrolled" in run.err
    assert {name.partition("-")[0] for name, _ in markers(namespace)} == {"theirs"}
    theirs.wait_ready()
