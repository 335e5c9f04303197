"""The built image, installed by the chart, on real pods."""

import json
import shutil
from contextlib import closing

import pytest
import yaml

from e2e.lab.clusters.real import real_lab
from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.enrolled import Enrolled, statefulset
from e2e.lab.drivers.helm import CHART, Release, load_operator_image
from e2e.lab.host.errors import LabError
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.namespace import is_ready
from e2e.lab.observer.recorder import Observer
from e2e.workloads.etcd import Etcd, etcd_example

PATIENCE = 400
OPERATOR = "app.kubernetes.io/component=operator"
FLAG = "replaceOnSecurityContextChange"
CRD = ("CustomResourceDefinition", "statefulclusters.changeover.dev")
OPENSHIFT_UID = 1000680000

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def home(lab):
    """The operator's namespace."""
    with lab.namespace("changeover") as fresh:
        fresh.enforce_pod_security("restricted")
        yield fresh


def tenant(home, watched):
    """A user who has every right in these two namespaces and none elsewhere."""
    user = home.add_user("tenant")
    account = user.name.rpartition(":")[2]
    watched.kubectl(
        "create",
        "rolebinding",
        account,
        "--clusterrole=cluster-admin",
        f"--serviceaccount={home.name}:{account}",
    )
    return user


def namespaced(lab, *watched, **rbac):
    values = {"watchNamespaces": [each.name for each in watched], "rbac": {"namespaced": True, **rbac}}
    return load_operator_image(lab) | values


def operator_pods(home):
    return [pod for pod in home.list("Pod", OPERATOR) if "deletionTimestamp" not in pod["metadata"]]


