"""The bodies of the native API."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field, StrictBool, StrictInt

from rayplex.api.requests import Body, ReplicaSets
from rayplex.control.cluster import ManagedCluster
from rayplex.core.clusters import ClusterStatus
from rayplex.core.jobs import Job, JobStatus, submission_id_of
from rayplex.core.leftovers import Leftover


class WorkerGroupModel(Body):
    name: str
    count: StrictInt
    cpus: StrictInt
    resources: dict[str, float] = Field(default_factory=dict)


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
    serve_address: str | None = None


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


class LeftoverModel(BaseModel):
    submission_id: str
    virtual_cluster_id: str
    kind: str
    name: str
    namespace: str
    class_name: str
    state: str
    id: str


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


def cluster_model(cluster: ManagedCluster) -> ClusterModel:
    record, connected = cluster.record, cluster.connection.now
    return ClusterModel(
        workspace=record.workspace,
        name=record.name,
        uid=record.uid,
        type="attached" if record.attached else "local",
        ray_version=connected.ray.version if connected else None,
        worker_groups=[WorkerGroupModel(**vars(group)) for group in record.worker_groups],
        **vars(cluster.health()),
    )


def job_model(job: Job) -> JobModel:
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


def leftover_model(leftover: Leftover) -> LeftoverModel:
    return LeftoverModel(submission_id=submission_id_of(leftover.ray_submission_id), **vars(leftover))
