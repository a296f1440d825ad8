"""One execution of a published task, with the lifecycle of a RayJob."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from rayplex.core.jobs import Job, JobStatus, StopCause, without_log
from rayplex.core.names import MAX_LABEL_LENGTH, label_from
from rayplex.core.rayjobs import cleanup, config
from rayplex.core.tasks import Overlap, Task, Version


class Phase(str, Enum):
    """A RayJob's `jobDeploymentStatus`, and Queued for a scheduled run that waits for the one before."""

    QUEUED = "Queued"
    INITIALIZING = "Initializing"
    RUNNING = "Running"
    RETRYING = "Retrying"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"
    COMPLETE = "Complete"
    FAILED = "Failed"


_ENDS = (Phase.COMPLETE, Phase.FAILED)
_NEXT: Mapping[Phase, Sequence[Phase]] = {
    Phase.QUEUED: (Phase.INITIALIZING, Phase.SUSPENDED, Phase.COMPLETE),
    **dict.fromkeys((Phase.INITIALIZING, Phase.RUNNING), (Phase.RUNNING, Phase.RETRYING, Phase.SUSPENDING, *_ENDS)),
    Phase.RETRYING: (Phase.INITIALIZING, Phase.SUSPENDED, *_ENDS),
    Phase.SUSPENDING: (Phase.SUSPENDED,),
    Phase.SUSPENDED: (Phase.INITIALIZING, *_ENDS),
    **dict.fromkeys(_ENDS, ()),
}


class Reason(str, Enum):
    APP_FAILED = "AppFailed"
    SUBMISSION_FAILED = "SubmissionFailed"
    DEADLINE = "DeadlineExceeded"
    PRE_RUNNING_DEADLINE = "PreRunningDeadlineExceeded"
    CLUSTER_STOPPED = "ClusterStopped"
    STOPPED = "Stopped"
    SUSPENDED = "Suspended"

    @property
    def allows_retry(self) -> bool:
        return self not in (Reason.DEADLINE, Reason.CLUSTER_STOPPED, Reason.STOPPED)


@dataclass(frozen=True)
class Ending:
    reason: Reason
    message: str


@dataclass(frozen=True)
class Run:
    uid: str
    workspace: str
    task: str
    number: int
    version: Version
    """A copy, so that nothing that is published later changes the run."""
    user: str
    scheduled: bool
    created_ms: int
    phase: Phase = Phase.QUEUED
    suspend: bool = False
    attempt: int = 0
    failures: int = 0
    started_ms: int | None = None
    """Of the attempt. Deadlines count from here."""
    cluster: str | None = None
    cluster_uid: str | None = None
    job_status: JobStatus | None = None
    ending: Ending | None = None
    """Why the attempt is being ended, or has failed."""
    ended_ms: int | None = None
    log_sizes: Sequence[int] = ()
    """Of the attempts whose logs have been archived."""
    cleaned_up: bool = False
    is_rayjob: bool = False
    """Whether KubeRay runs it; see `rayjobs/following.py`."""
    ray_cluster: str | None = None
    """The name of the RayCluster of a RayJob's attempt."""

    @property
    def finished(self) -> bool:
        return self.phase in _ENDS

    @property
    def status(self) -> JobStatus:
        if self.phase is Phase.COMPLETE:
            return JobStatus.STOPPED if self.ending else JobStatus.SUCCEEDED
        return {Phase.FAILED: JobStatus.FAILED, Phase.RUNNING: JobStatus.RUNNING}.get(self.phase, JobStatus.PENDING)

    @property
    def managed(self) -> bool:
        return self.version.definition.managed is not None

    @property
    def rayjob_config(self) -> Mapping[str, Any]:
        given = self.version.definition.rayjob_config
        return config.with_defaults(given) if self.managed else given

    @property
    def submission_id(self) -> str:
        if self.is_rayjob:
            return str(self.cluster)
        return f"{self.task}-{self.number}-{self.uid[:5]}{f'.{self.attempt}' if self.attempt > 1 else ''}"

    @property
    def deadline(self) -> tuple[int, Ending] | None:
        """The next."""
        fields = {"activeDeadlineSeconds": Reason.DEADLINE}
        if self.phase is Phase.INITIALIZING:
            fields["preRunningDeadlineSeconds"] = Reason.PRE_RUNNING_DEADLINE
        given = [(self.rayjob_config[name], name) for name in fields if name in self.rayjob_config]
        if not given or self.started_ms is None:
            return None
        seconds, name = min(given)
        return self.started_ms + 1000 * seconds, Ending(fields[name], f"The run passed its {name} of {seconds}.")

    @property
    def deletions(self) -> list[tuple[int, cleanup.Deletion]]:
        """What its policy deletes, and when."""
        if not self.managed or self.ended_ms is None or self.cleaned_up:
            return []
        rules = cleanup.rules_of(self.rayjob_config, autoscaling=False)
        return cleanup.timetable(rules, (self.job_status and self.job_status.value, self.phase.value), self.ended_ms)

    def next_cleanup_ms(self, now_ms: int) -> int | None:
        times = [at_ms for at_ms, _ in self.deletions]
        return next((each for each in times if each > now_ms), times[-1]) if times else None

    def to(self, phase: Phase, **changes: Any) -> "Run":
        assert phase in _NEXT[self.phase], f"{self.phase} to {phase}"
        return replace(self, phase=phase, **changes)


