"""The native API."""

import os
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from rayplex import __version__
from rayplex.api.models import (
    Attachment,
    ClusterModel,
    ClusterShape,
    JobModel,
    LeftoverModel,
    NewVirtualCluster,
    ServerStatus,
    Survey,
    VirtualClusterModel,
    VirtualClusterUpdate,
    cluster_model,
    job_model,
    leftover_model,
)
from rayplex.api.requests import JobSubmission, Plane, TheCluster
from rayplex.core.audit import Audit
from rayplex.core.clusters import AgentAddress, WorkerGroup
from rayplex.core.errors import NotFoundError
from rayplex.core.inventory import Filter

router = APIRouter(prefix="/api/v1")

WORKSPACE = "/workspaces/{workspace}"
CLUSTER = WORKSPACE + "/clusters/{cluster}"
Limit = Annotated[int, Query(ge=0, le=100_000)]


@router.get("/status")
async def get_status(plane: Plane) -> ServerStatus:
    return ServerStatus(
        version=__version__, server_pid=os.getpid(), clusters=list(map(cluster_model, plane.clusters()))
    )


@router.get(CLUSTER)
async def get_cluster(the: TheCluster) -> ClusterModel:
    return cluster_model(the)


@router.put(CLUSTER, status_code=202)
async def start_cluster(plane: Plane, workspace: str, cluster: str, shape: ClusterShape) -> ClusterModel:
    """Create the cluster if need be, and start whatever of it does not run. It is STARTING until that is done."""
    groups = [WorkerGroup(**dict(group)) for group in shape.worker_groups]
    return cluster_model(await plane.start_cluster(workspace, cluster, groups))


@router.post(CLUSTER + "/stop")
async def stop_cluster(the: TheCluster) -> ClusterModel:
    """End its jobs and all its processes. Its virtual clusters get their nodes back at the next start."""
    await the.stop()
    return cluster_model(the)


@router.post(CLUSTER + "/attach", response_model=Survey)
async def attach_cluster(plane: Plane, workspace: str, cluster: str, attachment: Attachment) -> Any:
    """Bring a running Ray cluster under Rayplex, through the agent on its head."""
    agent = AgentAddress(attachment.agent_url.rstrip("/"), attachment.agent_token, attachment.ca_certificate)
    return await plane.attach_cluster(workspace, cluster, agent, attachment.dry_run)


@router.post(CLUSTER + "/detach")
async def detach_cluster(the: TheCluster) -> ClusterModel:
    await the.detach()
    return cluster_model(the)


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
    return job_model(await the.jobs.submit(submission.request(), request.user, key=idempotency_key))


@router.get(CLUSTER + "/jobs")
async def list_jobs(the: TheCluster, virtual_cluster_id: str | None = None, limit: Limit = 100) -> list[JobModel]:
    """The newest first."""
    return list(map(job_model, await the.jobs.newest(virtual_cluster_id, limit)))


@router.get(CLUSTER + "/jobs/{job_id}")
async def get_job(the: TheCluster, job_id: str, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> JobModel:
    """With `wait`, answers when the job has finished or after that many seconds."""
    job = await the.jobs.get(job_id)
    return job_model(await the.jobs.wait(job, wait) if wait else job)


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


@router.get(CLUSTER + "/jobs/{job_id}/audit")
async def audit_job(the: TheCluster, job_id: str) -> Audit:
    """Where Ray says that the job's work ran, and who held each of those nodes at the time."""
    return await the.aftermath.audit(job_id)


@router.post(CLUSTER + "/jobs/{job_id}/reap")
async def reap_job(the: TheCluster, job_id: str) -> list[LeftoverModel]:
    return list(map(leftover_model, await the.aftermath.reap(job_id)))


@router.get(CLUSTER + "/leftovers")
async def list_leftovers(the: TheCluster) -> list[LeftoverModel]:
    """The detached actors and placement groups of finished jobs."""
    return list(map(leftover_model, await the.aftermath.leftovers()))


@router.get(WORKSPACE + "/packages/{name}")
async def find_package(plane: Plane, workspace: str, name: str) -> None:
    """404 if the package has to be uploaded."""
    if await plane.needs_upload(workspace, name):
        raise NotFoundError(f"The package {name} has to be uploaded.")


@router.put(WORKSPACE + "/packages/{name}")
async def upload_package(plane: Plane, workspace: str, name: str, request: Request) -> None:
    """The body is the file. A runtime environment then names it as `gcs://NAME`."""
    await plane.upload_package(workspace, name, request.stream())
