"""Fetches the programs that a lab runs: pinned ones from conda-forge, and the node's from Debian."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from e2e.lab.host.cache import CACHE, cached, locked
from e2e.lab.host.errors import LabError
from e2e.lab.host.processes import python_module, run
from e2e.lab.host.versions import HELM_VERSION, KUBERNETES_VERSION

CONDA_PACKAGES = (
    *(f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "node", "client")),
    f"kubernetes-helm={HELM_VERSION}",
    "etcd=3.4.16",
    "coredns=1.8.4",
)
# Unpacked into the cache: installing them would start services, or displace Docker's containerd.
UNPACKED_PACKAGES = ("containerd", "runc", "containernetworking-plugins", "busybox-static")


@cache
def kubernetes_bin() -> Path:
    """The folder with Kubernetes, kubectl, helm, etcd and CoreDNS."""

    def fetch(folder: Path) -> None:
        print(f"Fetching {', '.join(CONDA_PACKAGES)} into {folder}", file=sys.stderr)
        run(*python_module("host.conda"), folder, *CONDA_PACKAGES)

    return cached("kubernetes", CONDA_PACKAGES, fetch) / "bin"


def control_plane_program(name: str) -> Path:
    """LAB_ETCD names another etcd. conda-forge's is too old for the API server to list from its cache."""
    if name != "etcd" or not (chosen := os.environ.get("LAB_ETCD")):
        return kubernetes_bin() / name
    if not (found := shutil.which(chosen)):
        raise LabError(f"LAB_ETCD is {chosen!r}, which is not a program.")
    return Path(found).absolute()


@cache
def runtime_root() -> Path:
    """A tree with containerd, runc, the CNI plugins and a static busybox."""
    return unpacked("runtime", UNPACKED_PACKAGES)


def busybox() -> Path:
    return runtime_root() / "bin" / "busybox"


def unpacked(name: str, packages: tuple[str, ...]) -> Path:
    """A tree with the files of these Debian packages."""

    def fetch(folder: Path) -> None:
        print(f"Fetching {', '.join(packages)} into {folder}", file=sys.stderr)
        _apt("download", *packages, cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
            package.unlink()

    return cached(name, packages, fetch)


def runtime_path() -> str:
    """A search path on which the unpacked programs come before the machine's own."""
    folders = [kubernetes_bin(), *(runtime_root() / name for name in ("usr/bin", "usr/sbin", "bin"))]
    return os.pathsep.join([*map(str, folders), "/usr/sbin", "/sbin", os.environ["PATH"]])


def install_packages(*packages: str) -> None:
    """Install Debian packages on the machine. Only for ones that bring no service."""
    if shutil.which("dpkg-query") and are_installed(*packages):
        return
    print(f"Installing {', '.join(packages)} with apt", file=sys.stderr)
    _apt("install", "--yes", "--no-install-recommends", *packages)


def are_installed(*packages: str) -> bool:
    """dpkg also knows a package that another worker has only unpacked, perhaps before what it needs."""
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
    found = subprocess.run(query, capture_output=True, text=True)
    return not found.returncode and set(found.stdout.split()) == {"installed"}


def _apt(*arguments: str, cwd: Path = CACHE) -> None:
    if not shutil.which("apt-get"):
        raise LabError("The node's programs and the lab's images are Debian packages. Use Debian or Ubuntu.")
    # NEEDRESTART_SUSPEND: Ubuntu would otherwise restart the machine's services after an install.
    apt = ("env", "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1", "apt-get", "-qq")
    with locked(CACHE / "apt.lock"):
        try:
            run(*apt, *arguments, cwd=cwd)
        except LabError:  # the package lists are missing or stale
            run(*apt, "update")
            run(*apt, "-o", "DPkg::Lock::Timeout=120", *arguments, cwd=cwd)
