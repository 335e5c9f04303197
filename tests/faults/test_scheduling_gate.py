"""Under a Lease, a helper that writes data starts behind a scheduling gate, which a second write opens."""

from e2e.lab.host.waiting import wait_until
from e2e.lab.kube.proxy import Refuse
from tests.faults.rollouts import PATIENCE


def test_a_gate_that_may_not_be_opened_stalls_with_no_writes_until_it_may(namespace, operator, proxy, trial):
    def opens_a_gate(call):
        return call.verb == "PATCH" and b"schedulingGates" in call.body

    operator.start(replace=True, args=["--lease", "lock", "--operator-namespace", namespace.name])
    run = trial("Reown")
    proxy.on_request = lambda call: Refuse(403) if opens_a_gate(call) else None

    run.begin()

    run.cluster.wait_stalled("RequestRefused", PATIENCE)
    assert "to ungate the pod db-1 is refused" in run.cluster.condition("Stalled")["message"]
    mark = len(proxy.calls)
    wait_until(lambda: list(filter(opens_a_gate, proxy.calls[mark:]))[1:], "two more tries", PATIENCE)
    assert [call for call in proxy.writes(mark) if call.resource == "pods"] == []
    proxy.on_request = lambda call: None
    run.finish()
