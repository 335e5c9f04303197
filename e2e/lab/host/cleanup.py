"""`python -m e2e.lab.host.cleanup FOLDER` ends a process group and removes its folder when its input closes.

The kernel closes that pipe however the owner dies, so this also works after SIGKILL.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

CONTAINERD_STATE = "containerd-state"
TASKS = f"{CONTAINERD_STATE}/io.containerd.runtime.v2.task/k8s.io"


def container_cgroups(folder: Path) -> list[Path]:
    """Cgroups are the one thing that outlives the node's namespaces."""
    root = Path("/sys/fs/cgroup")
    return [
        cgroup
        for task in (*folder.glob(f"{TASKS}/*"), *folder.glob(f"node*/{TASKS}/*"))
        for cgroup in (*root.glob(f"k8s.io/{task.name}"), *root.glob(f"*/k8s.io/{task.name}"))
    ]


def main(folder: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    # The leader keeps the group's ID from being reused while no other member runs.
    leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
    with suppress(BrokenPipeError):
        os.write(1, f"{leader.pid}\n".encode())
    sys.stdin.read()
    os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
    # Dying processes hold their cgroups, and may write files, for a moment longer.
    for _ in range(300):
        with suppress(OSError):
            for cgroup in container_cgroups(folder):
                with suppress(FileNotFoundError):
                    cgroup.rmdir()
            shutil.rmtree(folder)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
