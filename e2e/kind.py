"""`python -m e2e.kind` builds the image, loads it into kind, installs the chart and runs the e2e suite.

With --kubeconfig it does the same on that cluster. Other arguments go to pytest.
"""

import argparse
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from e2e.lab.clusters.given import GivenLab, given_lab
from e2e.lab.drivers.helm import Release, load_operator_image
from e2e.lab.host.errors import LabError
from e2e.lab.host.processes import REPOSITORY, run
from e2e.lab.host.versions import KUBERNETES_VERSION
from e2e.lab.kube.client import Client

CONFIG = Path(__file__).with_name("kind.yaml")
_NEEDS_REAL_NODE = "real_node"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
# The kubelet applies fsGroup to `local` volumes and leaves `hostPath` ones alone.
_VOLUME_TYPES = {"local": "local", "hostpath": "hostPath"}


def why_no_kind() -> str | None:
    """What keeps this machine from running the lab on kind, if anything does."""
    for program in ("kind", "docker"):
        if not shutil.which(program):
            return f"{program} is not installed"
    if not shutil.which("apt-get"):
        return "the lab's images are made from Debian packages, so it needs Debian or Ubuntu"
    try:
        run("docker", "info", timeout=20)
    except (LabError, subprocess.TimeoutExpired):
        return "`docker info` fails"
    return None


def kind_is_usable() -> bool:
    return why_no_kind() is None


@contextmanager
def kind_lab() -> Iterator[GivenLab]:
    """A new three-node cluster with the CRD, the base images and the classes `local` and `hostpath`."""
    if obstacle := why_no_kind():
        raise LabError(f"kind cannot run here: {obstacle}. `make e2e` runs the suite without it.")
    name = f"changeover-{secrets.token_hex(3)}"
    with TemporaryDirectory(prefix="changeover-kind-") as folder:
        kubeconfig = Path(folder, "kind.conf")
        which = (f"--name={name}", f"--kubeconfig={kubeconfig}")
        print(f"Creating the kind cluster {name}", file=sys.stderr)
        try:
            node_image = f"--image=kindest/node:v{KUBERNETES_VERSION}"
            run("kind", "create", "cluster", *which, node_image, f"--config={CONFIG}", "--wait=5m")
            with given_lab(kubeconfig) as lab:
                provide_storage_classes(lab.client)
                yield lab
        finally:
            run("kind", "delete", "cluster", *which)


def provide_storage_classes(client: Client) -> None:
    """Those of the lab's classes that kind's provisioner can serve, with `local` as the default."""
    client.patch("StorageClass", "standard", {"metadata": {"annotations": {_DEFAULT_CLASS: "false"}}})
    for name, volume_type in _VOLUME_TYPES.items():
        annotations = {"defaultVolumeType": volume_type, _DEFAULT_CLASS: str(name == "local").lower()}
        client.apply(
            {
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {"name": name, "annotations": annotations},
                "provisioner": "rancher.io/local-path",
                "volumeBindingMode": "WaitForFirstConsumer",
            }
        )


def run_suite(lab: GivenLab, kubeconfig: Path, arguments: Sequence[str]) -> int:
    values = load_operator_image(lab)
    with lab.namespace("changeover") as home:
        home.enforce_pod_security("restricted")
        release = Release(lab.kubeconfig, home.name)
        # It watches only its own namespace: the tests start their own operators, which it would fight.
        print(release.install(values | {"rbac": {"namespaced": True}}), release.test(), sep="\n", flush=True)
        pytest = [sys.executable, "-m", "pytest", "--override-ini=testpaths=e2e", *arguments]
        print(f"Left out, because they need the lab's own node (marker {_NEEDS_REAL_NODE}):", flush=True)
        subprocess.call([*pytest, "--collect-only", "--verbosity=-1", "-m", _NEEDS_REAL_NODE], cwd=REPOSITORY)
        return subprocess.call(
            [*pytest, f"--kubeconfig={kubeconfig}", "-m", f"not {_NEEDS_REAL_NODE}"], cwd=REPOSITORY
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m e2e.kind", description=__doc__, allow_abbrev=False)
    parser.add_argument("--kubeconfig", type=Path, help="use this test cluster instead of creating one")
    options, for_pytest = parser.parse_known_args()
    if any(word.startswith(("-m", "--context")) for word in for_pytest):
        parser.error("-m and --context are not passed on: choose tests by path or -k, and a cluster by file.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = options.kubeconfig and options.kubeconfig.absolute()
    with given_lab(given) if given else kind_lab() as lab:
        return run_suite(lab, given or lab.kubeconfig, for_pytest)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
