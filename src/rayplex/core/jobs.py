"""A job's request and its lifecycle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from rayplex.core.names import PRIMARY, SEPARATOR
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import Resources, Shape, parse_selector
from rayplex.core.wording import duration


class JobStatus(str, Enum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"

    @property
    def finished(self) -> bool:
        return not _NEXT[self]


_ENDS = (JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.STOPPED)
_NEXT: dict[JobStatus, tuple[JobStatus, ...]] = {
    JobStatus.PENDING: (JobStatus.PENDING, JobStatus.RUNNING, *_ENDS),
    JobStatus.RUNNING: (JobStatus.RUNNING, *_ENDS),
    **dict.fromkeys(_ENDS, ()),
}
"""Within one attempt. A job that is queued again starts over at PENDING."""


class StopCause(str, Enum):
    USER = "user"
    SHUTDOWN = "shutdown"
    TIME_LIMIT = "time limit"
    DISPLACED = "displaced"
    """Its nodes are needed for something else, and it goes back to the queue."""


@dataclass(frozen=True, slots=True)
class Stop:
    cause: StopCause
    reason: str


BY_USER = Stop(StopCause.USER, "Job was intentionally stopped.")
BY_SHUTDOWN = Stop(StopCause.SHUTDOWN, "The cluster was stopped while the job ran.")
BY_SHUTDOWN_IN_QUEUE = Stop(StopCause.SHUTDOWN, "The cluster was stopped while the job was queued.")


@dataclass(frozen=True, slots=True)
class JobRequest:
    entrypoint: str
    submission_id: str | None = None
    virtual_cluster_id: str | None = None
    replica_sets: ReplicaSets | None = None
    cpus: float | None = None
    gpus: float | None = None
    memory: int | None = None
    priority: int | None = None
    time_limit_s: float | None = None
    grace_period_s: float | None = None
    max_retries: int | None = None
    hold: bool = False
    secrets: list[str] = field(default_factory=list)
    secrets_of: str | None = None
    """Whose right to them counts, if not that of the job's user."""
    secret_owners: Mapping[str, str] | None = None
    runtime_env: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    entrypoint_num_cpus: float | None = None
    entrypoint_num_gpus: float | None = None
    entrypoint_memory: int | None = None
    entrypoint_resources: Resources | None = None
    entrypoint_label_selector: Mapping[str, str] | None = None

    def entrypoint_fields(self) -> dict[str, Any]:
        """As Ray's Jobs API takes them."""
        names = (name for name in self.__slots__ if name.startswith("entrypoint"))
        return {name: value for name in names if (value := getattr(self, name))}

    @property
    def driver(self) -> Shape:
        named = {"CPU": self.entrypoint_num_cpus, "GPU": self.entrypoint_num_gpus, "memory": self.entrypoint_memory}
        resources = {name: amount for name, amount in {**named, **(self.entrypoint_resources or {})}.items() if amount}
        return Shape(resources, parse_selector(self.entrypoint_label_selector or {}))


@dataclass(frozen=True, slots=True)
class Terms:
    """The request, with its virtual cluster's defaults filled in at submission."""

    nodes: ReplicaSets
    """Of its job cluster. A job with none shares its virtual cluster's nodes."""
    claim: Resources
    """What a job that shares nodes counts on."""
    priority: int = 0
    time_limit_s: float | None = None
    grace_period_s: float = 0

    @property
    def need(self) -> Resources:
        return self.nodes or self.claim

    def latest_end_ms(self, started_ms: int) -> int | None:
        if self.time_limit_s is None:
            return None
        return started_ms + round(1000 * (self.time_limit_s + self.grace_period_s))


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a job has come, as Ray reports it or as we conclude."""

    status: JobStatus
    message: str | None = None
    error_type: str | None = None
    driver_node_id: str | None = None
    driver_exit_code: int | None = None
    driver_info: Mapping[str, str] | None = None
    """Ray's `id` for the job, `node_ip_address` and `pid`; known once the entrypoint has called `ray.init()`."""


def without_log(message: str | None) -> str:
    """Ray ends its message about a failed job with the last lines of the log."""
    return (message or "").partition(", last available logs")[0]


NOT_STARTED = Progress(JobStatus.PENDING, "Job has not started yet.")


@dataclass(frozen=True, slots=True)
class Attempt:
    """One submission to Ray. Ray refuses a repeated id within a session, so an attempt cannot start twice."""

    number: int
    ray_submission_id: str
    ray_session: str
    started_ms: int
    rank: int
    """Its priority with what it gained by waiting. Only a higher one preempts it."""


def submission_id_of(ray_submission_id: str) -> str:
    """This still works once the job's record has been deleted."""
    return ray_submission_id.rpartition("-")[0]


