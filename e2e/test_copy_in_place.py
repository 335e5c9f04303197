"""Copy for an enrolled workload, under `restricted` and with Roles only. The claim and its data stay."""

import subprocess
from contextlib import suppress

import pytest

from e2e.lab.host.errors import LabError
from e2e.lab.observer.pods import claims_of, role_of
from e2e.workloads.restricted import AWKWARD, PATIENCE, SLOW_HELPERS, Restricted

pytestmark = pytest.mark.enrolled
BALLAST = f"{AWKWARD}yes | head -c 30000000 >ballast"
HELPER = "localhost/helper:1"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


class Move:
    """A workload with files, and what it looked like before its user changed."""

    def __init__(self, namespace, operator, observer, kind, *args, **options):
        operator.start(replace=True)
        self.workload = workload = Restricted.filled(namespace, kind, *args, **options)
        self.before, self.window = workload.files(), observer.window("db")
        self.uid = namespace.get("PersistentVolumeClaim", workload.claim)["metadata"]["uid"]

    def assert_serves_as(self, user, lost=()):
        workload = self.workload
        workload.namespace.wait_until(lambda: workload.users() == [user], f"a pod of {user}", PATIENCE)
        workload.wait_for("Available", timeout=PATIENCE)
        files = workload.files()
        assert (files.owners, files.entries) == ({f"{user}:{user}"}, self.before.entries)
        assert workload.claims()[workload.claim]["metadata"]["uid"] == self.uid
        assert all(claims_of(pod) == {"data": workload.claim} for pod in self.window.created())
        self.window.assert_guarantees(lost=lost)

    def roles(self):
        return [role for pod in self.window.helpers() if (role := role_of(pod)) != "check"]


@pytest.fixture
def move(namespace, operator, observer):
    return lambda *args, **options: Move(namespace, operator, observer, *args, **options)


@pytest.mark.parametrize(
    ("kind", "storage_class"),
    [("Deployment", "local"), slow("StatefulSet", "local"), slow("StatefulSet", "hostpath")],
)
def test_the_claim_keeps_its_name_and_its_files_their_modes(move, kind, storage_class):
    moved = move(kind, storage_class=storage_class)
    workload = moved.workload

    workload.set_user(2000)
    workload.wait_ready(PATIENCE).wait_rolled_out()

    moved.assert_serves_as(2000)
    (scratch,) = workload.retired()
    assert set(workload.claims()) == {workload.claim, scratch} and scratch.startswith(
        f"{workload.claim}-copy-"
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment"])
def test_with_the_projects_image_the_way_out_is_made_beside_the_member(lab, operator, move, kind):
    lab.load_image("helper")
    operator.helper_image = HELPER
    moved = move(kind)

    for user in (2000, 1000):
        moved.workload.set_user(user)
        moved.workload.wait_ready(PATIENCE)
        moved.assert_serves_as(user)

    assert moved.roles().count("precopy") == 2 and not operator.lines("Live copy skipped")
    assert len(moved.workload.retired()) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "role", "container"),
    [
        ("StatefulSet", "bind", None),
        ("Deployment", "copy", "write-0"),
        ("Deployment", "rewrite", None),
        ("StatefulSet", "rewrite", "empty-0-0"),
        ("StatefulSet", "rewrite", "write-0"),
        ("Deployment", "rewrite", "write-0"),
    ],
)
def test_a_revert_at_any_step_loses_nothing(move, kind, role, container):
    moved = move(kind, BALLAST, helperResources=SLOW_HELPERS)
    moved.workload.set_user(2000)
    moved.workload.wait_helper(role, container)

    moved.workload.set_user(1000)
    moved.workload.wait_ready(PATIENCE)

    moved.assert_serves_as(1000)
    assert len(moved.window.created()) == (role != "bind")
    assert len(moved.workload.retired()) == (role == "rewrite")


def kill_writer(workload, role):
    pod = workload.wait_helper(role, "write-0")
    with suppress(LabError):  # the command may end with its container
        script = "cd /claims/*; until [ -s ballast ]; do sleep 0.1; done; kill 1"
        workload.namespace.exec(pod, "sh", "-c", script, container="write-0")


