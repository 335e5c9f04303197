"""`plan`, `status`, `pause`, `resume`, `retry`, `audit` and `diff`, on enrolled workloads."""

import json

import pytest

from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, mounting, statefulset
from e2e.lab.nodes.behaviour import KEEP_RUNNING, exits
from e2e.lab.observer.pods import role_of
from tests.cli.live import changeover, invoke, logged, markers, plan, predicted

pytestmark = pytest.mark.enrolled
WORKLOADS = {"StatefulSet": lambda: statefulset(replicas=2), "Deployment": lambda: mounting(deployment())}
both_kinds = pytest.mark.parametrize("kind", WORKLOADS)


def start(namespace, kind):
    namespace.create(claim())
    return Enrolled.start(namespace, WORKLOADS[kind](), "named-otherwise")


@both_kinds
def test_a_change_is_paused_planned_resumed_retried_and_followed(lab, namespace, flag_on, kind):
    workload = start(namespace, kind)
    name, body = workload.name, enrollment(kind, name=workload.name)
    assert plan(namespace, body)["steps"] == [] == markers(namespace)
    workload.enroll().wait_ready()
    changeover(namespace, "pause", name)
    workload.set_user(2000)
    workload.wait_for("Ready", "False", reason="Paused")
    planned = plan(namespace)
    assert {step["heldBy"] for step in planned["steps"]} == {"Paused"}
    assert plan(namespace, body)["steps"] == planned["steps"]

    lab.steer(namespace, lambda pod: KEEP_RUNNING if role_of(pod) == "reown" else None)
    changeover(namespace, "resume", name)
    namespace.wait_until(lambda: "phase MovingData" in changeover(namespace, "status", name).out, "the phase")
    (helper,) = namespace.wait_until(lambda: namespace.list("Pod", "changeover.dev/helper=reown"), "a helper")
    lab.flip(namespace, helper["metadata"]["name"], exits(10, "chown: Operation not permitted"))
    assert "HelperFailed" in changeover(namespace, "status", name, "--watch", code=1).out
    lab.steer(namespace, None)
    assert "will be tried again" in changeover(namespace, "retry", name).out

    assert f"for {kind.lower()}/db" in changeover(namespace, "status", name, "--watch").out
    groups = changeover(namespace, "status", name, "-ojson").data["processGroups"]
    assert {group["identity"]["fsGroup"] for group in groups} == {2000} == set(workload.users())
    assert all(step in logged(flag_on, name) for step in predicted(planned))
    containers = changeover(namespace, "audit", "-ojson").data["containers"]
    assert [(each["kind"], each["name"]) for each in containers if each["kind"] != "Pod"] == [(kind, "db")]


def test_with_the_operator_down_a_change_is_planned_and_not_shown_as_done(namespace, operator):
    operator.start()
    namespace.create(claim())
    bodies = statefulset(replicas=2), mounting(deployment("web")), deployment("many", replicas=2)
    workloads = [Enrolled.start(namespace, body).enroll().wait_ready() for body in bodies]
    operator.stop()

    for workload in workloads:
        assert changeover(namespace, "status", workload.name, "-ojson").data["state"] == "Ready"
        workload.set_user(2000)
        shown = changeover(namespace, "status", workload.name).out
        assert "NotObserved" in shown and "up to date" not in shown

    def are_planned():
        plans = changeover(namespace, "plan", "-ojson", "--fail-if-blocked").data["clusters"]
        found = {each["name"]: [step["strategy"] for step in each["steps"]] for each in plans}
        assert found == {"db": ["Reown"] * 2, "web": ["Reown"], "many": ["Keep"] * 2}, plans
        return True

    namespace.wait_until(are_planned, "the plans", 15)


def test_a_plan_names_a_missing_workload(namespace):
    (blocker,) = plan(namespace, enrollment("Deployment"), code=1)["blockers"]
    assert blocker["reason"] == "WorkloadMissing"


def test_audit_and_diff_pass_over_a_cluster_that_has_no_template(tmp_path):
    for user in (1000, 2000):
        (tmp_path / f"{user}.json").write_text(
            json.dumps([statefulset(user=user), enrollment("StatefulSet")])
        )
    old, new = (str(file) for file in sorted(tmp_path.iterdir()))

    (found,) = invoke("diff", old, new, "-ojson").data["workloads"]
    assert (found["kind"], found["result"]) == ("StatefulSet", "Changed")
    assert [each["kind"] for each in invoke("audit", "-f", old, "-ojson").data["containers"]] == [
        "StatefulSet"
    ]
