"""The chart, as a real API server sees it. e2e/test_chart.py runs its pods."""

import json
import re
import shlex
import shutil
import tomllib

import pytest
import yaml

from changeover.runtime.live_settings import resolve, values_of
from changeover.runtime.permissions import rights_in
from changeover.runtime.settings import Settings
from e2e.lab.clusters.simulated import simulated_lab
from e2e.lab.drivers.helm import APPLY_MODES, CHART, GUARD_API, Release
from e2e.lab.host.cache import cached
from e2e.lab.host.errors import LabError
from e2e.lab.host.processes import REPOSITORY, python_module, run
from e2e.lab.host.versions import HAS_VALIDATING_POLICIES
from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.client import ApiError
from tests.cli.live import invoke

SCENARIOS = {
    file.name.removesuffix("-values.yaml"): yaml.safe_load(file.read_text())
    for file in sorted((CHART / "ci").glob("*-values.yaml"))
}
CRD = yaml.safe_load((REPOSITORY / "crds/statefulclusters.yaml").read_text())
STAND_INS = REPOSITORY / "tests/server/test_chart_monitoring_crds.yaml"


@pytest.fixture(scope="module")
def home(lab):
    """A namespace under `restricted`, on a server that has the stand-ins for the monitoring CRDs."""
    with lab.namespace() as namespace:
        namespace.enforce_pod_security("restricted")
        # A dry run of a pod needs its account to exist.
        for name in ("changeover", "changeover-plan", "changeover-release"):
            namespace.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        for crd in lab.client.apply_yaml(STAND_INS.read_text()):
            wait_until(lambda crd=crd: namespace.list(crd["spec"]["names"]["kind"]) == [], "a stand-in CRD")
        yield namespace


@pytest.fixture
def release(lab, home):
    return Release(lab.kubeconfig, home.name)


def validate(namespace, objects):
    for each in objects:
        if "AdmissionPolicy" in each["kind"] and not HAS_VALIDATING_POLICIES:
            continue  # `render` asks for the guard, which an install leaves out here
        namespace.apply(each, dry_run=True)
        if template := each.get("spec", {}).get("template"):
            metadata = template["metadata"] | {"name": "from-template"}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
            namespace.create(pod, dry_run=True)


def only(objects, kind, name="changeover"):
    (found,) = (each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))
    return found


def rights(role):
    return {
        (group, resource, verb, *rule.get("resourceNames", ()))
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_server_accepts_each_scenario(home, release, scenario):
    objects = release.render(SCENARIOS[scenario])
    assert only(objects, "Deployment")
    validate(home, objects)


def test_the_scenarios_render_every_template(release):
    text = release.helm("template", CHART, GUARD_API, values=SCENARIOS["everything"])
    templates = [file.relative_to(CHART) for file in (CHART / "templates").rglob("*.yaml")]
    assert [file for file in templates if f"# Source: changeover/{file}" not in text] == []


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("kind: ServiceMonitor", "kind: ServiceMoniter", "no kind ServiceMoniter"),
        ("honorLabels", "honourLabels", "honourLabels"),
    ],
)
def test_a_mistyped_template_fails(lab, home, tmp_path, right, wrong, complaint):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    template = chart / "templates/monitoring.yaml"
    template.write_text(template.read_text().replace(right, wrong))
    objects = Release(lab.kubeconfig, home.name, chart=chart).render({"serviceMonitor": {"enabled": True}})
    with pytest.raises(ApiError, match=complaint):
        validate(home, objects)


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"replaceOnSecurityContextChanges": True}, "replaceOnSecurityContextChanges"),
        ({"replaceOnSecurityContextChange": "false"}, "replaceOnSecurityContextChange"),
        ({"watchNamespaces": ["a,b"]}, "watchNamespaces"),
        ({"image": {"repository": "registry.example/changeover:1"}}, "image[/.]repository"),
        ({"plan": {"hooks": ["postinstall"]}}, "plan[/.]hooks"),
        ({"plan": {"enabled": True, "hooks": ["pre-install"]}}, "plan.hooks"),
    ],
)
def test_a_bad_value_is_refused_by_name(release, values, field):
    with pytest.raises(LabError, match=field):
        release.render(values)


def test_it_grants_what_the_operator_checks_for_and_no_more(release):
    needed = {
        (right["group"], f"{right['resource']}/{right['subresource']}".rstrip("/"), right["verb"])
        for right in rights_in("data", "required")
        + rights_in("data", "optional")
        + rights_in("data", "inPlace")
    }
    assert needed >= {("", "resourcequotas", "list"), ("", "limitranges", "list")}
    writes = {right for right in needed if right[0] == "apps" and right[2] not in ("get", "list", "watch")}
    assert {right[1:] for right in writes if right[1] != "controllerrevisions"} == {
        ("statefulsets", "patch"),
        ("deployments", "patch"),
        ("replicasets", "create"),
        ("replicasets", "patch"),
    }
    least = release.render({"rbac": {"namespaced": True, "exec": False, "finalizers": False}})
    assert rights(only(least, "Role")) == needed
    assert rights(only(least, "Role", "changeover-own")) == {
        ("coordination.k8s.io", "leases", "create"),
        ("coordination.k8s.io", "leases", "get", "changeover"),
        ("coordination.k8s.io", "leases", "update", "changeover"),
        ("", "configmaps", "get", "changeover"),
    }
    assert rights(only(release.render({}), "ClusterRole")) == needed | {
        ("", "pods/exec", "get"),
        ("", "pods/exec", "create"),
        ("changeover.dev", "statefulclusters/finalizers", "update"),
        ("apps", "statefulsets/finalizers", "update"),
        ("apps", "deployments/finalizers", "update"),
    }


