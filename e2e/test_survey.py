"""What is known before a member goes down, and seen while it is. The software keeps its files private."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.lab.drivers.claim_files import files_in_pod
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.endpoints import Endpoints
from e2e.lab.drivers.enrolled import Enrolled
from e2e.lab.host.processes import run
from e2e.lab.observer.pods import role_of

PATIENCE = 180
SERVE = """
mkdir -p -m 700 /data/db; umask 077; id -u >>/data/db/rows
stat -c %a /data/db | grep 700$
touch /tmp/up; trap exit TERM; sleep 9999 & wait
"""
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def database(**options):
    body = manifest(**{"replicas": 2, **options})
    pod = body["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 1
    pod["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch"
    probe = {"exec": {"command": ["test", "-e", "/tmp/up"]}, "periodSeconds": 1}
    pod["containers"][0] |= {"command": ["sh", "-ec", SERVE], "readinessProbe": probe}
    return body


def command(namespace, *arguments):
    where = (f"--kubeconfig={namespace.kubeconfig}", f"--namespace={namespace.name}")
    return [Path(sys.executable).with_name("changeover"), *arguments, *where]


def set_context(cluster, **fields):
    cluster.edit(lambda spec: spec["template"]["spec"]["securityContext"].update(fields))


def rows(namespace, pod):
    return [int(line) for line in namespace.exec(pod, "cat", "/data/db/rows").split()]


def modes(namespace, pod):
    return sorted(
        namespace.exec(pod, "find", "/data", "-exec", "stat", "-c", "%a %n", "{}", "+").splitlines()
    )


@pytest.mark.real_node
@pytest.mark.parametrize(
    "variant",
    [
        "template",
        pytest.param("enrolled", marks=[pytest.mark.slow, pytest.mark.enrolled]),
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("restricted", "new fsGroup")),
    ],
)
def test_a_revert_gives_back_the_modes_that_fs_group_widened(namespace, operator, observer, variant):
    body = database(user=None if variant == "new fsGroup" else 1000)
    edit, revert = {"fsGroupChangePolicy": None}, {"fsGroupChangePolicy": "OnRootMismatch"}
    if variant == "new fsGroup":
        edit, revert = edit | {"fsGroup": 1000}, revert | {"fsGroup": None}
    if variant == "restricted":
        namespace.enforce_pod_security("restricted")
        body["spec"]["template"]["spec"]["containers"][0]["securityContext"] = RESTRICTED
    operator.start(replace=True)
    if variant == "enrolled":
        cluster = Enrolled.start(namespace, body | {"apiVersion": "apps/v1", "kind": "StatefulSet"}).enroll()
    else:
        cluster = Cluster.create(namespace, body)
    cluster.wait_ready(PATIENCE).patch(replacement={"paused": True})
    namespace.exec(
        "db-1", "sh", "-ec", "cd /data; mkdir -m 750 a; touch a/b a/c; chmod 640 a/b; chmod 664 a/c"
    )
    before, window = modes(namespace, "db-1"), observer.window("db")

    set_context(cluster, **edit)
    namespace.wait_until(lambda: all(cluster.group(n)["data"] for n in (0, 1)), "the surveys", PATIENCE)
    plan = run(*command(namespace, "plan"))
    assert re.search("Warning: .* private files, such as db,.*OnRootMismatch", plan), plan
    cluster.patch(replacement={"paused": None})
    namespace.wait_until(
        lambda: cluster.pods()["db-1"]["status"]["containerStatuses"][0]["restartCount"], "a crash", PATIENCE
    )
    assert [each["type"] for each in namespace.events("db") if each["reason"] == "ModesWillWiden"]
    set_context(cluster, **revert)
    cluster.wait_ready(PATIENCE)

    assert modes(namespace, "db-1") == before
    assert set(window.deleted()) == {"db-1"}


@pytest.mark.slow
def test_a_forgotten_init_container_stalls_with_both_members_up_and_a_fix_heals(
    namespace, operator, observer
):
    body = database()
    pod = body["spec"]["template"]["spec"]
    same = {key: pod["containers"][0][key] for key in ("image", "volumeMounts")}
    own = {"name": "prepare", "command": ["ls", "/data"], "securityContext": {"runAsUser": 1000}}
    pod["initContainers"] = [same | own]
    operator.start(replace=True)
    cluster = Cluster.create(namespace, body).wait_ready(PATIENCE)
    window = observer.window("db")

    cluster.set_user(2000)
    assert "the init container prepare" in cluster.wait_stalled("UserLockedOut", PATIENCE)
    assert window.deleted() == []
    cluster.edit(
        lambda spec: spec["template"]["spec"]["initContainers"][0]["securityContext"].update(runAsUser=2000)
    )
    cluster.wait_ready(PATIENCE)

    assert rows(namespace, "db-0") == rows(namespace, "db-1") == [1000, 2000]
    window.assert_guarantees()


@pytest.mark.real_node
def test_storage_that_refuses_chown_takes_no_member_down(namespace, operator, observer):
    operator.start(replace=True)
    cluster = Cluster.create(namespace, database(storage_class="nochown")).wait_ready(PATIENCE)
    before, window = files_in_pod(namespace, "db-1"), observer.window("db")

    cluster.set_user(2000)

    assert "Operation not permitted" in cluster.wait_stalled("ChownRefused", PATIENCE)
    assert "Blocked (ChownRefused)" in run(*command(namespace, "plan"))
    assert window.deleted() == [] and files_in_pod(namespace, "db-1") == before


@pytest.mark.slow
def test_plan_and_status_give_files_bytes_and_downtime_with_the_flag_off(
    namespace, operator, observer, tmp_path
):
    operator.start(replace=False)
    cluster = Cluster.create(namespace, database()).wait_ready(PATIENCE)
    namespace.exec("db-1", "sh", "-ec", "cd /data; seq 97 | xargs touch; yes | head -c 3145728 >big")
    window, edited = observer.window("db"), database(user=2000)
    (file := tmp_path / "db.json").write_text(json.dumps(edited))
    assert "with --survey" in run(*command(namespace, "plan", "-f", file))

    (plan,) = json.loads(run(*command(namespace, "plan", "-f", file, "--survey", "-o", "json")))["clusters"]

    first, second = (step["data"] for step in plan["steps"])
    assert (first["files"], second["files"]) == (100, 2) and 0 <= first["bytes"] - (3 << 20) < 50_000
    assert 5 <= first["estimatedDowntimeSeconds"] < PATIENCE
    assert "annotations" not in cluster.get()["metadata"]
    cluster.set_user(2000)
    cluster.wait_stalled("ReplacementDisabled")
    for shown in ("plan", "status"):
        assert re.search(
            r"^db-1 +100 +3\.0 MiB +~\d+ s ", run(*command(namespace, shown, "db")), re.MULTILINE
        )
    assert window.deleted() == []


@pytest.mark.slow
@pytest.mark.real_node
def test_a_claim_that_only_one_pod_may_mount_is_not_checked_and_is_replaced(namespace, operator):
    body = database(replicas=1, replacement={"paused": True})
    body["spec"]["volumeClaimTemplates"][0]["spec"]["accessModes"] = ["ReadWriteOncePod"]
    operator.start(replace=True)
    cluster = Cluster.create(namespace, body).wait_ready(PATIENCE)

    cluster.set_user(2000)
    namespace.wait_until(lambda: cluster.group(0)["data"], "the survey to be given up", PATIENCE)

    assert re.search("Not checked: the files of db-0: .*ReadWriteOncePod", run(*command(namespace, "plan")))
    cluster.patch(replacement={"paused": None})
    cluster.wait_ready(PATIENCE)
    assert rows(namespace, "db-0") == [1000, 2000]


@pytest.mark.slow
@pytest.mark.real_node
@pytest.mark.timeout(900)
@pytest.mark.parametrize("image", ["busybox", "helper"])
def test_a_long_reown_shows_its_progress_and_stalls_only_while_it_hangs(lab, namespace, operator, image):
    lab.load_image(image)
    operator.helper_image, endpoints = f"localhost/{image}:1", Endpoints()
    operator.start(replace=True, args=endpoints.args)
    cluster = Cluster.create(namespace, database(replicas=1, storage_class="hostpath")).wait_ready(PATIENCE)
    fill = "for n in $(seq 200); do mkdir -p /data/db/$n; cd /data/db/$n; seq 1000 | xargs touch; done"
    namespace.exec("db-0", "sh", "-ec", fill)
    cluster.patch(replacement={"paused": True})
    cluster.set_user(2000)
    namespace.wait_until(lambda: cluster.group(0)["data"]["files"] == 200_202, "the survey", PATIENCE)
    # Little processor time makes it outlast the deadline.
    slowly = {"helperResources": {"limits": {"cpu": "50m"}}, "progressDeadlineSeconds": 20, "paused": None}
    cluster.patch(replacement=slowly)

    def files_done():
        assert role_of(namespace.get("Pod", "db-0")) == "reown"
        return cluster.group(0)["progress"]["files"]

    first = namespace.wait_until(files_done, "progress", PATIENCE)
    assert endpoints.total("changeover_helper_progress", process_group="db-0", count="files") >= first
    with subprocess.Popen(
        command(namespace, "status", "db", "--watch"), stdout=subprocess.PIPE, text=True
    ) as watch:
        namespace.wait_until(lambda: files_done() > first, "more progress", PATIENCE)
        namespace.exec("db-0", "sh", "-c", "kill -STOP -1")
        assert not operator.lines("Cluster is stalled")
        shown = watch.communicate(timeout=PATIENCE)[0]
    assert watch.returncode == 1 and "ProgressDeadlineExceeded" in shown
    assert re.search(r"db-0: \[#*\.+\] \d+% [\d,]+ of 200,2\d\d files", shown), shown

    namespace.exec("db-0", "sh", "-c", "kill -CONT -1")
    cluster.wait_ready(600)
    assert rows(namespace, "db-0") == [1000, 2000] and len(operator.lines("Cluster is stalled")) == 1
