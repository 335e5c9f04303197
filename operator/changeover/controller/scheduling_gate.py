"""Lets a helper run that was created behind the gate. `steps/cancel_late_writes.py` says why it is there."""

from changeover.api import names
from changeover.api.names import Json
from changeover.cache.state import ClusterState
from changeover.controller.refusals import refusal_in, with_failure_count
from changeover.kube.client import Api
from changeover.kube.errors import ApiError
from changeover.kube.resources import PODS
from changeover.reconcile.model import Kind


async def open_gate(api: Api, state: ClusterState, created: Json) -> bool:
    """Returns whether it is open. Gates that admission has added stay."""
    metadata, gates = created["metadata"], created.get("spec", {}).get("schedulingGates", [])
    own = {"name": names.LEASE_GATE}
    if own not in gates:
        return True
    path = f"/spec/schedulingGates/{gates.index(own)}"
    patch: list[Json] = [
        {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
        {"op": "test", "path": path, "value": own},
        {"op": "remove", "path": path},
    ]
    name = metadata["name"]
    try:
        state.store(Kind.POD, await api.patch(PODS, state.namespace, name, patch))
    except ApiError as error:
        if not error.cause.is_stale_view:
            refusal = await refusal_in(error, api, state.namespace, name)
            state.refusals["ungate", Kind.POD, name] = with_failure_count(None, refusal)
        return False
    return True
