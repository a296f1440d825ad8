"""The server, and whole clusters."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, HttpUrl, StrictBool, StrictFloat, StrictInt, field_validator

from rayplex import __version__
from rayplex.api.guard import token_in
from rayplex.api.native.virtual_clusters import EventModel
from rayplex.api.requests import CLUSTER, WORKSPACE, Body, Caller, IdempotencyKey, MyRights, Plane, TheCluster
from rayplex.control.diagnostics import Diagnostics
from rayplex.control.overviews import ClusterOverview, Impact, impact, overview
from rayplex.core.access import Role
from rayplex.core.clusters import AgentAddress, ClusterSpec, ClusterType, WorkerGroup

router = APIRouter()


class WorkerGroupBody(Body):
    name: str
    count: StrictInt
    cpus: StrictFloat
    resources: dict[str, StrictFloat] = Field(default_factory=dict)
    max_count: StrictInt | None = None
    memory: StrictInt | None = None


class Groups(Body):
    worker_groups: list[WorkerGroupBody] = Field(max_length=100)

    def groups(self) -> list[WorkerGroup]:
        return [WorkerGroup(**dict(group)) for group in self.worker_groups]


class SpecBody(Groups):
    ray_version: str | None = None
    image: str | None = None
    head_cpus: StrictFloat | None = None
    head_memory: StrictInt | None = None
    idle_suspend_s: StrictFloat | None = None

    def spec(self) -> ClusterSpec:
        image = (self.image or "").strip() or None
        return ClusterSpec(
            self.groups(), self.ray_version, image, self.head_cpus, self.head_memory, self.idle_suspend_s
        )


class NewCluster(Body):
    name: str
    spec: SpecBody


class Scale(Body):
    group: str | None = None
    count: StrictInt
    max_count: StrictInt | None = None


class ServerStatus(BaseModel):
    version: str
    server_pid: int
    clusters: list[ClusterOverview]


class DiagnosticsModel(BaseModel):
    diagnosis: Sequence[str]
    events: Sequence[EventModel]
    logs: Mapping[str, str]

    @classmethod
    def of(cls, found: Diagnostics) -> "DiagnosticsModel":
        return cls(diagnosis=found.diagnosis, events=list(map(EventModel.of, found.events)), logs=found.logs)


class Attachment(Body):
    agent_url: str = Field(pattern=r"^https?://[\w.\[\]:-]+/?$")
    agent_token: str = Field(pattern=r"^[!-~]+$")
    ca_certificate: str | None = None
    dry_run: StrictBool = False

    @field_validator("agent_url")
    @classmethod
    def _has_a_host_and_port(cls, url: str) -> str:
        HttpUrl(url)
        return url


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
async def get_status(plane: Plane, caller: Caller) -> ServerStatus:
    visible = (each for each in plane.clusters.all() if caller.has(Role.VIEWER, each.record.workspace))
    return ServerStatus(
        version=__version__, server_pid=os.getpid(), clusters=[await overview(plane, each) for each in visible]
    )


@router.get(WORKSPACE + "/clusters")
async def list_clusters(
    plane: Plane, caller: Caller, workspace: str, type: ClusterType | None = None
) -> list[ClusterOverview]:
    found = plane.clusters.all(plane.workspaces.get(workspace, caller).name)
    return [await overview(plane, each) for each in found if type in (None, each.record.type)]


@router.post(WORKSPACE + "/clusters", status_code=202)
async def create_cluster(
    plane: Plane, caller: Caller, workspace: str, new: NewCluster, idempotency_key: IdempotencyKey = None
) -> ClusterOverview:
    """A Standalone one. It is CREATING until its head and its minimum of workers run."""
    return await overview(
        plane, await plane.cluster_admin.create(caller, workspace, new.name, new.spec.spec(), idempotency_key)
    )


@router.get(CLUSTER)
async def get_cluster(plane: Plane, the: TheCluster) -> ClusterOverview:
    return await overview(plane, the)


@router.post(CLUSTER + "/start", status_code=202)
async def start_cluster(plane: Plane, caller: Caller, the: TheCluster, shape: Groups | None = None) -> ClusterOverview:
    """Start whatever of it does not run. While it runs, a body can add worker groups and change their counts."""
    await plane.cluster_admin.start(caller, the, shape.groups() if shape else None)
    return await overview(plane, the)


@router.get(CLUSTER + "/impact")
async def get_impact(plane: Plane, the: TheCluster, rights: MyRights) -> Impact:
    """What stopping or deleting it would hit."""
    return impact(plane, the, rights)


@router.post(CLUSTER + "/stop", status_code=202)
async def stop_cluster(plane: Plane, caller: Caller, the: TheCluster, keep_queue: bool = False) -> ClusterOverview:
    """End its jobs and all its processes. Its virtual clusters get their nodes back at the next start."""
    await plane.cluster_admin.stop(caller, the, keep_queue)
    return await overview(plane, the)


@router.put(CLUSTER + "/spec")
async def edit_cluster(plane: Plane, caller: Caller, the: TheCluster, spec: SpecBody) -> ClusterOverview:
    """It must be SUSPENDED."""
    await plane.cluster_admin.edit(caller, the, spec.spec())
    return await overview(plane, the)


@router.post(CLUSTER + "/scale")
async def scale_cluster(plane: Plane, caller: Caller, the: TheCluster, scale: Scale) -> ClusterOverview:
    """Workers that are no longer wanted are stopped once their work has left."""
    await plane.cluster_admin.scale(caller, the, scale.group, scale.count, scale.max_count)
    return await overview(plane, the)


@router.delete(CLUSTER, status_code=202)
async def delete_cluster(plane: Plane, caller: Caller, the: TheCluster) -> None:
    """With its virtual clusters and job records. It is DELETING until it has gone."""
    await plane.cluster_admin.delete(caller, the)


@router.post(CLUSTER + "/cleanup", status_code=202)
async def clean_up_cluster(plane: Plane, caller: Caller, the: TheCluster) -> None:
    """Delete a RayJob-managed cluster, and stop its run if that has not finished."""
    await plane.runs.clean_up(caller, the)


@router.get(CLUSTER + "/diagnostics")
async def get_diagnostics(plane: Plane, caller: Caller, workspace: str, cluster: str) -> DiagnosticsModel:
    """Its latest events and the ends of its nodes' logs, also once it has been stopped or deleted."""
    return DiagnosticsModel.of(await plane.cluster_admin.diagnose(caller, workspace, cluster))


