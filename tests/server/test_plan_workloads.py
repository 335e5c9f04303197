"""`changeover plan -f` on StatefulSets, Deployments and whole charts, enrolled or not."""

import json

import pytest
import yaml

from changeover.kube.resources import Resource
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, mounting, statefulset
from e2e.lab.drivers.helm import APPLY_MODES, Release
from e2e.lab.host.processes import REPOSITORY
from tests.cli.live import aimed_at, changeover, invoke, logged, markers, plan, predicted, user_who_may

CHART = REPOSITORY / "examples/walkthrough/chart"
READ = "pods persistentvolumeclaims controllerrevisions statefulsets deployments replicasets statefulclusters"


def run(namespace, *bodies, code=0, **options):
    stdin = yaml.safe_dump_all(bodies)
    return changeover(namespace, "plan", "-f-", "--fail-if-blocked", stdin=stdin, code=code, **options).out


def plans(namespace, *bodies, **options):
    stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": bodies})
    found = changeover(namespace, "plan", "-f-", "-ojson", stdin=stdin, **options).data["clusters"]
    return {each["name"]: each for each in found}


def actions(found):
    return [step["action"] for step in found["steps"]]


@pytest.mark.parametrize("mode", APPLY_MODES)
def test_a_render_is_planned_as_helm_would_apply_it(lab, namespace, mode):
    release = Release(namespace.kubeconfig, namespace.name, "db", CHART)
    values = {
        "image": "localhost/busybox:1",
        "replicas": 1,
        "podSecurityContext": {"runAsUser": 1000, "fsGroup": 1000},
    }
    release.install(values, *APPLY_MODES[mode], wait=False)
    namespace.kubectl("set", "env", "statefulset/db", "ADDED=by-hand")
    namespace.kubectl("rollout", "restart", "statefulset/db")
    Enrolled(namespace, "StatefulSet").wait_rolled_out()
    (same,) = release.render(values)
    (other,) = release.render(values | {"podSecurityContext": {"runAsUser": 2000}})
    user, mark = namespace.add_user("planner"), lab.audit.mark()
    reader = user_who_may(namespace, ("list get", READ))

    for who in (user, reader):
        unchanged = run(namespace, same, user=who).splitlines()
        assert unchanged[0] == f"statefulset/db in {namespace.name} (not enrolled): nothing to do"
        found = plan(namespace, other, code=1, user=who)
        assert [(each["field"], each["live"], each["desired"]) for each in found["steps"][0]["changes"]] == [
            ("fsGroup", 1000, None),
            ("runAsUser", 1000, 2000),
        ]
        assert (found["workloads"][0]["claims"], found["blockers"]) == (["data-db-0"], [])
        assert any("you may not patch" in line for line in found["unchecked"]) == (who is reader)

    writes = lab.audit.writes(user=user.name, since=mark)
    assert writes and all(write.dry_run for write in writes) and not markers(namespace)

    namespace.kubectl("scale", "statefulset/db", "--replicas=2")
    Enrolled(namespace, "StatefulSet").wait_rolled_out()
    scaled_back = plan(namespace, same)
    assert actions(scaled_back) == ["Remove"]
    assert any("--force-conflicts" in line for line in scaled_back["warnings"]) == (mode == "server-side")
    del same["spec"]["replicas"]
    assert actions(plan(namespace, same)) == []


