"""The server, and whole clusters."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field, StrictBool, StrictInt

from rayplex import __version__
from rayplex.api.requests import CLUSTER, Body, Plane, TheCluster
from rayplex.control.cluster import ManagedCluster
from rayplex.core.clusters import AgentAddress, ClusterStatus, WorkerGroup

router = APIRouter()


class WorkerGroupModel(Body):
    name: str
    count: StrictInt
    cpus: StrictInt
    resources: dict[str, float] = Field(default_factory=dict)
    max_count: StrictInt | None = None


class ClusterShape(Body):
    worker_groups: list[WorkerGroupModel]


class ClusterModel(BaseModel):
    workspace: str
    name: str
    uid: str
    type: Literal["local", "attached"]
    status: ClusterStatus
    message: str | None
    ready_workers: int
    desired_workers: int
    ray_version: str | None
    worker_groups: list[WorkerGroupModel]
    prices: Mapping[str, float]


class ServerStatus(BaseModel):
    version: str
    server_pid: int
    clusters: list[ClusterModel]


class Attachment(Body):
    agent_url: str = Field(pattern=r"^https?://[\w.\[\]:-]+/?$")
    agent_token: str = Field(pattern=r"^[!-~]+$")
    ca_certificate: str | None = None
    dry_run: StrictBool = False


class SurveyedNode(BaseModel):
    node_id: str
    hostname: str
    address: str
    type: str | None
    busy: bool
    has_package: bool | None


class Survey(BaseModel):
    ray_version: str
    nodes: list[SurveyedNode]


@router.get("/status")
async def get_status(plane: Plane) -> ServerStatus:
    return ServerStatus(version=__version__, server_pid=os.getpid(), clusters=list(map(_model, plane.clusters())))


@router.get(CLUSTER)
async def get_cluster(the: TheCluster) -> ClusterModel:
    return _model(the)


@router.put(CLUSTER, status_code=202)
async def start_cluster(plane: Plane, workspace: str, cluster: str, shape: ClusterShape) -> ClusterModel:
    """Create the cluster if need be, and start whatever of it does not run. It is STARTING until that is done."""
    groups = [WorkerGroup(**dict(group)) for group in shape.worker_groups]
    return _model(await plane.start_cluster(workspace, cluster, groups))


@router.post(CLUSTER + "/stop")
async def stop_cluster(the: TheCluster) -> ClusterModel:
    """End its running jobs and all its processes. Its virtual clusters and queued jobs wait for the next start."""
    await the.stop()
    return _model(the)


@router.post(CLUSTER + "/attach", response_model=Survey)
async def attach_cluster(plane: Plane, workspace: str, cluster: str, attachment: Attachment) -> Any:
    """Bring a running Ray cluster under Rayplex, through the agent on its head."""
    agent = AgentAddress(attachment.agent_url.rstrip("/"), attachment.agent_token, attachment.ca_certificate)
    return await plane.attach_cluster(workspace, cluster, agent, attachment.dry_run)


@router.post(CLUSTER + "/detach")
async def detach_cluster(the: TheCluster) -> ClusterModel:
    await the.detach()
    return _model(the)


@router.patch(CLUSTER + "/prices")
async def set_prices(the: TheCluster, prices: dict[str, float | None]) -> ClusterModel:
    """Of one node for one hour, by type. A null removes a price, and other types keep theirs."""
    await the.set_prices(prices)
    return _model(the)


def _model(cluster: ManagedCluster) -> ClusterModel:
    record, connected = cluster.record, cluster.connection.now
    return ClusterModel(
        workspace=record.workspace,
        name=record.name,
        uid=record.uid,
        type="attached" if record.attached else "local",
        ray_version=connected.ray.version if connected else None,
        worker_groups=[WorkerGroupModel(**vars(group)) for group in record.worker_groups],
        prices=record.prices,
        **vars(cluster.health()),
    )
