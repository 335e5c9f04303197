"""The Prometheus metrics. Their names and labels are public interface.

A cluster's gauges are read from its status at each scrape, so a deleted cluster leaves no series behind.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from changeover.api.progress import State, progress_of
from changeover.api.reasons import REPLACING, Reason
from changeover.api.spec import Strategy
from changeover.api.status import ProcessGroupStatus
from changeover.cache.state import ClusterState
from changeover.kube.lookup import generations_of, is_reported
from changeover.reconcile.model import reports
from changeover.reconcile.model.actions import Report
from changeover.reconcile.model.cluster import Cluster
from changeover.runtime.live_settings import ATTRIBUTES
from changeover.runtime.monitoring.probes import RunningParts
from changeover.runtime.settings import Settings

_STATES = get_args(ProcessGroupStatus.model_fields["state"].annotation)
_RESULTS = ("Succeeded", "Failed", "Superseded")
_DISRUPTIONS = {
    reports.REPLACE: ("Replace", REPLACING),
    reports.RESTART: ("Restart", (Reason.TEMPLATE_CHANGED,)),
    reports.REMOVE: ("Remove", (Reason.SCALED_DOWN,)),
    reports.RECREATE: ("Recreate", (Reason.POD_FAILED,)),
}
_TURN_BUCKETS = (5, 15, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600)
_DECISION_BUCKETS = (0.0001, 0.001, 0.01, 0.1, 1, 10)


class Metrics:
    def __init__(self, parts: RunningParts) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.registry.register(_Gauges(parts))
        ProcessCollector(registry=self.registry)
        self._disruptions = self._counter(
            "disruptions",
            "Process groups that the operator set out to take down.",
            ("action", "reason"),
            ((action, reason) for action, reasons in _DISRUPTIONS.values() for reason in reasons),
        )
        self._replacements = self._counter(
            "replacements",
            "Replacements that have ended.",
            ("reason", "strategy", "result"),
            product(REPLACING, Strategy, _RESULTS),
        )
        self._restarts = self._counter(
            "restarts",
            "Restarts that have ended.",
            ("reason", "result"),
            product([Reason.TEMPLATE_CHANGED], _RESULTS),
        )
        self.setting_changes = self._counter(
            "setting_changes", "Changes read from the ConfigMap.", ("setting",), product(ATTRIBUTES)
        )
        self.requests = self._counter(
            "api_requests", "Requests to the API server. Code 0 is no reply.", ("verb", "resource", "code")
        )
        self.reconcile_failures = self._counter(
            "reconcile_failures", "Reconciles that ended in an error.", ()
        )
        self._replacement_seconds = self._histogram(
            "replacement", "How long a replacement took.", ("strategy",), _TURN_BUCKETS
        )
        for strategy in Strategy:
            self._replacement_seconds.labels(strategy)
        self._restart_seconds = self._histogram("restart", "How long a restart took.", (), _TURN_BUCKETS)
        decision_seconds = self._histogram(
            "subreconciler", "How long a sub-reconciler took to decide.", ("reconciler",), _DECISION_BUCKETS
        )
        # Looking a label up takes longer than most sub-reconcilers do.
        self._decision_seconds = cache(decision_seconds.labels)

    def count_report(self, report: Report) -> None:
        fields = report.fields
        if report.msg in _DISRUPTIONS:
            self._disruptions.labels(_DISRUPTIONS[report.msg][0], report.reason).inc()
        elif report.msg == reports.FINISH and report.reason is Reason.TEMPLATE_CHANGED:
            self._restarts.labels(report.reason, fields["result"]).inc()
            self._restart_seconds.observe(fields["duration_seconds"])
        elif report.msg == reports.FINISH:
            self._replacements.labels(report.reason, fields["strategy"], fields["result"]).inc()
            self._replacement_seconds.labels(fields["strategy"]).observe(fields["duration_seconds"])

    def time_decision(self, reconciler: str, seconds: float) -> None:
        self._decision_seconds(reconciler).observe(seconds)

    def _counter(
        self, name: str, text: str, labels: tuple[str, ...], known: Iterable[tuple[str, ...]] = ()
    ) -> Counter:
        counter = Counter(f"changeover_{name}", text, labels, registry=self.registry)
        # A series that first appears at 1 shows no increase, so the first failure would raise no alert.
        for values in known:
            counter.labels(*values)
        return counter

    def _histogram(
        self, name: str, text: str, labels: tuple[str, ...], buckets: Sequence[float]
    ) -> Histogram:
        return Histogram(
            f"changeover_{name}_duration_seconds", text, labels, registry=self.registry, buckets=buckets
        )


class _Gauges(Collector):
    def __init__(self, parts: RunningParts) -> None:
        self._parts = parts

    def collect(self) -> Iterator[Metric]:
        settings, live, active = self._parts.settings, self._parts.live_settings, self._parts.controller
        waiting = len(active.queue) if active else 0
        for name, text, value in (
            ("leader", "1 in the process that writes.", bool(active)),
            ("replace_on_security_context_change", "1 while the flag is on.", settings.replace),
            ("setting_problems", "Things wrong with the ConfigMap.", len(live.problems) if live else 0),
            ("queue_depth", "Clusters that wait for a worker, or back off.", waiting),
            ("closed_watches", "Watches that are not open.", active.watcher.count_closed() if active else 0),
        ):
            yield GaugeMetricFamily(f"changeover_{name}", text, value)
        info = GaugeMetricFamily(
            "changeover_settings_info", "The live settings.", labels=("log_level", "replacement_selector")
        )
        info.add_metric((settings.log_level, settings.replacement_selector), 1)
        yield info
        states = active.states.values() if active else ()
        yield from _of_clusters([state.cluster for state in states if state.cluster], settings)
        yield from _of_campaign(states, settings.max_concurrent_replacements)


def _of_campaign(states: Iterable[ClusterState], limit: int | None) -> Iterable[Metric]:
    by_state = GaugeMetricFamily(
        "changeover_cluster_state",
        "1 for each cluster, by where it stands in a campaign.",
        labels=("namespace", "cluster", "state", "reason"),
    )
    holders, waiting = dict.fromkeys(State, 0), 0
    for cluster, objects in ((each.cluster, each.objects) for each in states if each.cluster):
        generations = generations_of(objects.get(key) for key in cluster.workload_keys)
        progress = progress_of(cluster.status, is_reported=is_reported(cluster, generations))
        by_state.add_metric((cluster.namespace, cluster.name, progress.state, progress.reason), 1)
        if (place := cluster.status.queue) and place.admitted:
            holders[progress.state] += 1
        elif place:
            waiting += 1
    admitted = GaugeMetricFamily(
        "changeover_admitted_clusters", "Clusters that have a place under the limit.", labels=("state",)
    )
    for state, number in holders.items():
        admitted.add_metric((state,), number)
    return (
        by_state,
        admitted,
        GaugeMetricFamily("changeover_queued_clusters", "Clusters that wait for a place.", waiting),
        GaugeMetricFamily("changeover_max_concurrent_replacements", "The limit, if there is one.", limit),
    )


def _of_clusters(clusters: list[Cluster], settings: Settings) -> Iterable[Metric]:
    def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"changeover_{name}", text, labels=("namespace", "cluster", *labels))

    by_state = gauge("process_groups", "Process groups by their state in a rollout.", "state")
    unavailable = gauge("unavailable_process_groups", "Process groups that are not available.")
    drifted = gauge("drifted_process_groups", "Process groups that need a replacement, or are in one.")
    blocked = gauge("blocked_process_groups", "Process groups that something holds up.", "reason")
    stalled = gauge("cluster_stalled", "1 for each stalled cluster.", "reason")
    enabled = gauge("cluster_replacements_enabled", "1 if the flag is on and its selector matches.")
    progress = gauge(
        "helper_progress", "How far a helper has come in its present step.", "process_group", "count"
    )
    for cluster in clusters:
        where, groups = (cluster.namespace, cluster.name), cluster.status.process_groups or ()
        for state in _STATES:
            by_state.add_metric((*where, state), sum(group.state == state for group in groups))
        unavailable.add_metric(where, sum(not group.available for group in groups))
        drifted.add_metric(where, sum(group.reason in REPLACING for group in groups))
        causes = [g.waiting_for.reason for g in groups if g.waiting_for and g.waiting_for.blocked]
        for reason in sorted(set(causes)):
            blocked.add_metric((*where, reason), causes.count(reason))
        for group in groups:
            for count, value in (
                group.progress.model_dump(exclude_none=True).items() if group.progress else ()
            ):
                progress.add_metric((*where, group.id, count), value)
        enabled.add_metric(where, settings.policy_for(cluster).replace)
        if (condition := cluster.status.condition("Stalled")) and condition.status == "True":
            stalled.add_metric((*where, condition.reason), 1)
    return by_state, unavailable, drifted, blocked, stalled, enabled, progress