def incarnations(pods):
    """Differs once a pod is recreated or a container restarts."""
    return {(pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"]) for pod in pods}


def logged(home, msg, **fields):
    """The replicas' log lines that have this message and these fields."""
    texts = [home.logs(pod["metadata"]["name"]) for pod in operator_pods(home)]
    lines = [json.loads(line) for text in texts for line in text.splitlines()]
    lines.sort(key=lambda line: line["ts"])
    return [line for line in lines if {"msg": msg, **fields}.items() <= line.items()]


def wait_until_both_replicas_see(home, *, flag):
    wait_until(lambda: len(logged(home, "Setting changed", setting=FLAG, new=flag)) == 2, f"{FLAG}={flag}")


def plan_output(home):
    return home.kubectl("logs", "job/changeover-plan", "--all-containers")


def wait_until_gone(home):
    wait_until(lambda: not home.list("Pod", OPERATOR), "the operator's pods to go", PATIENCE)


def chart_with_an_older_crd(folder):
    chart = shutil.copytree(CHART, folder / "chart")
    file = chart / "files/statefulclusters.yaml"
    crd = yaml.safe_load(file.read_text())
    del crd["spec"]["names"]["shortNames"]
    file.write_text(yaml.safe_dump(crd))
    return chart


def restricted_etcd():
    """Copy, because it needs no root helper."""
    objects = etcd_example("reown")
    spec = objects[-1]["spec"]
    spec["replacement"]["strategy"] = "Copy"
    pod = spec["template"]["spec"]
    pod["securityContext"] |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    pod["containers"][0]["securityContext"] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    return objects


@pytest.mark.real_node
def test_a_tenant_installs_it_and_moves_etcd_to_a_new_user(lab, home, namespace, observer):
    namespace.enforce_pod_security("restricted")
    installer = tenant(home, namespace)
    release = Release(installer.kubeconfig, home.name)
    release.install(namespaced(lab, namespace) | {"plan": {"enabled": True}})
    assert "There are no StatefulClusters" in plan_output(home)
    replicas = incarnations(operator_pods(home))
    assert len(replicas) == 2
    etcd = Etcd.apply(namespace, restricted_etcd()).wait_ready(PATIENCE)
    namespace.exec("etcd-0", "etcdctl", "--command-timeout=60s", "put", "key-1", "kept")
    window = observer.window("etcd")

    etcd.set_user(2000)
    etcd.wait_stalled("ReplacementDisabled", PATIENCE)
    assert "2 of 2 replicas are ready" in release.test()
    window.assert_no_pod_touched()

    # A hook that only the old user passes keeps the first group in flight while the flag goes off again.
    healthy = etcd.get()["spec"]["replacement"]["hooks"]["healthy"]
    etcd.patch(replacement={"hooks": {"healthy": {"command": ["sh", "-c", "[ $(id -u) = 1000 ]"]}}})
    release.upgrade(f"{FLAG}=true", "plan.hooks={pre-upgrade}")
    assert all(f"etcd-{ordinal}" in plan_output(home) for ordinal in range(3))
    (first,) = wait_until(window.deleted, "the first group to go down", PATIENCE)
    wait_until_both_replicas_see(home, flag=True)
    release.upgrade(f"{FLAG}=false", "plan.enabled=false")
    wait_until_both_replicas_see(home, flag=False)
    etcd.patch(replacement={"hooks": {"healthy": healthy}})
    etcd.wait_stalled("ReplacementDisabled", PATIENCE)
    assert window.deleted() == [first]
    assert sorted(etcd.users()) == [1000, 1000, 2000]
    assert is_ready(etcd.pods()[first])

    release.upgrade(f"{FLAG}=true")
    etcd.wait_ready(PATIENCE)
    assert sorted(window.deleted()) == list(etcd.pods())
    for pod in etcd.pods():
        assert etcd.contents(pod) == {"key-1": "kept"}
        assert set(etcd.file_owners(pod).values()) == {"2000:2000"}
    assert incarnations(operator_pods(home)) == replicas
    assert [line["processGroupID"] for line in logged(home, "Replace process group")] == window.deleted()

    # This upgrade does replace the operator's pods, with ones whose UID the image does not know.
    afterwards, members = observer.window("etcd"), incarnations(etcd.pods().values())
    release.upgrade(f"podSecurityContext.runAsUser={OPENSHIFT_UID}")
    assert not incarnations(operator_pods(home)) & replicas
    pod = operator_pods(home)[0]["metadata"]["name"]
    inspect = "import os; print(os.getuid(), os.statvfs('/').f_flag & os.ST_RDONLY)"
    assert home.exec(pod, "python", "-c", inspect).split() == [str(OPENSHIFT_UID), "1"]
    etcd.patch(replacement={"progressDeadlineSeconds": 601})
    etcd.wait_ready(PATIENCE)

    # Before the uninstall, at which Helm takes the Roles away while the pods are still stopping.
    requests = lab.audit.requests(user=release.user)
    assert {"pods/eviction", "pods/exec", "leases"} <= {each.resource for each in requests}
    requests += lab.audit.requests(user=f"{release.user}-plan")
    assert [each for each in requests if each.code == 403] == []

    release.uninstall()
    wait_until_gone(home)
    afterwards.assert_no_pod_touched()
    assert incarnations(etcd.pods().values()) == members
    window.assert_no_claim_deleted()


@pytest.mark.slow
def test_without_exec_a_hook_stalls_until_it_is_granted(lab, home, namespace, observer):
    release = Release(lab.kubeconfig, home.name)
    release.install(namespaced(lab, namespace, exec=False) | {FLAG: True, "replicas": 1})
    hooks = {"healthy": {"command": ["true"]}}
    cluster = Cluster.create(namespace, manifest(replicas=1, replacement={"hooks": hooks})).wait_ready(
        PATIENCE
    )
    window = observer.window("db")

    cluster.set_user(2000)
    assert "pods/exec" in cluster.wait_stalled("ExecForbidden", PATIENCE)
    window.assert_no_pod_touched()

    release.upgrade("rbac.exec=true")
    assert cluster.wait_ready(PATIENCE).users() == [2000]


@pytest.mark.slow
def test_helm_test_fails_when_a_replica_is_missing(lab, home):
    release = Release(lab.kubeconfig, home.name)
    release.install(namespaced(lab) | {"replicas": 1})
    home.patch("Deployment", "changeover", {"spec": {"replicas": 0}})
    wait_until_gone(home)
    with pytest.raises(LabError, match="changeover-test failed"):
        release.test()
    assert "do not answer" in home.logs("changeover-test")


@pytest.mark.slow
@pytest.mark.real_node
def test_an_administrator_installs_it_everywhere_and_the_crd_outlives_it(tmp_path):
    # On a node of its own, since this operator would take over other tests' clusters.
    with real_lab(crds=False) as lab, lab.namespace("changeover") as home, lab.namespace() as namespace:
        home.enforce_pod_security("restricted")
        release = Release(lab.kubeconfig, home.name)
        hooks = ["post-install", "pre-upgrade", "post-delete"]
        values = load_operator_image(lab) | {"plan": {"enabled": True, "hooks": hooks}}
        Release(lab.kubeconfig, home.name, chart=chart_with_an_older_crd(tmp_path)).install(values)
        cluster = Cluster.create(namespace, manifest(replicas=1)).wait_ready(PATIENCE)
        cluster.set_user(2000)
        cluster.wait_stalled("ReplacementDisabled", PATIENCE)

        assert "shortNames" not in lab.client.get(*CRD)["spec"]["names"]
        release.upgrade(f"{FLAG}=true")
        assert lab.client.get(*CRD)["spec"]["names"]["shortNames"] == ["stc"]
        assert "db-0" in plan_output(home)
        assert "you may not" not in plan_output(home)
        assert cluster.wait_ready(PATIENCE).users() == [2000]

        with closing(Observer(namespace)) as observer:
            window = observer.window("db")
            release.uninstall()
            wait_until_gone(home)
            assert "deletionTimestamp" not in lab.client.get(*CRD)["metadata"]
            assert not lab.client.list("ClusterRoleBinding", "app.kubernetes.io/name=changeover")
            assert "does not manage the CRD" not in release.install(values)
            cluster.patch(replacement={"progressDeadlineSeconds": 601})
            cluster.wait_ready(PATIENCE)
            window.assert_no_pod_touched()
            window.assert_no_claim_deleted()


@pytest.mark.real_node
@pytest.mark.enrolled
def test_uninstalling_refuses_while_a_change_waits_and_then_releases(lab, home, namespace):
    release = Release(tenant(home, namespace).kubeconfig, home.name)
    release.install(namespaced(lab, namespace) | {"replicas": 1})
    workload = Enrolled.start(namespace, statefulset(replicas=1)).enroll().wait_ready(PATIENCE)
    before = incarnations(workload.pods().values())
    workload.set_user(2000)

    with pytest.raises(LabError, match="changeover-release"):
        release.uninstall()
    assert "not prepared" in home.kubectl("logs", "job/changeover-release")
    workload.wait_stalled("ReplacementDisabled", PATIENCE)
    assert "uninstalling" in release.helm("status", release.name)
    release.helm("rollback", release.name, "1")
    release.upgrade("logLevel=debug")

    workload.set_user(1000)
    release.uninstall()
    assert not namespace.list("StatefulCluster") and not namespace.list("Pod", "changeover.dev/held")
    assert not namespace.list("Role", "app.kubernetes.io/name=changeover")
    assert incarnations(workload.pods().values()) == before
    workload.annotate_template("by Kubernetes")
    assert incarnations(workload.wait_rolled_out(PATIENCE).pods().values()) != before
