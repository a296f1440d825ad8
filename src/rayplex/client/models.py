"""What the server returns."""

from collections.abc import Mapping
from typing import Any, Literal

from rayplex.client.records import Record, build
from rayplex.core.clusters import ClusterSpec, WorkerGroup

Status = Literal["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"]
Verdict = Literal["inside", "helper", "outside", "bypassed", "unknown"]


def parse_spec(data: Mapping[str, Any]) -> ClusterSpec:
    return build(ClusterSpec, data, worker_groups=[build(WorkerGroup, group) for group in data["worker_groups"]])


class Cluster(Record):
    workspace: str
    name: str
    uid: str
    type: Literal["standalone", "rayjob-managed", "attached"]
    status: Literal["CREATING", "STARTING", "READY", "UNHEALTHY", "STOPPING", "SUSPENDED", "DELETING"]
    message: str | None
    task_status: str | None
    """Of the run that owns it, whose task and number follow."""
    task: str | None
    run: int | None
    ready_workers: int
    desired_workers: int
    ray_version: str | None
    agent_version: str | None
    """Of the Rayplex that its agent runs."""
    image: str | None
    """Its own, or its workspace's default."""
    image_in_use: bool
    created_ms: int
    cleanup_ms: int | None
    spec: ClusterSpec
    notices: list[str]
    """The settings that have no effect on its backend."""
    prices: dict[str, float]

    @property
    def in_transition(self) -> bool:
        return self.status.endswith("ING")

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Cluster":
        return build(cls, data, spec=parse_spec(data["spec"]))


class ServerStatus(Record):
    version: str
    server_pid: int
    clusters: list[Cluster]

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "ServerStatus":
        return build(cls, data, clusters=list(map(Cluster.parse, data["clusters"])))


class NodeInstance(Record):
    hostname: str
    template_id: str
    """The node type."""
    is_dead: bool


class VirtualCluster(Record):
    """The fields from `visible_node_instances` on are None in a list that was asked for without `detail`."""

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
    policy: dict[str, Any] | None
    """The settings that differ from their defaults."""
    shortfall: dict[str, int] | None
    """What it lacks of its minimum."""
    draining: dict[str, int] | None
    """Its nodes that are on their way out."""

    @property
    def settled(self) -> bool:
        return not (self.shortfall or self.draining)

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "VirtualCluster":
        nodes = {
            key: {node_id: build(NodeInstance, node) for node_id, node in data[key].items()}
            for key in ("visible_node_instances", "undivided_nodes")
            if key in data
        }
        return build(cls, data, **nodes)


class Job(Record):
    submission_id: str
    status: Status
    virtual_cluster_id: str
    """Where it runs: its job cluster, if it has one."""
    entrypoint: str
    message: str | None
    user: str
    replica_sets: dict[str, int] | None
    claim: dict[str, float]
    """The CPU, GPU and memory that it counts on, if it shares nodes."""
    priority: int
    time_limit_s: float | None
    queued: bool
    held: bool
    secrets: list[str]
    attempts: int
    requeued_because: str | None
    metadata: dict[str, str]
    start_time: int
    """When it was submitted, in milliseconds since 1970, like all times here."""
    admitted_time: int | None
    """When its latest attempt left the queue."""
    end_time: int | None
    job_id: str | None
    """Ray's id for the driver, once the entrypoint has called `ray.init()`."""
    driver_node_id: str | None
    driver_exit_code: int | None

    @property
    def finished(self) -> bool:
        return self.end_time is not None


class Leftover(Record):
    """A detached actor, placement group or nested job of a finished job."""

    submission_id: str
    virtual_cluster_id: str
    kind: Literal["actor", "placement_group", "job"]
    name: str
    namespace: str
    class_name: str
    state: str
    id: str


class Finding(Record):
    """Work of one kind and name that ran on one node, while `holder` had it."""

    verdict: Verdict
    kind: Literal["driver", "task", "actor", "bundle"]
    name: str
    count: int
    node_id: str
    holder: str | None
    ray_job_id: str


class Audit(Record):
    virtual_cluster_id: str | None
    verdict: Verdict
    findings: list[Finding]
    gaps: list[str]
    """Where Ray's record is cut short. The verdict covers only what it has."""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Audit":
        return build(cls, data, findings=[build(Finding, each) for each in data["findings"]])


class SurveyedNode(Record):
    node_id: str
    hostname: str
    address: str
    type: str | None
    """None for the head."""
    busy: bool
    has_package: bool | None
    """None if the node did not answer."""


class Holder(Record):
    kind: Literal["job", "virtual_cluster", "leftovers"]
    id: str
    holds: dict[str, float]
    until_ms: int | None


class Why(Record):
    summary: str
    place: int | None
    queue_length: int | None
    lacks: dict[str, float]
    """Nodes by type, or resources for a job that shares nodes."""
    held_by: list[Holder]
    estimated_start_ms: int | None

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Why":
        return build(cls, data, held_by=[build(Holder, each) for each in data["held_by"]])


class Event(Record):
    at_ms: int
    virtual_cluster_id: str
    submission_id: str | None
    message: str


class Node(Record):
    node_id: str
    machine: str
    type: str
    holder: str
    state: Literal["idle", "busy", "reserved", "draining", "cordoned", "stopping", "dead"]
    reason: str
    deadline_ms: int | None


class Difference(Record):
    action: Literal["create", "update", "remove"]
    virtual_cluster_id: str
    before: dict[str, Any]
    after: dict[str, Any]


class Impact(Record):
    running_jobs: list[str]
    queued_jobs: int
    bound_tasks: list[str]


class Diagnostics(Record):
    diagnosis: list[str]
    """Plain sentences on what is wrong."""
    events: list[Event]
    logs: dict[str, str]

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Diagnostics":
        return build(cls, data, events=list(map(Event.parse, data["events"])))
