"""A job's request and its lifecycle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from rayplex.core.names import PRIMARY
from rayplex.core.resources import Resources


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


class StopCause(str, Enum):
    USER = "user"
    SHUTDOWN = "shutdown"


@dataclass(frozen=True)
class JobRequest:
    entrypoint: str
    submission_id: str | None = None
    virtual_cluster_id: str | None = None
    replica_sets: Mapping[str, int] | None = None
    runtime_env: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    entrypoint_num_cpus: float | None = None
    entrypoint_num_gpus: float | None = None
    entrypoint_memory: int | None = None
    entrypoint_resources: Resources | None = None
    entrypoint_label_selector: Mapping[str, str] | None = None

    @property
    def driver_resources(self) -> Resources:
        named = {"CPU": self.entrypoint_num_cpus, "GPU": self.entrypoint_num_gpus, "memory": self.entrypoint_memory}
        return {name: amount for name, amount in {**named, **(self.entrypoint_resources or {})}.items() if amount}


@dataclass(frozen=True)
class Progress:
    """How far a job has come, as Ray reports it or as we conclude."""

    status: JobStatus
    message: str | None = None
    error_type: str | None = None
    driver_node_id: str | None = None
    driver_exit_code: int | None = None
    driver_info: Mapping[str, str] | None = None
    """Ray's `id` for the job, `node_ip_address` and `pid`; known once the entrypoint has called `ray.init()`."""


@dataclass(frozen=True)
class Attempt:
    """One submission to Ray. Ray refuses a repeated id within a session, so an attempt cannot start twice."""

    ray_submission_id: str
    ray_session: str

    @classmethod
    def of(cls, submission_id: str, job_uid: str, ray_session: str) -> "Attempt":
        """Ray keeps a deleted job's log, so a submission id that is used again needs a new one there."""
        return cls(f"{submission_id}-{job_uid[:8]}", ray_session)


def submission_id_of(ray_submission_id: str) -> str:
    """This still works once the job's record has been deleted."""
    return ray_submission_id.rpartition("-")[0]


@dataclass(frozen=True)
class Job:
    uid: str
    submission_id: str
    virtual_cluster_id: str
    """Where it runs: its job cluster, if it has one."""
    request: JobRequest
    packages: Mapping[str, str]
    """The digest that each uploaded package had when the job was submitted."""
    attempt: Attempt
    submitted_ms: int
    progress: Progress = Progress(JobStatus.PENDING, "Job has not started yet.")
    ended_ms: int | None = None
    stop_cause: StopCause | None = None

    @property
    def ray_job_id(self) -> str | None:
        return (self.progress.driver_info or {}).get("id")

    @property
    def submitted_to(self) -> str:
        return self.request.virtual_cluster_id or PRIMARY

    @property
    def finished(self) -> bool:
        return self.progress.status.finished


def advance(job: Job, progress: Progress, now_ms: int) -> Job:
    """The job after `progress`, or the same job if that is no step forward."""
    if progress.status not in _NEXT[job.progress.status]:
        return job
    # Ray calls a job that was stopped before it started FAILED, and cannot know who stopped one.
    if progress.status in (JobStatus.FAILED, JobStatus.STOPPED) and job.stop_cause is StopCause.SHUTDOWN:
        progress = replace(progress, status=JobStatus.FAILED, message="The cluster was stopped while the job ran.")
    elif progress.status is JobStatus.FAILED and job.stop_cause is StopCause.USER and progress.driver_exit_code is None:
        progress = replace(
            progress, status=JobStatus.STOPPED, message="Job was intentionally stopped.", error_type=None
        )
    return replace(job, progress=progress, ended_ms=now_ms if progress.status.finished else None)


def fail(job: Job, reason: str, now_ms: int) -> Job:
    return advance(job, replace(job.progress, status=JobStatus.FAILED, message=reason), now_ms)