@pytest.mark.slow
def test_a_writer_that_is_killed_on_the_way_out_leaves_the_claim_alone(move):
    moved = move("StatefulSet", BALLAST, helperResources=SLOW_HELPERS)
    moved.workload.set_user(2000)

    kill_writer(moved.workload, "copy")

    assert "stopped before" in moved.workload.wait_stalled("HelperFailed", PATIENCE)
    moved.assert_serves_as(1000)
    assert "rewrite" not in moved.roles()


@pytest.mark.slow
def test_a_rewrite_outlasts_its_writer_the_operator_and_an_attempt_to_release(namespace, operator, move):
    # Enough for the writer to be still at work when the kill reaches it, on a busy machine too.
    moved = move("StatefulSet", BALLAST.replace("30000000", "90000000"), helperResources=SLOW_HELPERS)
    workload = moved.workload
    workload.set_user(2000)
    workload.wait_helper("rewrite")
    operator.kill()

    kill_writer(workload, "rewrite")
    where = ["--kubeconfig", namespace.kubeconfig, "-n", namespace.name]
    command = [operator.executable, "release", "db", "--force", "--yes", *where]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    namespace.delete("StatefulCluster", "db")
    operator.start(replace=True)
    workload.wait_released(PATIENCE)

    assert refused.returncode and "is being rewritten" in refused.stderr
    files = workload.wait_rolled_out(PATIENCE).files()
    assert (files.owners, files.entries) == ({"2000:2000"}, moved.before.entries)
    assert moved.roles().count("rewrite") >= 2 and len(workload.retired()) == 1


# Busybox fills a sparse file's holes, so its copy needs more room than the file takes.
SPARSE = "echo kept >file; truncate -s {} sparse"


@pytest.mark.slow
@pytest.mark.real_node
def test_a_full_scratch_claim_leaves_the_claim_alone(move):
    moved = move("Deployment", SPARSE.format("6M"), storage_class="limited", size="4Mi")

    moved.workload.set_user(2000)

    assert "No space left" in moved.workload.wait_stalled("HelperFailed", PATIENCE)
    moved.assert_serves_as(1000)
    assert "rewrite" not in moved.roles()


@pytest.mark.slow
@pytest.mark.real_node
def test_no_pod_starts_on_a_claim_that_fills_up_until_there_is_room(namespace, move):
    moved = move("StatefulSet", SPARSE.format("3M"), storage_class="limited", size="4Mi")
    workload = moved.workload
    # Helpers neither copy nor remove lost+found.
    workload.run("mkdir lost+found; head -c 2000000 /dev/zero >lost+found/ballast")

    workload.set_user(2000)
    namespace.wait_until(lambda: workload.group(0)["phase"] == "Stuck", "both rewrites to fail", PATIENCE)
    workload.patch(replacement={"strategy": "Keep"})
    namespace.wait_until(lambda: workload.group(0)["phase"] == "Stuck", "Keep to get no further", PATIENCE)

    assert "Its data is whole on data-db-0-copy-" in workload.wait_stalled("HelperFailed")
    assert not moved.window.created() and not workload.retired()
    workload.run_as(1000, "rm -r lost+found")
    workload.set_user(1000)
    workload.wait_ready(PATIENCE)
    moved.assert_serves_as(1000)


@pytest.mark.slow
def test_a_new_user_who_cannot_write_to_the_volumes_root_takes_no_member_down(move):
    moved = move("StatefulSet")

    moved.workload.edit(
        lambda spec: spec["template"]["spec"]["securityContext"].update(
            runAsUser=2000, runAsGroup=2000, fsGroup=None
        )
    )

    assert "user 2000 cannot write to its top directory" in moved.workload.wait_stalled(
        "PreflightFailed", PATIENCE
    )
    moved.window.assert_no_pod_touched()


@pytest.mark.slow
def test_a_claim_that_the_old_user_cannot_empty_is_left_as_it_is(move):
    moved = move("StatefulSet", storage_class="hostpath")
    workload = moved.workload
    workload.run_as(3000, "mkdir theirs; : >theirs/file")
    before = workload.files()

    workload.set_user(2000)

    assert "it may not change ./theirs" in workload.wait_stalled("HelperFailed", PATIENCE)
    workload.wait_for("Available", timeout=PATIENCE)
    assert (workload.users(), workload.files()) == ([1000], before)
    moved.window.assert_guarantees()
