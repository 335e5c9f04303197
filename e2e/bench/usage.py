"""What a running process has used so far, read from /proc."""

import os
import re
import time
from pathlib import Path

_IDLE_SECONDS = 2
_IDLE_SHARE = 0.03


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    """Its highest resident memory. A process that has ended has none."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def wait_until_idle(pid: int) -> None:
    while True:
        before = cpu_seconds(pid)
        time.sleep(_IDLE_SECONDS)
        if cpu_seconds(pid) - before <= _IDLE_SHARE * _IDLE_SECONDS:
            return
