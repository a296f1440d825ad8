"""What one cluster's scheduler has done since the server started, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import Counter, Histogram, Metric

from rayplex.core.scheduling.outcome import Outcome

_DECISION_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)
_WAIT_S = (1, 10, 60, 300, 1800, 3600, 4 * 3600, 86400)


class Statistics:
    def __init__(self) -> None:
        self.decisions = Histogram(
            "rayplex_decision_seconds", "Time of one scheduling decision.", buckets=_DECISION_S, registry=None
        )
        self.waits = Histogram(
            "rayplex_queue_wait_seconds", "Time from queueing a job to admitting it.", buckets=_WAIT_S, registry=None
        )
        self.finished = Counter("rayplex_jobs_finished", "Jobs that have ended.", ["status"], registry=None)

    def collect(self) -> Iterator[Metric]:
        return (metric for each in (self.decisions, self.waits, self.finished) for metric in each.collect())

    def count(self, outcome: Outcome) -> None:
        for _, waited_ms in outcome.waits:
            self.waits.observe(waited_ms / 1000)
        for job in outcome.jobs.values():
            if job.finished:
                self.finished.labels(job.progress.status.value).inc()
