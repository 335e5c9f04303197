"""The one action that ends a pod. An import rule lets only `checks/gate.py` make it."""

from dataclasses import dataclass
from typing import Literal

from changeover.reconcile.model.objects import Kind
from changeover.reconcile.model.pod import Pod


@dataclass(frozen=True, slots=True)
class RemovePod:
    """An eviction applies only to the pod's UID. Under a Lease, and for a deletion, only to the version seen.

    The name is reused: without that, a retry could remove the next pod.
    """

    target: Pod
    verb: Literal["evict", "delete"]

    @property
    def key(self) -> tuple[Literal["evict", "delete"], Kind, str]:
        return (self.verb, Kind.POD, self.target.name)