def new_run(uid: str, task: Task, version: Version, user: str, scheduled: bool, now_ms: int) -> Run:
    suspend = bool(version.definition.rayjob_config.get("suspend"))
    return Run(uid, task.workspace, task.name, task.runs + 1, version, user, scheduled, now_ms, suspend=suspend)


def cluster_name(run: Run, uid: str) -> str:
    return f"{label_from(run.task, MAX_LABEL_LENGTH - 6)}-{uid[:5]}"


def is_due(overlap: Overlap, unfinished: Sequence[Run]) -> bool:
    """Whether a tick of the schedule makes a run. At most one waits in a queue."""
    if overlap is Overlap.QUEUE:
        return not any(each.phase is Phase.QUEUED for each in unfinished)
    return overlap is not Overlap.SKIP or not unfinished


def ask_to_end(run: Run, ending: Ending) -> Run:
    """The first cause stands, unless it would only lead to a retry."""
    overrides = run.ending is None or (run.ending.reason.allows_retry and not ending.reason.allows_retry)
    return replace(run, ending=ending) if overrides and not run.finished else run


def ask_to_suspend(run: Run, suspend: bool) -> Run:
    """An attempt that a suspension has begun to end is ended, however soon the run is resumed."""
    if suspend and run.phase in (Phase.INITIALIZING, Phase.RUNNING):
        run = ask_to_end(run, Ending(Reason.SUSPENDED, "The run is being suspended."))
    return replace(run, suspend=suspend)


def with_job_status(run: Run, status: JobStatus) -> Run:
    return run.to(Phase.RUNNING, job_status=status) if status is JobStatus.RUNNING else replace(run, job_status=status)


def ending_of(job: Job) -> Ending | None:
    message = without_log(job.progress.message)
    if job.stop and job.stop.cause is StopCause.SHUTDOWN:
        return Ending(Reason.CLUSTER_STOPPED, job.stop.reason)
    reason = {JobStatus.FAILED: Reason.APP_FAILED, JobStatus.STOPPED: Reason.STOPPED}.get(job.progress.status)
    return Ending(reason, message) if reason else None


def proceed(run: Run, new_uid: str, now_ms: int) -> Run:
    """From a phase in which it has no job. `new_uid` is for a cluster of its own, if it gets one."""
    if run.phase is Phase.SUSPENDING:
        return run.to(Phase.SUSPENDED)
    if run.ending and not run.ending.reason.allows_retry:
        return run.to(Phase.COMPLETE, ended_ms=now_ms)
    if run.suspend:
        return run if run.phase is Phase.SUSPENDED else run.to(Phase.SUSPENDED, ending=None)
    binding = run.version.definition.binding
    cluster, cluster_uid = (binding.cluster, binding.uid) if binding else (cluster_name(run, new_uid), new_uid)
    fresh = {"attempt": run.attempt + 1, "started_ms": now_ms, "job_status": None, "ending": None}
    return run.to(Phase.INITIALIZING, cluster=cluster, cluster_uid=cluster_uid, **fresh)


def conclude(run: Run, job_status: JobStatus | None, ending: Ending | None, log_size: int, now_ms: int) -> Run:
    """The attempt is over, and its log is safe. What we ended it for comes before what the job says of itself."""
    succeeded = job_status is JobStatus.SUCCEEDED
    ending = None if succeeded else run.ending or ending
    # As with KubeRay, a deadline leaves the job's status as it was, so that only a rule for `Failed` matches.
    kept = ending and ending.reason in (Reason.DEADLINE, Reason.PRE_RUNNING_DEADLINE)
    done = replace(run, log_sizes=(*run.log_sizes, log_size), job_status=run.job_status if kept else job_status)
    if succeeded:
        return done.to(Phase.COMPLETE, ending=None, ended_ms=now_ms)
    assert ending is not None
    if ending.reason is Reason.SUSPENDED:
        return done.to(Phase.SUSPENDING, ending=None)
    if ending.reason.allows_retry and run.failures < run.rayjob_config.get("backoffLimit", 0):
        return done.to(Phase.RETRYING, ending=ending, failures=run.failures + 1)
    return done.to(Phase.COMPLETE if ending.reason is Reason.STOPPED else Phase.FAILED, ending=ending, ended_ms=now_ms)
