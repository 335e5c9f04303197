"""Makes harmless the writes of an earlier leader, which may have frozen just after it checked its Lease.

Such a write arrives at any later time. Most name a version that is gone by then. Two need more.
"""

from collections.abc import Iterator

from changeover.api import names
from changeover.reconcile.checks import gate
from changeover.reconcile.manifests.claims import annotate, save_turn
from changeover.reconcile.model import Kind, Outcome, Pod, Snapshot, act
from changeover.reconcile.model.actions import Patch


def cancel_late_writes(snapshot: Snapshot) -> Iterator[Outcome]:
    for helper in snapshot.unsettled_pods:
        # A late copy would overwrite a claim that is in use. So it is created behind a scheduling gate, which
        # its creator opens at once, after another check of the Lease. One that is still shut is not ours,
        # unless the server has refused to open it.
        if helper.task and helper.is_gated and not helper.deleted:
            was_refused = ("ungate", Kind.POD, helper.name) in snapshot.refusals
            yield act(None, _open_gate(helper) if was_refused else gate.delete_helper(helper))
    for group in snapshot.unsettled_groups:
        # The turn was saved, and its eviction may yet arrive while another member is down. It names the pod's
        # version, so any change to the pod makes it fail. Only then is the turn given up.
        if pod := gate.may_be_evicted_late(snapshot, group):
            cancel = annotate(pod, {names.EVICTION_CANCELLED: pod.version})
            yield act(group.id, cancel, save_turn(snapshot, group, None), confirm=True)


def _open_gate(helper: Pod) -> Patch:
    others = [{"name": name} for name in helper.scheduling_gates if name != names.LEASE_GATE]
    return Patch(helper, {"spec": {"schedulingGates": others or None}})
