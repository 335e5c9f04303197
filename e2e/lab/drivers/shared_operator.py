"""One all-namespaces operator for many tests, since starting one costs more than most tests do."""

from e2e.lab.drivers.cluster import Cluster, manifest
from e2e.lab.drivers.operator_process import Operator
from e2e.lab.kube.audit import AuditLog, Request
from e2e.lab.kube.client import Json
from e2e.lab.kube.namespace import Namespace

_MARKER = "marker"


class SharedOperator(Operator):
    def __init__(self, home: Namespace) -> None:
        super().__init__(home, everywhere=True)
        self.scope = "--all-namespaces"
        self._replace = False

    def ensure(self, *, replace: bool) -> None:
        if not self.running or replace != self._replace:
            # With no resync, a test fails if the operator misses the event that should wake it.
            self.start(replace=replace, args=["--resync-seconds=3600"])
            self._replace = replace


class OperatorView:
    """What an operator does in one namespace."""

    def __init__(self, operator: Operator, namespace: Namespace, audit: AuditLog) -> None:
        self._operator, self._namespace, self._audit = operator, namespace, audit
        self._start = audit.mark()

    def lines(self, msg: str | None = None, **fields: object) -> list[Json]:
        return self._operator.lines(msg, namespace=self._namespace.name, **fields)

    def writes(self, since: int | None = None) -> list[Request]:
        """Refused writes count. Dry runs do not."""
        start = self._start if since is None else since
        found = self._audit.writes(user=self._operator.user, namespace=self._namespace.name, since=start)
        return [each for each in found if not each.dry_run and not each.name.startswith(_MARKER)]

    def takedowns(self) -> list[tuple[str, str]]:
        """Each eviction or deletion of a pod that the server granted, as ("evict" or "delete", name).

        The pod that tries new images is left out.
        """
        verbs = {("create", "pods/eviction"): "evict", ("delete", "pods"): "delete"}
        granted = [each for each in self.writes() if each.code < 300 and (each.verb, each.resource) in verbs]
        wanted = (each for each in granted if not each.name.endswith("-image-check"))
        return [(verbs[each.verb, each.resource], each.name) for each in wanted]

    def catch_up(self) -> None:
        """Return once the operator has served a later, empty cluster, and so has had its chance to act."""
        marker = Cluster(self._namespace, _MARKER)
        self._namespace.apply(manifest(_MARKER, replicas=0, claims=()))
        for _ in range(2):
            marker.annotate_template(str(self._audit.mark()))
            marker.wait_ready()

    def assert_at_rest(self, cluster: Cluster) -> None:
        """Waking the operator for this cluster makes it write nothing."""
        self.catch_up()
        mark = self._audit.mark()
        poke = {"metadata": {"annotations": {"poked": str(mark)}}}
        self._namespace.patch("StatefulCluster", cluster.name, poke)
        for pod in cluster.pods():
            self._namespace.patch("Pod", pod, poke)
        self.catch_up()
        writes = self.writes(mark)
        assert not writes, writes