@router.post(CLUSTER + "/dashboard")
async def link_to_dashboard(plane: Plane, request: Request, workspace: str, cluster: str) -> dict[str, str]:
    """`url` takes a token, and `link` signs a browser in: once, and within a minute."""
    ticket = await plane.dashboards.ticket(token_in(request.headers) or "", workspace, cluster)
    url = plane.dashboards.url(str(request.url), request.app.state.dashboard_port, workspace, cluster)
    return {"url": url, "link": f"{url}?ticket={ticket}"}


@router.post(CLUSTER + "/attach", response_model=Survey)
async def attach_cluster(plane: Plane, caller: Caller, workspace: str, cluster: str, attachment: Attachment) -> Any:
    """Bring a running Ray cluster under Rayplex, through the agent on its head."""
    agent = AgentAddress(attachment.agent_url.rstrip("/"), attachment.agent_token, attachment.ca_certificate)
    return await plane.cluster_admin.attach(caller, workspace, cluster, agent, attachment.dry_run)


@router.post(CLUSTER + "/detach")
async def detach_cluster(plane: Plane, caller: Caller, the: TheCluster) -> ClusterOverview:
    await plane.cluster_admin.detach(caller, the)
    return await overview(plane, the)


@router.patch(CLUSTER + "/prices")
async def set_prices(plane: Plane, caller: Caller, the: TheCluster, prices: dict[str, float | None]) -> ClusterOverview:
    """Of one node for one hour, by type. A null removes a price, and other types keep theirs."""
    await plane.cluster_admin.set_prices(caller, the, prices)
    return await overview(plane, the)
