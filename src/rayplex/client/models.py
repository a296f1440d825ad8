"""What the server returns. Fields that a newer server adds are left out."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from rayplex.core.clusters import WorkerGroup

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_M = TypeVar("_M", bound="DataclassInstance")


def _build(model: type[_M], data: Mapping[str, Any], **converted: object) -> _M:
    return model(**{**{field.name: data.get(field.name) for field in fields(model)}, **converted})


@dataclass(frozen=True)
class Cluster:
    workspace: str
    name: str
    uid: str
    type: Literal["local", "attached"]
    status: Literal["STARTING", "READY", "UNHEALTHY", "SUSPENDED"]
    message: str | None
    ready_workers: int
    desired_workers: int
    ray_version: str | None
    worker_groups: list[WorkerGroup]

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Cluster":
        return _build(cls, data, worker_groups=[_build(WorkerGroup, group) for group in data["worker_groups"]])


@dataclass(frozen=True)
class ServerStatus:
    version: str
    server_pid: int
    clusters: list[Cluster]

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "ServerStatus":
        return _build(cls, data, clusters=list(map(Cluster.parse, data["clusters"])))


@dataclass(frozen=True)
class NodeInstance:
    hostname: str
    template_id: str
    """The node type."""
    is_dead: bool


@dataclass(frozen=True)
class VirtualCluster:
    """The last four fields are None in a list that was asked for without `detail`."""

    virtual_cluster_id: str
    divisible: bool
    divided_clusters: dict[str, str]
    replica_sets: dict[str, int]
    undivided_replica_sets: dict[str, int]
    resources_usage: dict[str, str]
    visible_node_instances: dict[str, NodeInstance] | None
    undivided_nodes: dict[str, NodeInstance] | None
    revision: int | None
    serve_address: str | None
    """Where its Serve applications answer, once it has any."""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "VirtualCluster":
        nodes = {
            key: {node_id: _build(NodeInstance, node) for node_id, node in data[key].items()}
            for key in ("visible_node_instances", "undivided_nodes")
            if key in data
        }
        return _build(cls, data, **nodes)


@dataclass(frozen=True)
class Job:
    submission_id: str
    status: Literal["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"]
    virtual_cluster_id: str
    """Where it runs: its job cluster, if it has one."""
    entrypoint: str
    message: str | None
    replica_sets: dict[str, int] | None
    metadata: dict[str, str]
    start_time: int
    """When it was submitted, in milliseconds since 1970, like `end_time`."""
    end_time: int | None
    job_id: str | None
    """Ray's id for the driver, once the entrypoint has called `ray.init()`."""
    driver_node_id: str | None
    driver_exit_code: int | None

    @property
    def finished(self) -> bool:
        return self.end_time is not None

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Job":
        return _build(cls, data)


@dataclass(frozen=True)
class Leftover:
    """A detached actor, placement group or nested job of a finished job."""

    submission_id: str
    virtual_cluster_id: str
    kind: Literal["actor", "placement_group", "job"]
    name: str
    namespace: str
    class_name: str
    state: str
    id: str

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Leftover":
        return _build(cls, data)


@dataclass(frozen=True)
class Finding:
    """Work of one kind and name that ran on one node, while `holder` had it."""

    verdict: Literal["inside", "helper", "outside", "bypassed"]
    kind: Literal["driver", "task", "actor", "bundle"]
    name: str
    count: int
    node_id: str
    holder: str | None
    ray_job_id: str


@dataclass(frozen=True)
class Audit:
    virtual_cluster_id: str | None
    verdict: Literal["inside", "outside", "bypassed", "unknown"]
    findings: list[Finding]
    gaps: list[str]
    """Where Ray's record is cut short. The verdict covers only what it has."""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Audit":
        return _build(cls, data, findings=[_build(Finding, each) for each in data["findings"]])


@dataclass(frozen=True)
class SurveyedNode:
    node_id: str
    hostname: str
    address: str
    type: str | None
    """None for the head."""
    busy: bool
    has_package: bool | None
    """None if the node did not answer."""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "SurveyedNode":
        return _build(cls, data)
