"""The project's state for Prometheus, read afresh for each scrape."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from daemons.boinc.project import Project
from daemons.boinc.queue import IN_PROGRESS, NOTHING_RETURNED, NOTHING_SENT, OPEN, READY, AppQueue
from daemons.boinc.suite import APP_OF_KIND
from exact_boinc.store.database import Store
from exact_boinc.store.tables import blobs, heartbeats, studies, tasks, workunits
from exact_boinc.studies import lifecycle

_STAGES = {
    "unsent": OPEN & NOTHING_SENT,
    "in_progress": OPEN & IN_PROGRESS,
    "awaiting_validation": OPEN & ~IN_PROGRESS & ~NOTHING_RETURNED,
    "awaiting_assimilation": READY,
}
_OUTCOMES = "valid", "invalid", "failed"


class Metrics(Collector):
    """Collects the project's metrics. No label holds a user's text."""

    def __init__(self, store: Store, project: Project) -> None:
        self._store = store
        self._queues = [AppQueue(project, app.name) for app in APP_OF_KIND.values()]
        # By kind, state and study. A counter must not fall when a study is deleted.
        self._ended = Counter[tuple[Any, ...]]()
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        queued = GaugeMetricFamily("exact_workunits", "By their stage.", labels=["app", "stage"])
        oldest = GaugeMetricFamily(
            "exact_oldest_job_age_seconds", "Of the workunits without a result.", labels=["app"]
        )
        for queue in self._queues:
            oldest.add_metric([queue.app_name], queue.oldest_age(OPEN))
            for stage, condition in _STAGES.items():
                queued.add_metric([queue.app_name, stage], len(queue.ids(condition)))
        yield from (queued, oldest, *self._store.read(lambda it: list(self._of_the_store(it))))

    def _of_the_store(self, connection: Connection) -> Iterator[Metric]:
        ended = CounterMetricFamily("exact_tasks", "That have ended.", labels=["app", "outcome"])
        query = (
            select(studies.c.kind, tasks.c.state, studies.c.created_at, func.count())
            .join_from(tasks, workunits, workunits.c.id == tasks.c.workunit_id)
            .join(studies, studies.c.id == workunits.c.study_id)
            .group_by(studies.c.kind, tasks.c.state, studies.c.created_at)
        )
        self._ended |= Counter({tuple(row[:-1]): row[-1] for row in connection.execute(query)})
        counts = Counter[tuple[str, str]]()
        for (kind, state, _), count in self._ended.items():
            counts[kind, state] += count
        for kind, app in APP_OF_KIND.items():
            for outcome in _OUTCOMES:
                ended.add_metric([app.name, outcome], counts.get((kind, outcome), 0))
        yield ended

        states = GaugeMetricFamily("exact_studies", "By their state.", labels=["kind", "state"])
        found = lifecycle.list_studies(self._store, engine="boinc")
        for labels, count in Counter((it.kind, it.state()) for it in found).items():
            states.add_metric(labels, count)
        yield states

        heard = GaugeMetricFamily(
            "exact_daemon_last_seen_timestamp_seconds", "Its last sign of life.", labels=["daemon"]
        )
        for row in connection.execute(select(heartbeats)):
            heard.add_metric([row.daemon], row.heard_at)
        yield heard

        size = connection.scalar(select(func.sum(blobs.c.size)))
        yield GaugeMetricFamily("exact_stored_bytes", "Before compression.", float(size or 0))
