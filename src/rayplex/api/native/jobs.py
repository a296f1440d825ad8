"""Jobs, their logs, and what they leave behind."""

from collections.abc import AsyncIterator, Mapping
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, StrictBool, StrictInt

from rayplex.api.native.virtual_clusters import EventModel
from rayplex.api.requests import CLUSTER, Body, FollowedJob, IdempotencyKey, JobSubmission, Limit, MyRights, TheCluster
from rayplex.control.cluster import LiveCluster
from rayplex.core.audit import Audit
from rayplex.core.jobs import Job, JobStatus, submission_id_of
from rayplex.core.leftovers import Leftover
from rayplex.core.scheduling.reasons import Why

router = APIRouter()

JOB = CLUSTER + "/jobs/{job_id}"
Wait = Annotated[float, Query(ge=0, le=60)]
Offset = Annotated[int, Query(ge=0, le=2**50)]


class JobChange(Body):
    held: StrictBool | None = None
    priority: StrictInt | None = None


class JobModel(BaseModel):
    submission_id: str
    status: JobStatus
    virtual_cluster_id: str
    entrypoint: str
    message: str | None
    user: str
    replica_sets: Mapping[str, int] | None
    claim: Mapping[str, float]
    priority: int
    time_limit_s: float | None
    queued: bool
    held: bool
    secrets: list[str]
    attempts: int
    requeued_because: str | None
    metadata: Mapping[str, str]
    start_time: int
    admitted_time: int | None
    end_time: int | None
    job_id: str | None
    driver_node_id: str | None
    driver_exit_code: int | None


class LeftoverModel(BaseModel):
    submission_id: str
    virtual_cluster_id: str
    kind: str
    name: str
    namespace: str
    class_name: str
    state: str
    id: str


@router.post(CLUSTER + "/jobs", status_code=201)
async def submit_job(
    the: TheCluster, rights: MyRights, submission: JobSubmission, idempotency_key: IdempotencyKey = None
) -> JobModel:
    return _model(the, await the.jobs.submit(rights, submission.request(), key=idempotency_key))


@router.get(CLUSTER + "/jobs")
async def list_jobs(
    the: TheCluster,
    rights: MyRights,
    virtual_cluster_id: str | None = None,
    status: JobStatus | None = None,
    before: Annotated[str | None, Query(description="The last job of the previous page.")] = None,
    limit: Limit = 100,
) -> list[JobModel]:
    """The newest first."""
    return [_model(the, job) for job in await the.jobs.newest(rights, virtual_cluster_id, limit, status, before)]


@router.get(JOB)
async def get_job(the: TheCluster, job: FollowedJob, wait: Wait = 0) -> JobModel:
    """With `wait`, answers when the job has finished or after that many seconds."""
    return _model(the, await the.jobs.wait(job, wait) if wait else job)


@router.patch(JOB)
async def change_job(the: TheCluster, rights: MyRights, job_id: str, change: JobChange) -> JobModel:
    """Hold or release a queued job, or give an unfinished one another priority."""
    return _model(the, await the.jobs.change(rights, await the.jobs.get(rights, job_id), change.held, change.priority))


@router.post(JOB + "/stop")
async def stop_job(the: TheCluster, rights: MyRights, job_id: str) -> dict[str, bool]:
    return {"stopped": await the.jobs.stop(rights, await the.jobs.get(rights, job_id))}


@router.delete(JOB, status_code=204)
async def delete_job(the: TheCluster, rights: MyRights, job_id: str) -> None:
    """A queued job is cancelled; a running one has to be stopped first."""
    await the.jobs.delete(rights, await the.jobs.get(rights, job_id))


@router.get(JOB + "/why")
async def explain_job(the: TheCluster, rights: MyRights, job_id: str) -> Why:
    """A queued job's place, what it lacks, who holds that, and when it starts if all run to their time limits."""
    return the.jobs.why(await the.jobs.get(rights, job_id))


@router.get(JOB + "/events")
async def list_job_events(the: TheCluster, rights: MyRights, job_id: str, limit: Limit = 100) -> list[EventModel]:
    """The latest, in the order in which they happened."""
    return list(map(EventModel.of, await the.accounting.events_of_job(await the.jobs.get(rights, job_id), limit)))


@router.get(JOB + "/log", response_class=StreamingResponse)
async def get_job_log(the: TheCluster, job: FollowedJob, offset: Offset = 0, follow: bool = False) -> Response:
    """The log's bytes from `offset` on. With `follow`, the response ends when the job does."""
    return log_response(the.jobs.log(job, offset, follow))


@router.get(JOB + "/audit")
async def audit_job(the: TheCluster, rights: MyRights, job_id: str) -> Audit:
    """Where Ray says that the job's work ran, and who held each of those nodes at the time."""
    return await the.aftermath.audit(rights, job_id)


@router.post(JOB + "/reap")
async def reap_job(the: TheCluster, rights: MyRights, job_id: str) -> list[LeftoverModel]:
    return list(map(_leftover, await the.aftermath.reap(rights, job_id)))


@router.get(CLUSTER + "/leftovers")
async def list_leftovers(the: TheCluster, rights: MyRights) -> list[LeftoverModel]:
    """The detached actors and placement groups of finished jobs."""
    return list(map(_leftover, await the.aftermath.leftovers(rights)))


def log_response(log: AsyncIterator[bytes]) -> Response:
    return StreamingResponse(log, media_type="text/plain", headers={"x-content-type-options": "nosniff"})


def _model(cluster: LiveCluster, job: Job) -> JobModel:
    return JobModel(
        submission_id=job.submission_id,
        status=job.progress.status,
        virtual_cluster_id=job.virtual_cluster_id,
        entrypoint=job.request.entrypoint,
        message=cluster.jobs.message(job),
        user=job.user,
        replica_sets=job.terms.nodes or None,
        claim=job.terms.claim,
        priority=job.terms.priority,
        time_limit_s=job.terms.time_limit_s,
        queued=job.queued,
        held=job.held and job.queued,
        secrets=job.request.secrets,
        attempts=job.attempt.number if job.attempt else 0,
        requeued_because=job.requeued_because,
        metadata=job.request.metadata,
        start_time=job.submitted_ms,
        admitted_time=job.attempt.started_ms if job.attempt else None,
        end_time=job.ended_ms,
        job_id=job.ray_job_id,
        driver_node_id=job.progress.driver_node_id,
        driver_exit_code=job.progress.driver_exit_code,
    )


def _leftover(leftover: Leftover) -> LeftoverModel:
    return LeftoverModel(submission_id=submission_id_of(leftover.ray_submission_id), **vars(leftover))
