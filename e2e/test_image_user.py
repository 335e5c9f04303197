"""New images are pulled and tried beside a member, and an image with another USER is a replacement."""

import pytest

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, claim, deployment, mounting, statefulset
from e2e.lab.faults.quotas import set_quota
from e2e.lab.host.user_images import HIDDEN_BUSYBOX, image_with_linked_shell, image_with_user
from e2e.lab.observer.pods import claims_of, role_of

slow = pytest.mark.slow
pytestmark = pytest.mark.timeout(300)

ROOT = "localhost/busybox:1"
OLD, NEW, SAME, NAMED, BARE, NOBODY = (f"localhost/app:{tag}" for tag in (1, 2, 3, "named", "bare", "nobody"))
USERS = {OLD: "999", NEW: "1001", SAME: "999", NAMED: "app", BARE: "1002", NOBODY: "absent"}
DATABASE = """
mkdir -p -m 700 /data/db; umask 077; id -u >>/data/db/rows
touch /tmp/up; trap exit TERM; sleep 9999 & wait
"""


@pytest.fixture(autouse=True, scope="module")
def images(lab):
    for tag, user in USERS.items():
        lab.load_image(image_with_user(tag, user, shell=tag != BARE))


def database(body, image=OLD):
    """It crashes unless its private files are its own. It runs in an image without a shell too."""
    pod = body["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 1
    busybox = "busybox" if image == ROOT else HIDDEN_BUSYBOX
    pod["containers"][0] |= {
        "image": image,
        "command": [busybox, "sh", "-ec", DATABASE],
        "readinessProbe": {"exec": {"command": [busybox, "test", "-e", "/tmp/up"]}, "periodSeconds": 1},
    }
    return body


def start(namespace, kind="template", image=OLD, replicas=2, **replacement):
    options = {"replicas": replicas, "user": None, "storage_class": "hostpath"}
    if kind == "template":
        body = database(manifest(**options, replacement=replacement), image)
        return Cluster.create(namespace, body).wait_ready()
    if kind == "StatefulSet":
        body = statefulset(**options)
    else:
        files = claim()
        files["spec"]["storageClassName"] = "hostpath"
        namespace.create(files)
        body = mounting(deployment(user=None, strategy={"type": kind}))
    return Enrolled.start(namespace, database(body, image)).enroll(**replacement).wait_ready()


def edit_pod(cluster, change):
    cluster.edit(lambda spec: change(spec["template"]["spec"]))


def assert_rows(cluster, rows, owner):
    script = "cat /data/db/rows; stat -c %u:%g /data/db /data/db/rows"
    assert cluster.pods()
    for pod in cluster.pods():
        found = cluster.namespace.exec(pod, HIDDEN_BUSYBOX, "sh", "-c", script, container="main")
        assert found.split() == [*map(str, rows), owner, owner]


def changes(cluster):
    groups = cluster.status()["processGroups"]
    return {(c["field"], c["container"], c["live"], c["desired"]) for g in groups for c in g["changes"]}


@pytest.mark.parametrize(
    ("kind", "strategy"),
    [
        pytest.param("template", "Reown", marks=slow),
        pytest.param("template", "Copy", marks=slow),
        pytest.param("StatefulSet", "Reown", marks=slow),
        pytest.param("Recreate", "Reown", marks=slow),
        pytest.param("RollingUpdate", "Reown", marks=slow),
    ],
)
@pytest.mark.enrolled(unless="template")
def test_another_user_is_a_replacement_that_waits_for_the_flag_and_can_be_reverted(
    namespace, operator, observer, kind, strategy
):
    operator.start()
    cluster = start(namespace, kind, strategy=strategy)
    window = observer.window("db")

    cluster.set_image(NEW)
    cluster.wait_stalled("ReplacementDisabled")
    assert changes(cluster) == {("imageUser", "main", 999, 1001)}
    window.assert_no_pod_touched()

    operator.start(replace=True)
    cluster.wait_ready(120)
    assert_rows(cluster, [999, 1001], "1001:0")
    cluster.set_image(OLD)
    cluster.wait_ready(120)
    assert_rows(cluster, [999, 1001, 999], "999:0")
    window.assert_no_claim_deleted()
    assert not any(claims_of(pod) for pod in window.helpers() if role_of(pod) == "image")


def test_a_user_given_by_name_is_found_and_so_is_that_of_an_image_without_a_shell(namespace, operator):
    operator.start()
    cluster = start(namespace, image=NAMED, replicas=1)
    cluster.set_image(BARE)
    cluster.wait_stalled("ReplacementDisabled")
    assert changes(cluster) == {("imageUser", "main", 70, 1002), ("imageGroup", "main", 71, 0)}


@slow
def test_the_user_of_an_init_containers_image_counts(namespace, operator, observer):
    operator.start()
    cluster = start(namespace, replicas=1)
    init = {"name": "init", "image": OLD, "command": ["true"]}
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    edit_pod(cluster, lambda pod: pod.update(initContainers=[init | mounts]))
    cluster.wait_ready()
    window = observer.window("db")

    edit_pod(cluster, lambda pod: pod["initContainers"][0].update(image="localhost/app:absent"))
    assert "localhost/app:absent of the container init cannot be pulled" in cluster.wait_stalled(
        "ImageUnusable"
    )
    edit_pod(cluster, lambda pod: pod["initContainers"][0].update(image=NEW))
    cluster.wait_stalled("ReplacementDisabled")
    assert changes(cluster) == {("imageUser", "init", 999, 1001)}
    window.assert_no_pod_touched()


@slow
def test_removing_run_as_user_hands_the_files_to_the_images_user(namespace, operator):
    operator.start(replace=True)
    body = database(manifest(replicas=1, user=None, storage_class="hostpath"), NAMED)
    body["spec"]["template"]["spec"]["securityContext"] = {"runAsUser": 1000, "runAsGroup": 1000}
    cluster = Cluster.create(namespace, body).wait_ready()
    edit_pod(cluster, lambda pod: pod.update(securityContext={}))
    cluster.wait_ready(120)
    assert_rows(cluster, [1000, 70], "70:71")


@slow
@pytest.mark.parametrize("kind", ["template", "StatefulSet", "Recreate"])
@pytest.mark.enrolled(unless="template")
def test_an_image_that_cannot_be_pulled_takes_no_member_down_until_it_appears(
    lab, namespace, operator, observer, kind
):
    operator.start()
    cluster, late = start(namespace, kind), f"localhost/app:{namespace.name}"
    window = observer.window("db")

    cluster.set_image(late)
    assert f"{late} of the container main cannot be pulled" in cluster.wait_stalled("ImageUnusable")
    window.assert_no_pod_touched()

    lab.load_image(image_with_user(late, "999"))
    cluster.wait_ready(120)
    assert_rows(cluster, [999, 999], "999:0")
    assert [role_of(pod) for pod in window.helpers()] == ["image"]


@slow
@pytest.mark.parametrize("kind", ["template", "StatefulSet", "Recreate"])
@pytest.mark.enrolled(unless="template")
def test_what_the_kubelet_would_refuse_takes_no_member_down(namespace, operator, observer, kind):
    operator.start(replace=True)
    cluster = start(namespace, kind, ROOT)
    window = observer.window("db")

    def refusal(pod_level, own, image=ROOT, reason="ImageUnusable"):
        def change(pod):
            pod["securityContext"] = pod_level
            pod["containers"][0] |= {"securityContext": own, "image": image}

        edit_pod(cluster, change)
        return cluster.wait_stalled(reason)

    non_root = {"runAsNonRoot": True}
    as_root = f"{ROOT} of the container main runs as root, which runAsNonRoot forbids. Set runAsUser"
    assert as_root in refusal(non_root, {})
    assert "gives its USER by name" in refusal(non_root, {}, NAMED)
    assert as_root in refusal({}, non_root)
    assert "runAsUser 0 and runAsNonRoot" in refusal(non_root, {"runAsUser": 0}, reason="PreflightFailed")
    assert "not in its /etc/passwd" in refusal({}, {}, NOBODY)
    window.assert_no_pod_touched()


@slow
def test_it_works_where_pod_security_has_become_restricted_since_the_root_image_began(namespace, operator):
    operator.start()
    cluster = start(namespace, image=ROOT, replicas=1)
    namespace.enforce_pod_security("restricted")

    def harden(pod):
        pod["securityContext"] = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        own = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        pod["containers"][0] |= {"image": NEW, "securityContext": own}

    edit_pod(cluster, harden)
    cluster.wait_stalled("ReplacementDisabled")
    assert changes(cluster) == {("imageUser", "main", 0, 1001)}


@slow
def test_a_helper_image_whose_shell_needs_libraries_can_lend_it(lab, namespace, operator):
    operator.helper_image = "localhost/busybox:linked"
    lab.load_image(image_with_linked_shell(operator.helper_image))
    operator.start()
    cluster = start(namespace, replicas=1)
    cluster.set_image(BARE)
    cluster.wait_stalled("ReplacementDisabled")
    assert ("imageUser", "main", 999, 1002) in changes(cluster)


@slow
@pytest.mark.parametrize("obstacle", ["quota", "node", "helper image"])
def test_a_check_that_cannot_run_blocks_no_restart(namespace, operator, obstacle):
    if obstacle == "helper image":
        operator.helper_image = "localhost/busybox:absent"
    operator.start()
    too_large = {"helperResources": {"requests": {"cpu": "500"}}} if obstacle == "node" else {}
    cluster = start(namespace, replicas=1, **too_large)
    if obstacle == "quota":
        set_quota(namespace, {"pods": "1"}, {"pods": "1"})
    if obstacle == "helper image":
        cluster.set_image("localhost/app:absent")
        cluster.wait_stalled("ImageUnusable")

    cluster.set_image(SAME)
    cluster.wait_ready()

    assert_rows(cluster, [999, 999], "999:0")
    cause = {"quota": "exceeded quota", "node": "turned the pod", "helper image": "busybox:absent"}[obstacle]
    message = operator.wait_for_line("Image not checked")["message"]
    assert message.startswith("not checked") and cause in message
