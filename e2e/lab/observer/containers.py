"""Watches the containers that really run. On a node that is cut off, they outlive their pods' status."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

from e2e.lab.nodes.containers import Container

_PERIOD_SECONDS = 0.05


class ContainerObserver:
    """Looks twenty times a second, until it is closed."""

    def __init__(self, look: Callable[[], list[Container]]) -> None:
        self._look, self._closed = look, threading.Event()
        self._seen: set[frozenset[Container]] = set()
        self._thread = ThreadPoolExecutor(1)
        self._watching = self._thread.submit(self._watch)

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown()
        self._watching.result()

    def seen(self) -> set[Container]:
        return {container for together in list(self._seen) for container in together}

    def fewest(self, name: str) -> int:
        """How many containers of this name have always been running."""
        return min(sum(each.name == name for each in together) for together in list(self._seen))

    def assert_one_writer_per_volume(self) -> None:
        """The trial of chown, on a file of its own, is the one pod that may write beside a member."""
        assert any(each.writable_volumes for each in self.seen()), "no writer was seen at all"
        for together in list(self._seen):
            for one, other in combinations(together, 2):
                is_trial = "try-chown" in (one.name, other.name) and one.node == other.node
                if one.sandbox != other.sandbox and not is_trial:
                    assert not one.writable_volumes & other.writable_volumes, f"two writers: {one}, {other}"

    def _watch(self) -> None:
        while not self._closed.wait(_PERIOD_SECONDS):
            # The nodes are read one by one. What still runs after the last has been read ran together.
            self._seen.add(frozenset(each for each in self._look() if each.processes()))
