"""The containers that really run on a node, read from the machine. The API server may believe otherwise."""

import json
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from e2e.lab.host.cleanup import TASKS


@dataclass(frozen=True)
class Container:
    node: str
    namespace: str
    pod: str
    sandbox: str
    """Tells apart two pods of one name."""
    name: str
    writable_volumes: frozenset[str]
    """The names of the PersistentVolumes that it has mounted for writing."""
    task: Path

    def processes(self) -> list[int]:
        """Their IDs on the machine. Empty once it has ended."""
        root = Path("/sys/fs/cgroup")
        for hierarchy in (root / "pids", root):  # cgroup v1, or v2
            with suppress(OSError):
                listed = (hierarchy / "k8s.io" / self.task.name / "cgroup.procs").read_text()
                return [int(pid) for pid in listed.split()]
        return []

    def send_signal(self, number: int) -> None:
        """To each of its processes, and to those that they start meanwhile."""
        reached: set[int] = set()
        while others := set(self.processes()) - reached:
            for pid in others:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            reached |= others
            if number == signal.SIGCONT:
                return


def running_containers(node_folder: Path) -> list[Container]:
    found = []
    with suppress(FileNotFoundError):  # the node is off, or has run nothing yet
        found = [_read(node_folder.name, task) for task in (node_folder / TASKS).iterdir()]
    return [each for each in found if each and each.processes()]


def _read(node: str, task: Path) -> Container | None:
    try:
        config = json.loads((task / "config.json").read_text())
    except (FileNotFoundError, json.JSONDecodeError):  # it is being made or removed
        return None
    about = {key.removeprefix("io.kubernetes.cri."): value for key, value in config["annotations"].items()}
    if about["container-type"] != "container":
        return None
    sources = (Path(each["source"]) for each in config["mounts"] if "ro" not in each.get("options", ()))
    volumes = frozenset(part for source in sources for part in source.parts if part.startswith("pvc-"))
    names = (about[key] for key in ("sandbox-namespace", "sandbox-name", "sandbox-id", "container-name"))
    namespace, pod, sandbox, name = names
    return Container(node, namespace, pod, sandbox, name, volumes, task)