def test_a_whole_chart_says_what_is_replaced_breaks_and_blocks(namespace):
    def chart(user):
        return [
            statefulset(replicas=1, user=user),
            mounting(deployment(user=user)),
            mounting(deployment("shared", replicas=2, user=user), "uploads"),
            deployment("stateless", user=user),
            statefulset("fixed", replicas=1, serviceName=f"for-{user}"),
            deployment("same"),
        ]

    for body in (claim(), claim("uploads"), *chart(1000)):
        namespace.create(body)
    namespace.wait_until(lambda: len(namespace.list("Pod")) == 7, "the pods")
    namespace.wait_ready(*(pod["metadata"]["name"] for pod in namespace.list("Pod")))
    hook, new = deployment("hook"), deployment("new")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
    new["spec"]["template"]["spec"]["serviceAccountName"] = "new"
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "new"}}
    test = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "t"}} | {
        "spec": new["spec"]["template"]["spec"]
    }

    text = run(namespace, account, *chart(2000), hook, new, test, code=1)

    assert text.splitlines()[-3:] == [
        "Would be replaced: statefulset/db, deployment/db, deployment/shared, deployment/stateless",
        "Would break: statefulset/db, deployment/db, deployment/shared",
        "Would be blocked: statefulset/fixed",
    ]
    assert f"on the claim data-db-0. First run `changeover enroll statefulset/db -n {namespace.name}`" in text
    assert f"`changeover enroll deployment/db --name db-deployment -n {namespace.name}`" in text
    assert "on the claim uploads. A shared claim is handed over only under" in text
    assert "the API server would refuse this" in text and "Forbidden: updates to statefulset spec" in text
    assert f"deployment/same in {namespace.name} (not enrolled): nothing to do" in text
    assert f"deployment/new in {namespace.name} (new): 1 new group" in text
    assert "serviceaccount/new does not exist yet" in text and "hook" not in text
    assert "Kubernetes would roll this out by itself" in run(namespace, deployment("stateless", user=2000))
    assert 'serviceaccount "new" not found' in run(namespace, new, code=1)

    too_late = run(namespace, statefulset(replicas=1, user=2000), enrollment("StatefulSet"), code=1)
    assert "First apply statefulcluster/db with no other change" in too_late

    absent = changeover(namespace, "plan", "other", "-f-", stdin=yaml.safe_dump_all(chart(2000)), code=2)
    assert "There is no StatefulCluster, StatefulSet or Deployment other in" in absent.err

    misspelt = deployment("same")
    misspelt["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": "A", "value": "s3cret"}],
        "tyt": 1,
    }
    refused = run(namespace, misspelt, code=1)
    assert "containers[0].tyt" in refused and "s3cret" not in refused


@pytest.mark.enrolled
def test_the_workloads_of_one_cluster_are_one_plan_and_that_is_what_happens(namespace, flag_on):
    def chart(user):
        return mounting(deployment("web", user=user)), statefulset(replicas=2, user=user)

    namespace.create(claim())
    web, db = (Enrolled.start(namespace, body, "app") for body in chart(1000))
    before = plans(namespace, *chart(2000))
    body = enrollment("StatefulSet", name="app")
    body["spec"]["workloadRefs"].append({"kind": "Deployment", "name": "web"})
    cluster = Cluster.create(namespace, body).wait_ready()
    assert actions(plans(namespace, *chart(1000))["app"]) == []

    (found,) = plans(namespace, *chart(2000)).values()

    assert found["steps"] == before["db"]["steps"] + before["web"]["steps"]
    assert [step["workload"] for step in found["steps"]] == ["StatefulSet/db"] * 2 + ["Deployment/web"]
    assert [(each["enrolled"], each["wouldBreak"]) for each in found["workloads"]] == [(True, False)] * 2
    assert "3      deployment/web   web     Replace" in run(namespace, *chart(2000))
    body["spec"]["replacement"] = {"window": {"schedule": "0 0 29 2 *", "duration": "1m"}}
    assert {step["heldBy"] for step in plans(namespace, body, *chart(2000))["app"]["steps"]} == {
        "WindowClosed"
    }

    for workload in (db, web):
        workload.set_user(2000)
    for workload in (db, web):
        workload.wait_rolled_out()
    cluster.wait_ready()
    assert predicted(found) == logged(flag_on, "app")
    assert actions(plans(namespace, *chart(1000))["app"]) == ["Replace"] * 3


def test_a_first_install_needs_neither_its_namespace_nor_the_crd(namespace, monkeypatch):
    installed = plans(namespace, statefulset(replicas=1), enrollment("StatefulSet"))["db"]
    assert (actions(installed), installed["blockers"]) == (["Create"], [])

    monkeypatch.setattr("changeover.plan.scope.CLUSTERS", Resource("absent.changeover.dev", "v1", "clusters"))
    where = aimed_at(namespace)[0], "-nabsent"
    text = invoke(
        "plan", "-f-", "--fail-if-blocked", *where, stdin=json.dumps([statefulset(), deployment("web")])
    )
    assert (text.code, text.err) == (0, "")
    assert "statefulset/db in absent (new): 3 new groups" in text.out
    assert "there is no namespace absent yet" in text.out


def test_a_template_cluster_keeps_its_restart_and_refuses_its_old_statefulset(namespace, flag_off):
    cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready()
    changeover(namespace, "restart", "db")
    cluster.wait_ready()

    assert plan(namespace, manifest(replicas=1))["steps"] == []
    assert "runs these pods from its own template" in run(namespace, statefulset(replicas=1), code=1)