@dataclass(frozen=True, slots=True)
class Job:
    uid: str
    submission_id: str
    user: str
    request: JobRequest
    terms: Terms
    packages: Mapping[str, str]
    """The digest that each uploaded package had when the job was submitted."""
    submitted_ns: int
    """Also its place in the order of arrival."""
    queued_ms: int | None
    """Since when it has waited; None unless it is queued."""
    held: bool = False
    attempt: Attempt | None = None
    """The latest."""
    progress: Progress = NOT_STARTED
    stop: Stop | None = None
    ended_ms: int | None = None
    retries: int = 0
    requeued_because: str | None = None
    log_start: int = 0
    """Where in the job's log that of the running or next attempt begins."""

    @property
    def submitted_ms(self) -> int:
        return self.submitted_ns // 10**6

    @property
    def submitted_to(self) -> str:
        return self.request.virtual_cluster_id or PRIMARY

    @property
    def virtual_cluster_id(self) -> str:
        """Where it runs: its job cluster, if it has one."""
        return f"{self.submitted_to}{SEPARATOR}{self.submission_id}" if self.terms.nodes else self.submitted_to

    @property
    def ray_job_id(self) -> str | None:
        return (self.progress.driver_info or {}).get("id")

    @property
    def finished(self) -> bool:
        return self.ended_ms is not None

    @property
    def queued(self) -> bool:
        return self.queued_ms is not None

    @property
    def running(self) -> Attempt | None:
        """The attempt that has been admitted and has not ended."""
        return None if self.queued or self.finished else self.attempt

    @property
    def may_retry(self) -> bool:
        return self.retries < (self.request.max_retries or 0)

    @property
    def was_displaced(self) -> bool:
        return self.attempt is not None and self.attempt.number > self.retries + 1


def start(job: Job, ray_session: str, rank: int, now_ms: int) -> Job:
    number = job.attempt.number + 1 if job.attempt else 1
    # Ray keeps a deleted job's log, so a submission id that is used again needs a new one there.
    ray_id = f"{job.submission_id}-{job.uid[:8]}{f'.{number}' if number > 1 else ''}"
    return replace(job, queued_ms=None, attempt=Attempt(number, ray_id, ray_session, now_ms, rank))


def ask_to_stop(job: Job, stop: Stop, now_ms: int) -> Job:
    """The first cause stands, except that a job that was only to be queued again can still be ended."""
    if job.queued:
        return replace(
            job, queued_ms=None, stop=stop, progress=Progress(JobStatus.STOPPED, stop.reason), ended_ms=now_ms
        )
    overrides = job.stop is None or (job.stop.cause is StopCause.DISPLACED and stop.cause is StopCause.USER)
    return replace(job, stop=stop) if overrides and not job.finished else job


def over_time(job: Job) -> Stop:
    return Stop(StopCause.TIME_LIMIT, f"The job reached its time limit of {duration(job.terms.time_limit_s or 0)}.")


def advance(job: Job, progress: Progress, now_ms: int, lost: str | None = None, log_size: int = 0) -> Job:
    """The job after `progress`, or the same job if that is no step forward.

    `lost` says what of the cluster failed under the attempt, if anything did.
    """
    if not job.running or progress.status not in _NEXT[job.progress.status]:
        return job
    if progress.status in (JobStatus.FAILED, JobStatus.STOPPED):
        if job.stop and job.stop.cause is StopCause.DISPLACED:
            return _requeue(job, job.stop.reason, job.retries, now_ms, log_size)
        if lost and job.may_retry and not job.stop and progress.status is JobStatus.FAILED:
            reason = f"{lost} This is retry {job.retries + 1} of {job.request.max_retries}."
            return _requeue(job, reason, job.retries + 1, now_ms, log_size)
        # Ray calls a job that was stopped before it started FAILED, and cannot know who stopped one.
        if job.stop and job.stop.cause is not StopCause.USER:
            progress = replace(progress, status=JobStatus.FAILED, message=job.stop.reason)
        elif job.stop and progress.driver_exit_code is None:
            progress = replace(progress, status=JobStatus.STOPPED, message=job.stop.reason, error_type=None)
    return replace(job, progress=progress, ended_ms=now_ms if progress.status.finished else None)


def failure(job: Job, reason: str) -> Progress:
    return replace(job.progress, status=JobStatus.FAILED, message=reason)


def _requeue(job: Job, reason: str, retries: int, now_ms: int, log_size: int) -> Job:
    return replace(
        job,
        queued_ms=now_ms,
        progress=NOT_STARTED,
        stop=None,
        retries=retries,
        requeued_because=reason,
        log_start=log_size,
    )
