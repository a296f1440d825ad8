"""The native API."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, StrictBool, StrictInt

from rayplex import __version__
from rayplex.api.requests import Body, JobSubmission, Plane, ReplicaSets, TheCluster
from rayplex.control.cluster import ManagedCluster
from rayplex.core.clusters import ClusterStatus, WorkerGroup
from rayplex.core.errors import NotFoundError
from rayplex.core.inventory import Filter
from rayplex.core.jobs import Job, JobStatus

router = APIRouter(prefix="/api/v1")

WORKSPACE = "/workspaces/{workspace}"
CLUSTER = WORKSPACE + "/clusters/{cluster}"
Limit = Annotated[int, Query(ge=0, le=100_000)]


class WorkerGroupModel(Body):
    name: str
    count: StrictInt
    cpus: StrictInt


class ClusterShape(Body):
    worker_groups: list[WorkerGroupModel]


class ClusterModel(BaseModel):
    workspace: str
    name: str
    uid: str
    status: ClusterStatus
    message: str | None
    ready_workers: int
    desired_workers: int
    ray_version: str | None
    worker_groups: list[WorkerGroupModel]


class ServerStatus(BaseModel):
    version: str
    server_pid: int
    clusters: list[ClusterModel]


class NewVirtualCluster(Body):
    id: str
    parent_id: str | None = None
    divisible: StrictBool = False
    replica_sets: ReplicaSets


class VirtualClusterUpdate(Body):
    replica_sets: ReplicaSets
    divisible: StrictBool | None = None
    revision: int | None = None


class NodeInstance(BaseModel):
    hostname: str
    template_id: str
    is_dead: bool


class VirtualClusterModel(BaseModel):
    virtual_cluster_id: str
    divisible: bool
    divided_clusters: dict[str, str]
    replica_sets: dict[str, int]
    undivided_replica_sets: dict[str, int]
    resources_usage: dict[str, str]
    visible_node_instances: dict[str, NodeInstance] | None = None
    undivided_nodes: dict[str, NodeInstance] | None = None
    revision: int | None = None


class JobModel(BaseModel):
    submission_id: str
    status: JobStatus
    virtual_cluster_id: str
    entrypoint: str
    message: str | None
    replica_sets: Mapping[str, int] | None
    metadata: Mapping[str, str]
    start_time: int
    end_time: int | None
    job_id: str | None
    driver_node_id: str | None
    driver_exit_code: int | None


def _cluster_model(cluster: ManagedCluster) -> ClusterModel:
    record, connected = cluster.record, cluster.connection.now
    return ClusterModel(
        workspace=record.workspace,
        name=record.name,
        uid=record.uid,
        desired_workers=record.desired_workers,
        ray_version=connected.ray.version if connected else None,
        worker_groups=[WorkerGroupModel(**vars(group)) for group in record.worker_groups],
        **vars(cluster.health()),
    )


def _job_model(job: Job) -> JobModel:
    return JobModel(
        submission_id=job.submission_id,
        status=job.progress.status,
        virtual_cluster_id=job.virtual_cluster_id,
        entrypoint=job.request.entrypoint,
        message=job.progress.message,
        replica_sets=job.request.replica_sets,
        metadata=job.request.metadata,
        start_time=job.submitted_ms,
        end_time=job.ended_ms,
        job_id=job.ray_job_id,
        driver_node_id=job.progress.driver_node_id,
        driver_exit_code=job.progress.driver_exit_code,
    )


@router.get("/status")
async def get_status(plane: Plane) -> ServerStatus:
    return ServerStatus(
        version=__version__, server_pid=os.getpid(), clusters=list(map(_cluster_model, plane.clusters()))
    )


@router.get(CLUSTER)
async def get_cluster(the: TheCluster) -> ClusterModel:
    return _cluster_model(the)


@router.put(CLUSTER, status_code=202)
async def start_cluster(plane: Plane, workspace: str, cluster: str, shape: ClusterShape) -> ClusterModel:
    """Create the cluster if need be, and start whatever of it does not run. It is STARTING until that is done."""
    groups = [WorkerGroup(**dict(group)) for group in shape.worker_groups]
    return _cluster_model(await plane.start_cluster(workspace, cluster, groups))


@router.post(CLUSTER + "/stop")
async def stop_cluster(the: TheCluster) -> ClusterModel:
    """End its jobs and all its processes. Its virtual clusters get their nodes back at the next start."""
    await the.stop()
    return _cluster_model(the)


@router.get(CLUSTER + "/virtual-clusters", response_model=list[VirtualClusterModel], response_model_exclude_none=True)
async def list_virtual_clusters(
    the: TheCluster,
    filters: Annotated[list[str], Query(alias="filter", default_factory=list, description="key=value or key!=value")],
    limit: Limit = 100,
    detail: bool = False,
) -> Any:
    return the.partition.listing([Filter.parse(text) for text in filters], limit, detail).rows


@router.post(CLUSTER + "/virtual-clusters", status_code=201, response_model=VirtualClusterModel)
async def create_virtual_cluster(the: TheCluster, new: NewVirtualCluster) -> Any:
    created = await the.partition.create(new.id, new.parent_id, new.divisible, new.replica_sets)
    return the.partition.describe(created.id)


@router.get(CLUSTER + "/virtual-clusters/{cluster_id:path}", response_model=VirtualClusterModel)
async def get_virtual_cluster(the: TheCluster, cluster_id: str) -> Any:
    return the.partition.describe(cluster_id)


@router.put(CLUSTER + "/virtual-clusters/{cluster_id:path}", response_model=VirtualClusterModel)
async def update_virtual_cluster(the: TheCluster, cluster_id: str, update: VirtualClusterUpdate) -> Any:
    """`replica_sets` is the whole target. A `revision` or `divisible` that is given must match."""
    await the.partition.update(cluster_id, update.divisible, update.replica_sets, update.revision)
    return the.partition.describe(cluster_id)


@router.delete(CLUSTER + "/virtual-clusters/{cluster_id:path}", status_code=204)
async def remove_virtual_cluster(the: TheCluster, cluster_id: str) -> None:
    await the.partition.remove(cluster_id)


@router.post(CLUSTER + "/jobs", status_code=201)
async def submit_job(
    the: TheCluster,
    request: Request,
    submission: JobSubmission,
    idempotency_key: Annotated[str | None, Header(max_length=256)] = None,
) -> JobModel:
    """Repeating a request with the same `Idempotency-Key` returns the job that the first one made."""
    return _job_model(await the.jobs.submit(submission.request(), request.user, key=idempotency_key))


@router.get(CLUSTER + "/jobs")
async def list_jobs(the: TheCluster, virtual_cluster_id: str | None = None, limit: Limit = 100) -> list[JobModel]:
    """The newest first."""
    return list(map(_job_model, await the.jobs.newest(virtual_cluster_id, limit)))


@router.get(CLUSTER + "/jobs/{job_id}")
async def get_job(the: TheCluster, job_id: str, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> JobModel:
    """With `wait`, answers when the job has finished or after that many seconds."""
    job = await the.jobs.get(job_id)
    return _job_model(await the.jobs.wait(job, wait) if wait else job)


@router.post(CLUSTER + "/jobs/{job_id}/stop")
async def stop_job(the: TheCluster, job_id: str) -> dict[str, bool]:
    return {"stopped": await the.jobs.stop(await the.jobs.get(job_id))}


@router.delete(CLUSTER + "/jobs/{job_id}", status_code=204)
async def delete_job(the: TheCluster, job_id: str) -> None:
    await the.jobs.delete(await the.jobs.get(job_id))


@router.get(CLUSTER + "/jobs/{job_id}/log", response_class=StreamingResponse)
async def get_job_log(
    the: TheCluster, job_id: str, offset: Annotated[int, Query(ge=0, le=2**50)] = 0, follow: bool = False
) -> Response:
    """The log's bytes from `offset` on. With `follow`, the response ends when the job does."""
    log = the.jobs.log(await the.jobs.get(job_id), offset, follow)
    return StreamingResponse(log, media_type="text/plain", headers={"x-content-type-options": "nosniff"})


@router.get(WORKSPACE + "/packages/{name}")
async def find_package(plane: Plane, workspace: str, name: str) -> None:
    """404 if the package has to be uploaded."""
    if await plane.needs_upload(workspace, name):
        raise NotFoundError(f"The package {name} has to be uploaded.")


@router.put(WORKSPACE + "/packages/{name}")
async def upload_package(plane: Plane, workspace: str, name: str, request: Request) -> None:
    """The body is the file. A runtime environment then names it as `gcs://NAME`."""
    await plane.upload_package(workspace, name, request.stream())
