"""Lets a helper run that was created behind the gate. `steps/cancel_late_writes.py` says why it is there."""

from changeover.api import names
from changeover.api.names import Json
from changeover.kube.client import Api
from changeover.kube.resources import PODS


async def open_gate(api: Api, created: Json) -> Json:
    """The object as it is afterwards. Gates that admission has added stay."""
    metadata, gates = created["metadata"], created.get("spec", {}).get("schedulingGates", [])
    own = {"name": names.LEASE_GATE}
    if own not in gates:
        return created
    path = f"/spec/schedulingGates/{gates.index(own)}"
    patch: list[Json] = [
        {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
        {"op": "test", "path": path, "value": own},
        {"op": "remove", "path": path},
    ]
    return await api.patch(PODS, metadata["namespace"], metadata["name"], patch)