def test_the_release_job_may_create_nothing_and_delete_only_clusters(release):
    granted = rights(only(release.render({}), "ClusterRole", "changeover-release"))
    assert {right for right in granted if right[2] not in ("get", "list", "patch")} == {
        ("changeover.dev", "statefulclusters", "delete")
    }


def test_the_guard_is_the_commands_and_needs_its_api_its_value_and_cluster_wide_rights(release):
    def guard(objects):
        return {(e["kind"], e["metadata"]["name"]): e["spec"] for e in objects if "Admission" in e["kind"]}

    assert guard(release.render({})) == guard(yaml.safe_load_all(invoke("guard").out)) != {}
    assert guard(release.render({"guard": None})) == guard(release.render({}))
    assert guard(release.render({"guard": {"install": False}})) == {}
    assert guard(release.render({"rbac": {"namespaced": True}})) == {}
    without_api = release.helm("template", CHART)
    assert "ValidatingAdmissionPolicy" not in without_api and "pre-delete" not in without_api


def test_the_plan_job_has_no_right_that_the_operator_lacks(release):
    objects = release.render({"plan": {"enabled": True}, "rbac": {"exec": False}})
    assert rights(only(objects, "ClusterRole", "changeover-plan")) < rights(only(objects, "ClusterRole"))


def test_namespaced_makes_nothing_cluster_scoped(home, release):
    rbac = {"namespaced": True, "aggregate": {"edit": True}}
    objects = release.render(SCENARIOS["everything"] | {"rbac": rbac, "watchNamespaces": ["a", "123"]})
    assert [each["kind"] for each in objects if "/namespaces/" not in home.path(each["kind"])] == []
    assert {each["metadata"]["namespace"] for each in objects} == {home.name, "a", "123"}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"image": {"repository": "registry.example/c", "tag": "7"}}, "registry.example/c:7"),
        ({"image": {"repository": "c", "digest": f"sha256:{'0' * 64}"}}, f"c@sha256:{'0' * 64}"),
        ({"helperImage": "busybox:1"}, "busybox:1"),
    ],
)
def test_helpers_run_the_operators_image_unless_another_is_named(release, values, expected):
    objects = release.render(values | {"plan": {"enabled": True}})
    for workload in (only(objects, "Deployment"), only(objects, "Job", "changeover-plan")):
        assert f"--helper-image={expected}" in workload["spec"]["template"]["spec"]["containers"][0]["args"]


def test_a_live_value_changes_only_the_config_map(release):
    live = {"replaceOnSecurityContextChange": True, "logLevel": "debug", "replacementSelector": "wave=1"}
    before = release.render({})
    (changed,) = (each for each in release.render(live) if each not in before)
    assert changed["data"] == live | {"replaceOnSecurityContextChange": "true"}


def test_the_config_map_has_the_operators_own_keys_and_defaults(release):
    data, defaults = only(release.render({}), "ConfigMap")["data"], values_of(Settings())
    assert data.keys() == defaults.keys()
    assert resolve(data, defaults, defaults) == (defaults, {})


