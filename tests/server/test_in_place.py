"""A cluster that names a StatefulSet or a Deployment, against Kubernetes' real controllers."""

import pytest

from e2e.lab.drivers.enrolled import KINDS, Enrolled, deployment, markers
from e2e.lab.nodes.behaviour import CRASH_LOOP
from e2e.lab.observer.pods import role_of, user_of

pytestmark = pytest.mark.enrolled
every_workload = pytest.mark.parametrize("kind", KINDS)


def start(namespace, kind):
    return Enrolled.of_kind(namespace, kind, name="named-otherwise")


def reowns(observer):
    added = [each.object for each in observer.history() if each.kind == "Pod" and each.type == "ADDED"]
    return [pod for pod in added if role_of(pod) == "reown"]


@every_workload
def test_it_goes_to_a_new_user_and_back_and_is_released(namespace, flag_on, observer, kind):
    workload = start(namespace, kind)
    before, replicas = workload.uids(), len(workload.pods())
    workload.enroll().wait_ready()
    assert workload.uids() == before

    for turn, user in enumerate((2000, 1000), 1):
        workload.set_user(user)
        generation = workload.get_workload()["spec"]
        workload.wait_ready().wait_rolled_out()
        assert workload.users() == [user] * replicas
        assert len(reowns(observer)) == len(flag_on.lines("Replace process group")) == turn * replicas
        assert len(flag_on.lines("Turn finished", result="Succeeded")) == turn * replicas
        assert workload.get_workload()["spec"] == generation
    flag_on.assert_at_rest(workload)

    before = workload.uids()
    namespace.delete("StatefulCluster", workload.name)
    workload.wait_released()
    assert (markers(namespace, "db"), workload.uids()) == ([], before)
    workload.annotate_template("by Kubernetes")
    assert not workload.wait_rolled_out().uids() & before


@every_workload
def test_with_the_flag_off_nothing_moves_and_a_lost_pod_is_its_old_user(namespace, flag_off, kind):
    workload = start(namespace, kind).enroll().wait_ready()
    before = workload.uids()

    workload.set_user(2000)
    workload.wait_stalled("ReplacementDisabled")

    assert workload.uids() == before
    events = [each for each in namespace.events() if each["involvedObject"]["kind"] == workload.kind]
    assert "ReplacementDisabled" in [each["reason"] for each in events]
    namespace.delete("Pod", next(iter(workload.pods())))
    namespace.wait_until(
        lambda: len(workload.uids() - before) == 1 and len(workload.uids()) == len(before), "a new pod"
    )
    workload.wait_for("Available")
    assert set(workload.users()) == {1000}
    flag_off.assert_at_rest(workload)


@every_workload
def test_an_ordinary_change_and_scaling_need_no_flag(namespace, flag_off, observer, kind):
    workload = start(namespace, kind).enroll().wait_ready()
    before = workload.uids()

    workload.annotate_template("new")
    workload.wait_ready().wait_rolled_out()
    assert not workload.uids() & before
    for replicas in (0, 4, 1):
        workload.scale(replicas)
        workload.wait_rolled_out().wait_ready()
    assert not reowns(observer) and flag_off.lines("Restart process group")


@every_workload
@pytest.mark.parametrize("reverted", [False, True])
def test_enrolling_rescues_a_workload_that_crashes_as_its_new_user(
    lab, namespace, flag_on, observer, kind, reverted
):
    workload = start(namespace, kind)
    replicas = len(workload.pods())
    lab.steer(namespace, lambda pod: CRASH_LOOP if user_of(pod) == 2000 else None)
    workload.set_user(2000)
    namespace.wait_until(lambda: any(has_crashed(pod) for pod in workload.pods().values()), "a crash")
    crashing = workload.uids()
    lab.steer(
        namespace,
        lambda pod: CRASH_LOOP if pod["metadata"]["uid"] in crashing and user_of(pod) == 2000 else None,
    )
    if reverted:
        workload.set_user(1000)

    workload.enroll().wait_ready().wait_rolled_out()

    assert workload.users() == [1000 if reverted else 2000] * replicas
    assert len(reowns(observer)) == (0 if reverted else replicas)


def has_crashed(pod):
    return any(each.get("restartCount") for each in pod["status"].get("containerStatuses", ()))


def test_a_deployment_of_several_replicas_keeps_its_own_availability(namespace, flag_on, observer):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    workload = Enrolled.start(namespace, deployment(replicas=3, strategy=strategy)).enroll().wait_ready()
    begun = len(observer.history())

    workload.set_user(2000)
    workload.wait_ready().wait_rolled_out()

    serving, sizes = set(), []
    for change in observer.history():
        conditions = change.object.get("status", {}).get("conditions", ())
        is_up = not change.going and any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)
        (serving.add if is_up else serving.discard)(change.uid)
        sizes.append(len(serving))
    assert set(sizes[begun:]) == {3, 4} and workload.users() == [2000] * 3
    assert len(flag_on.lines("Replace process group")) == 1
