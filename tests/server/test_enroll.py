"""`changeover enroll` and `changeover guard`."""

from contextlib import closing

import pytest
import yaml

from e2e.lab.clusters.simulated import simulated_lab
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, mounting, statefulset
from e2e.lab.drivers.operator_process import Operator
from e2e.lab.nodes.behaviour import CRASH_LOOP
from e2e.lab.observer.pods import role_of, user_of
from tests.cli.live import changeover, invoke, markers, uids

pytestmark = pytest.mark.enrolled


@pytest.mark.parametrize("argument", ["sts/db", "deployment.apps/db"])
def test_enrolling_restarts_nothing_and_holds_the_next_change(namespace, flag_off, argument):
    namespace.create(claim())
    body = statefulset(replicas=2) if argument == "sts/db" else mounting(deployment())
    workload = Enrolled.start(namespace, body)
    before = uids(namespace)

    assert "Answer y" in changeover(namespace, "enroll", argument, stdin="n\n", code=2).err
    printed = yaml.safe_load(changeover(namespace, "enroll", argument, "--dry-run").out)
    assert not namespace.list("StatefulCluster")
    run = changeover(namespace, "enroll", argument, stdin="y\n")

    assert f"{workload.kind.lower()}/db enrolled" in run.out and "Replacements are off" in run.err
    assert workload.get()["metadata"]["finalizers"] == ["changeover.dev/release"]
    assert workload.get()["spec"]["workloadRefs"] == printed["spec"]["workloadRefs"]
    workload.set_user(2000)
    workload.wait_stalled("ReplacementDisabled")
    assert "ReplacementDisabled" in changeover(namespace, "enroll", argument).err
    assert uids(namespace) == before


def test_what_cannot_be_enrolled_is_told_what_to_type(namespace, flag_off):
    for name in ("db", "taken", "own"):
        namespace.create(deployment(name, replicas=0))
    namespace.create(enrollment("Deployment", "taken", name="other"))
    Cluster.create(namespace, manifest("own", replicas=0))
    refusals = {
        "sts/db": "There is no StatefulSet db",
        "deploy/taken": f"`changeover release other -n {namespace.name}`",
        "deploy/taken --name other --strategy keep": "with the strategy Reown",
        "sts/own": f"`changeover release own -n {namespace.name}`",
        "deploy/own": "another name with --name",
        "deploy/db --name a.b": "no dot",
        "deploy/db deploy/taken": "deployment/taken is enrolled already",
        "deploy db nothing": "There is no Deployment nothing",
        "deploy/db deployment/db": "given twice",
        " ".join(f"deploy/d{index}" for index in range(33)): "at most 32 workloads",
        "deploy/db --strategy Migrate": "Use Reown, Keep or Copy",
        "deploy/db --strategy Chown": "there is no 'Chown'",
        "daemonset/db": "write statefulset/NAME or deployment/NAME",
        "db": "write statefulset/NAME or deployment/NAME",
    }
    for arguments, advice in refusals.items():
        assert advice in changeover(namespace, "enroll", *arguments.split(), "--yes", code=2).err

    assert {each["metadata"]["name"] for each in namespace.list("StatefulCluster")} == {"other", "own"}


def test_without_an_operator_the_workload_is_left_to_kubernetes(namespace):
    workload = Enrolled.start(namespace, statefulset(replicas=1))

    error = changeover(namespace, "enroll", "statefulset", "db", "--yes", "--timeout=1", code=2).err

    assert "no operator has picked" in error and "is not enrolled" in error
    assert not namespace.list("StatefulCluster")
    assert "changeover.dev/cluster" not in workload.get_workload()["metadata"].get("labels", {})
    workload.set_user(2000)
    assert workload.wait_rolled_out().users() == [2000]


def test_a_crash_looping_workload_is_not_refused(lab, namespace, flag_on):
    workload = Enrolled.start(namespace, statefulset(replicas=2))
    lab.steer(namespace, lambda pod: CRASH_LOOP if user_of(pod) == 2000 and not role_of(pod) else None)
    workload.set_user(2000)
    namespace.wait_until(lambda: workload.users() == [1000, 2000], "the first pod to crash")
    lab.steer(namespace, None)
    lab.flip(namespace, "db-1", CRASH_LOOP)

    assert "enrolled" in changeover(namespace, "enroll", "sts/db", "--yes").out

    assert workload.wait_ready().users() == [2000, 2000]


def test_adopt_refuses_an_enrolled_statefulset_and_tells_helm_users_of_enroll(namespace, flag_off):
    body = statefulset(replicas=1)
    body["metadata"]["annotations"] = {"meta.helm.sh/release-name": "db"}
    workload = Enrolled.start(namespace, body, "other")
    assert "`changeover enroll statefulset/db" in changeover(namespace, "adopt", "sts/db", "--dry-run").err

    workload.enroll()

    assert "`changeover release other" in changeover(namespace, "adopt", "sts/db", "--yes", code=2).err


@pytest.mark.slow
def test_a_missing_crd_an_old_crd_and_a_missing_guard_are_named():
    with (
        simulated_lab(crds=False) as lab,
        lab.namespace() as namespace,
        closing(Operator(namespace)) as operator,
    ):
        workload = Enrolled.start(namespace, statefulset(replicas=1))

        def refusal(*arguments, **options):
            return changeover(namespace, "enroll", "sts/db", "--yes", *arguments, code=2, **options).err

        assert "helm install" in refusal()
        old = yaml.safe_load(invoke("crd").out)
        schema = old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        spec = schema["properties"]["spec"]
        del spec["properties"]["workloadRefs"], spec["x-kubernetes-validations"]
        del schema["x-kubernetes-validations"]
        spec["required"] = ["selector", "template"]
        lab.client.apply(old)
        namespace.wait_until(lambda: "CRD is too old" in refusal(), "the old CRD to be named")
        lab.client.apply_yaml(invoke("crd").out)
        namespace.wait_until(lambda: "`changeover guard | kubectl" in refusal(), "the guard to be named")

        operator.start()
        error = refusal("--timeout=5", user=namespace.add_user("tenant"))
        assert "GuardMissing" in error and "is not enrolled" in error
        assert not namespace.list("StatefulCluster") and markers(namespace) == []

        namespace.kubectl("apply", "--filename=-", stdin=invoke("guard").out)
        changeover(namespace, "enroll", "sts/db", "--yes")
        workload.wait_ready()
        second = Enrolled.start(namespace, deployment("web"), "db")
        changeover(namespace, "enroll", "sts/db", "deploy/web", "--yes")

        # Deleting the CRD deletes the cluster, which its finalizer holds. Somebody removes that by hand.
        operator.stop()
        lab.client.delete("CustomResourceDefinition", old["metadata"]["name"])
        namespace.wait_until(lambda: "deletionTimestamp" in workload.get()["metadata"], "the deletion")
        namespace.patch("StatefulCluster", "db", {"metadata": {"finalizers": None}})
        namespace.wait_until(lambda: "helm install" in refusal(), "the CRD to go")
        for each in (workload, second):
            each.annotate_template("by Kubernetes")
        changeover(namespace, "release", "db", stdin="y\n")
        workload.wait_rolled_out()
        second.wait_rolled_out()
        assert markers(namespace) == []