def test_the_package_holds_the_generated_crd_the_alerts_and_the_dashboard(lab, home, release, tmp_path):
    release.helm("package", CHART, f"--destination={tmp_path}")
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    package = tmp_path / f"changeover-{version}.tgz"
    values = {"prometheusRule": {"enabled": True}, "dashboard": {"enabled": True}}
    objects = Release(lab.kubeconfig, home.name, chart=package).render(values)

    assert only(objects, "CustomResourceDefinition", CRD["metadata"]["name"])["spec"] == CRD["spec"]
    assert only(objects, "PrometheusRule")["spec"] == yaml.safe_load(
        (CHART / "files/alerts.yaml").read_text()
    )
    dashboard = only(objects, "ConfigMap", "changeover-dashboard")["data"]["changeover.json"]
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())
    (container,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(f":{version}")


@pytest.mark.parametrize("finalizers", [True, False])
def test_editors_may_plan_where_owner_references_are_enforced(home, release, finalizers):
    objects = release.render({"rbac": {"aggregate": {"edit": True}, "finalizers": finalizers}})
    right = ("changeover.dev", "statefulclusters/finalizers", "update")
    assert (right in rights(only(objects, "ClusterRole", f"changeover-{home.name}-edit"))) == finalizers
    assert right not in rights(only(objects, "ClusterRole", f"changeover-{home.name}-view"))


def test_the_chart_holds_no_link_which_flux_would_drop():
    assert [file for file in CHART.rglob("*") if file.is_symlink()] == []


def test_it_refuses_a_kubernetes_that_would_refuse_its_crd(release):
    with pytest.raises(LabError, match="kubeVersion"):
        release.helm("template", CHART, "--kube-version=1.28.15")
    assert "kind: Deployment" in release.helm("template", CHART, "--kube-version=1.29.0-eks-1")


def test_its_pods_leave_to_openshift_what_restricted_v2_assigns(release):
    objects = release.render({"plan": {"enabled": True}})
    pods = [
        each["spec"].get("template", each)["spec"]
        for each in objects
        if each["kind"] in ("Deployment", "Job", "Pod")
    ]
    assert len(pods) == 4
    for pod in pods:
        assert pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        assert not pod.keys() & {"volumes", "hostNetwork", "hostPID", "hostIPC", "initContainers"}
        for container in pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_viewers_may_read_clusters_and_editors_may_change_them_only_when_asked(lab, namespace):
    viewer, editor = (namespace.add_user(role, cluster_role=role) for role in ("view", "edit"))

    def may(user, verb):
        return namespace.allows(user, verb, "statefulclusters", "changeover.dev")

    release = Release(lab.kubeconfig, namespace.name)
    # The lab applied the CRD and the guard, so this also shows that the chart leaves another's alone.
    notes = release.install({"replicas": 0}, wait=False)
    assert "does not manage the CRD" in notes
    assert ("changeover guard | kubectl apply" in notes) == HAS_VALIDATING_POLICIES
    try:
        wait_until(lambda: may(viewer, "list") and may(editor, "list"), "the view role to be aggregated")
        assert not may(editor, "patch")
        release.upgrade("rbac.aggregate.edit=true", wait=False)
        wait_until(lambda: may(editor, "patch"), "the edit role to be aggregated")
        assert not may(viewer, "patch")
    finally:
        release.uninstall()
    wait_until(lambda: not may(viewer, "list") and not may(editor, "list"), "the roles to go")


@pytest.mark.slow
@pytest.mark.enrolled
def test_the_first_release_installs_the_guard_and_it_outlives_that():
    with simulated_lab(crds=False) as lab, lab.namespace() as one, lab.namespace() as two:
        first, second = (Release(lab.kubeconfig, each.name, each.name) for each in (one, two))
        assert "does not manage" not in first.install({"replicas": 0}, wait=False)
        assert "does not manage" not in first.upgrade("logLevel=debug", wait=False)
        assert "does not manage the guard" in second.install({"replicas": 0}, wait=False)
        first.uninstall()
        for kind in ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"):
            assert len(lab.client.list(kind)) == invoke("guard").out.count(f"kind: {kind}\n")
        assert "does not manage" not in first.install({"replicas": 0}, wait=False)


@pytest.mark.parametrize("mode", APPLY_MODES)
def test_an_upgrade_does_not_silently_undo_a_flag_that_was_turned_off_by_hand(lab, namespace, mode):
    flag = "replaceOnSecurityContextChange"
    release = Release(lab.kubeconfig, namespace.name)
    release.install({flag: True, "replicas": 0, "rbac": {"namespaced": True}}, *APPLY_MODES[mode], wait=False)
    namespace.patch("ConfigMap", "changeover", {"data": {flag: "false"}})
    with pytest.raises(LabError, match=f"(?s)conflict.*{flag}"):
        release.upgrade("logLevel=debug", wait=False)
    release.upgrade("logLevel=debug", f"{flag}=false", wait=False)
    assert namespace.get("ConfigMap", "changeover")["data"][flag] == "false"
    force = ["--force-conflicts"] if mode == "server-side" else []
    turn_on = ("upgrade", release.name, CHART, "--reuse-values", f"--set={flag}=true", *force)
    release.helm(*turn_on)
    assert namespace.get("ConfigMap", "changeover")["data"][flag] == "true"

    namespace.patch("ConfigMap", "changeover", {"data": {flag: "false"}})
    if mode == "client-side":
        with pytest.raises(LabError, match="kubectl patch") as refusal:
            release.helm(*turn_on)
        namespace.kubectl(*shlex.split(re.findall("kubectl (patch .*)", str(refusal.value))[0]))
    release.helm(*turn_on)
    assert namespace.get("ConfigMap", "changeover")["data"][flag] == "true"


def test_the_workflows_pass_actionlint():
    package = "actionlint=1.7.12"
    folder = cached("actionlint", package, lambda into: run(*python_module("host.conda"), into, package))
    workflows = sorted((REPOSITORY / ".github/workflows").glob("*.yaml"))
    assert workflows
    assert run(folder / "bin/actionlint", *workflows) == ""
