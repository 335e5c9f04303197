"""Makes harmless the writes of an earlier leader, which may have frozen just after it checked its Lease.

Such a write arrives at any later time. Most name a version that is gone by then. Two need more.
"""

from collections.abc import Iterator

from changeover.api import names
from changeover.reconcile.checks import gate
from changeover.reconcile.manifests.claims import annotate, save_turn
from changeover.reconcile.model import Outcome, Snapshot, act


def cancel_late_writes(snapshot: Snapshot) -> Iterator[Outcome]:
    for helper in snapshot.unsettled_pods:
        # A late copy would overwrite a claim that is in use. So it is created behind a scheduling gate, which
        # its creator opens at once, after another check of the Lease. One that is still shut is not ours.
        if helper.task and helper.is_gated and not helper.deleted:
            yield act(None, gate.delete_helper(helper))
    for group in snapshot.unsettled_groups if snapshot.policy.has_lease else ():
        # The turn was saved, and its eviction may yet arrive while another member is down. It names the pod's
        # version, so any change to the pod makes it fail. Only then is the turn given up.
        if group.turn and not group.in_progress and (pod := group.pod) and pod.uid:
            cancel = annotate(pod, {names.EVICTION_CANCELLED: pod.version})
            yield act(group.id, cancel, save_turn(snapshot, group, None), confirm=True)
