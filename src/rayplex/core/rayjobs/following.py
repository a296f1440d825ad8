"""A run that is a real RayJob. KubeRay's operator owns its lifecycle, and the run follows the RayJob's status."""

import re
from dataclasses import dataclass, replace

from rayplex.core.jobs import JobStatus, without_log
from rayplex.core.runs import Ending, Phase, Reason, Run, cluster_name

WAITING = "Waiting"
_PHASES = {
    **{each.value: each for each in Phase},
    **dict.fromkeys(("", WAITING), Phase.INITIALIZING),
    "ValidationFailed": Phase.FAILED,
}
_REASONS = {**{each.value: each for each in Reason}, "ValidationFailed": Reason.SUBMISSION_FAILED}
_UNDER_WAY = (Phase.INITIALIZING, Phase.RUNNING)
DELETED = Ending(Reason.STOPPED, "Its RayJob was deleted.")
HEAD_LOST = Ending(Reason.APP_FAILED, "The head of its cluster ended while the job ran.")


@dataclass(frozen=True)
class RayJobStatus:
    deployment: str = ""
    job: JobStatus | None = None
    reason: str = ""
    message: str = ""
    ray_cluster: str | None = None
    """The operator makes one for each attempt."""
    suspend: bool = False
    going: bool = False

    @property
    def phase(self) -> Phase:
        return _PHASES.get(self.deployment, Phase.INITIALIZING)

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.COMPLETE, Phase.FAILED)


def wants_suspension(run: Run) -> bool:
    """An attempt that a suspension has begun to end is ended, however soon the run is resumed."""
    return run.suspend or (run.ending is not None and run.ending.reason is Reason.SUSPENDED)


def is_to_end(run: Run) -> bool:
    """Whether Rayplex, not the operator, has decided that."""
    if run.ending is None or run.ending.reason is Reason.SUSPENDED:
        return False
    return run.phase is not Phase.RETRYING or not run.ending.reason.allows_retry


def has_attempt_ended(run: Run, seen: RayJobStatus) -> bool:
    """Then its log has to be saved before the run is `followed` any further."""
    is_open = len(run.log_sizes) < run.attempt
    return is_open and (seen.going or seen.phase not in _UNDER_WAY or seen.ray_cluster != run.ray_cluster)


def begun(run: Run, new_uid: str) -> Run:
    """One cluster record stands for the RayJob, through all its attempts, and has its name."""
    return replace(run, phase=Phase.INITIALIZING, cluster=cluster_name(run, new_uid), cluster_uid=new_uid)


def with_attempt(run: Run, seen: RayJobStatus, now_ms: int) -> Run:
    """Begins the attempt that the operator has begun, if there is a new one."""
    is_new = seen.ray_cluster not in (None, run.ray_cluster) and len(run.log_sizes) == run.attempt
    if is_new and (seen.finished or not seen.suspend) and seen.phase not in (Phase.SUSPENDING, Phase.SUSPENDED):
        ending = run.ending if is_to_end(run) or wants_suspension(run) else None
        new = replace(run, attempt=run.attempt + 1, ray_cluster=seen.ray_cluster, started_ms=now_ms)
        return replace(new, phase=Phase.INITIALIZING, job_status=None, ending=ending)
    return run


def followed(run: Run, seen: RayJobStatus, now_ms: int) -> Run:
    if seen.finished:
        ending = None if seen.job is JobStatus.SUCCEEDED else run.ending if is_to_end(run) else _ending(seen)
        return ended(replace(run, job_status=seen.job), ending, now_ms)
    if seen.phase in _UNDER_WAY:
        if len(run.log_sizes) == run.attempt:
            return run
        # The operator says Running from the moment that it hands the job over.
        status = seen.job or run.job_status
        phase = Phase.RUNNING if status not in (None, JobStatus.PENDING) else Phase.INITIALIZING
        return replace(run, phase=phase, job_status=status)
    if is_to_end(run):
        return run
    if seen.phase is Phase.RETRYING and run.phase is not Phase.RETRYING:
        return replace(run, phase=Phase.RETRYING, ending=_ending(seen), failures=run.failures + 1, job_status=seen.job)
    return run if seen.phase is Phase.RETRYING else replace(run, phase=seen.phase, ending=None)


def retries_left(run: Run) -> int:
    return max(int(run.rayjob_config.get("backoffLimit", 0)) - run.failures, 0)


def begun_again(run: Run, new_uid: str) -> Run:
    """As a new RayJob, after a failure that the operator would not have retried."""
    return begun(replace(run, failures=run.failures + 1, job_status=None), new_uid)


def ended(run: Run, ending: Ending | None, now_ms: int) -> Run:
    phase = Phase.COMPLETE if ending is None or ending.reason is Reason.STOPPED else Phase.FAILED
    return replace(run, phase=phase, ending=ending, ended_ms=now_ms)


def last_line(message: str) -> str:
    """Of what may be a traceback of Ray's. A URL for code is never shown, since it may still work."""
    line = message.strip().rpartition("\n")[2]
    if "download_remote_uri" in message and "/downloads/" in message:
        cause = re.sub(r"/downloads/\S+", "/downloads/…", line)
        return f"Its pods could not fetch the code from this server; check the workspace's --server-url. {cause}"
    return line


def _ending(seen: RayJobStatus) -> Ending:
    reason = Reason.STOPPED if seen.phase is Phase.COMPLETE else _REASONS.get(seen.reason, Reason.APP_FAILED)
    return Ending(reason, last_line(without_log(seen.message)))
