"""Hooks, budgets, pauses, failures and shared claims, in the turns of an enrolled workload."""

import pytest

from e2e.lab.drivers.cluster import BUDGET_PATIENCE
from e2e.lab.drivers.endpoints import Endpoints
from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, enrollment, mounting, statefulset
from e2e.lab.drivers.scripted_hooks import ScriptedHooks
from e2e.lab.faults.pods import ask_for_retry, helpers
from e2e.lab.nodes.behaviour import exits
from e2e.lab.observer.file_owners import assert_files_fit_their_pods
from e2e.lab.observer.pods import words_of
from tests.faults.rollouts import slow_but
from tests.server.test_budgets import set_budget
from tests.server.test_in_place import reowns

pytestmark = pytest.mark.enrolled
both_kinds = pytest.mark.parametrize("kind", slow_but("RollingUpdate", "StatefulSet", "RollingUpdate"))


def settled(namespace, kind, **replacement):
    return Enrolled.of_kind(namespace, kind).enroll(**replacement).wait_ready()


def wait_waiting(workload, reason):
    """Returns the message."""

    def waits():
        found = (group.get("waitingFor", {}) for group in workload.status()["processGroups"])
        return [each["message"] for each in found if each.get("reason") == reason]

    return workload.namespace.wait_until(waits, f"a group to wait for {reason}")[0]


@both_kinds
def test_a_pause_and_then_a_budget_hold_the_turn(namespace, flag_on, observer, kind):
    workload = settled(namespace, kind, paused=True)
    window = observer.window("db")
    set_budget(namespace, "quorum", maxUnavailable=0)

    workload.set_user(2000)
    workload.wait_for("Ready", "False", reason="Paused")
    flag_on.assert_at_rest(workload)
    workload.patch(replacement={"paused": False})

    assert "quorum needs" in wait_waiting(workload, "DisruptionBudget")
    window.assert_no_pod_touched()
    set_budget(namespace, "quorum", maxUnavailable=1)
    assert set(workload.wait_ready(BUDGET_PATIENCE).wait_rolled_out().users()) == {2000}
    window.assert_guarantees()


@both_kinds
def test_a_failed_helper_stalls_at_no_cost_until_a_retry(lab, namespace, flag_on, observer, kind):
    workload = settled(namespace, kind)
    window = observer.window("db")
    lab.steer(namespace, helpers("reown", exits(10, "read-only file system")))

    workload.set_user(2000)

    assert "read-only file system" in workload.wait_stalled("HelperFailed")
    workload.wait_for("Available")
    namespace.wait_until(
        lambda: all(group["state"] == "Outdated" for group in workload.status()["processGroups"]),
        "the way back",
    )
    assert set(workload.users()) == {1000}
    flag_on.assert_at_rest(workload)
    lab.steer(namespace, None)
    ask_for_retry(workload)
    assert set(workload.wait_ready().wait_rolled_out().users()) == {2000}
    window.assert_guarantees()
    assert_files_fit_their_pods(observer)


@pytest.mark.parametrize("kind", slow_but("StatefulSet", "StatefulSet", "Recreate"))
def test_a_workloads_own_hooks_run_and_its_turns_show_in_events_and_metrics(namespace, operator, proxy, kind):
    hooks, endpoints = ScriptedHooks(proxy), Endpoints()
    operator.start(replace=True, args=endpoints.args)
    workload = Enrolled.of_kind(namespace, kind)
    body = enrollment(workload.kind, hooks={"healthy": {"command": ["overridden", "$(PROCESS_GROUP)"]}})
    own = {name: {"command": [name, "$(PROCESS_GROUP)"]} for name in ("healthy", "isLeader", "handover")}
    body["spec"]["workloadRefs"][0]["hooks"] = own
    namespace.create(body)
    groups = [group["id"] for group in workload.wait_ready().status()["processGroups"]]
    before = workload.uids()
    hooks.leader = "db-1"
    hooks.hold("healthy", groups[0])

    workload.set_user(2000)
    assert "healthy" in wait_waiting(workload, "HookFailed")
    assert workload.uids() == before
    hooks.release("healthy", groups[0])
    namespace.wait_until(lambda: len(groups) == 1 or "handover db-1 in db-1" in hooks.calls(), "the handover")
    hooks.leader = "db-0"
    workload.wait_ready().wait_rolled_out()

    assert [line["processGroupID"] for line in operator.lines("Replace process group")] == groups
    assert not [call for call in hooks.calls() if call.startswith("overridden")]
    for about in (workload.kind, "StatefulCluster"):
        reasons = [each["reason"] for each in namespace.events() if each["involvedObject"]["kind"] == about]
        assert reasons.count("FileSecurityContextChanged") == reasons.count("TurnFinished") == len(groups)
    assert endpoints.total("changeover_replacements_total", result="Succeeded") == len(groups)
    assert endpoints.total("changeover_process_groups", state="UpToDate", cluster="db") == len(groups)


@pytest.mark.parametrize("kind", slow_but("Recreate", "Recreate", "existingClaim"))
def test_a_claim_that_another_workload_mounts_is_left_alone_until_that_is_gone(
    namespace, flag_on, observer, kind
):
    workload = settled(namespace, kind)
    namespace.create(mounting(deployment("backup", replicas=0), "files-db"))

    workload.set_user(2000)

    assert workload.wait_ready().wait_rolled_out().users() == [2000]
    assert not reowns(observer)
    [event, *_] = (each for each in namespace.events("db") if each["reason"] == "SharedClaim")
    assert "the Deployment backup mounts the claim files-db too" in event["message"]
    flag_on.assert_at_rest(workload)

    namespace.delete("Deployment", "backup")
    workload.set_user(3000)
    workload.wait_ready().wait_rolled_out()
    [helper] = reowns(observer)
    assert {"1000:3000", "2000:3000"} <= set(words_of(helper))


def test_a_claim_that_was_scaled_away_before_the_enrollment_is_reowned_too(namespace, flag_on, observer):
    workload = Enrolled.start(namespace, statefulset(replicas=2))
    workload.scale(1)
    workload.wait_rolled_out()
    wait_for_the_next_second(namespace)
    workload.enroll().wait_ready().set_user(2000)
    workload.wait_ready()

    workload.scale(2)

    assert workload.wait_ready().wait_rolled_out().users() == [2000, 2000]
    assert_files_fit_their_pods(observer)


@pytest.mark.parametrize("kind", slow_but("Recreate", "Recreate", "existingClaim", "StatefulSet"))
def test_a_workload_that_is_enrolled_with_no_replicas(namespace, flag_on, observer, kind):
    workload = Enrolled.of_kind(namespace, kind)
    workload.scale(0)
    workload.wait_rolled_out()
    wait_for_the_next_second(namespace)
    workload.enroll().wait_ready().set_user(2000)
    workload.wait_ready()

    workload.scale(1)

    assert workload.wait_ready().wait_rolled_out().users() == [2000]
    assert_files_fit_their_pods(observer)


def wait_for_the_next_second(namespace):
    """Kubernetes' times are whole seconds, and a claim that is no older than its cluster counts as empty."""
    newest = max(each["metadata"]["creationTimestamp"] for each in namespace.list("PersistentVolumeClaim"))
    namespace.wait_until(
        lambda: namespace.create(claim("clock"), dry_run=True)["metadata"]["creationTimestamp"] > newest,
        "the server's clock to move on",
    )
