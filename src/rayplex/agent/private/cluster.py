"""A Ray cluster as the agent reaches it: the GCS, and each node's raylet and log service."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import grpc
import ray
from ray._private.gcs_utils import create_gcs_channel
from ray._raylet import GcsClient
from ray.core.generated import autoscaler_pb2, common_pb2, gcs_pb2, node_manager_pb2, reporter_pb2
from ray.core.generated import gcs_service_pb2 as gcs
from ray.core.generated import gcs_service_pb2_grpc as services
from ray.core.generated.autoscaler_pb2_grpc import AutoscalerStateServiceStub
from ray.core.generated.node_manager_pb2_grpc import NodeManagerServiceStub
from ray.core.generated.reporter_pb2_grpc import LogServiceStub

from rayplex.core.errors import UnavailableError
from rayplex.core.resources import LabelRule, Resources, Shape

VERSION: str = ray.__version__
COMMIT: str = ray.__commit__
SYNC_DELAY_S = 0.15
"""How long a raylet may take to tell the GCS of a change."""

_TIMEOUT_S = 10
_RAYLET_TIMEOUT_S = 3
_LOG_POLL_S = 0.05
_UNPLACED_ACTOR_STATES = ("DEPENDENCIES_UNREADY", "PENDING_CREATION", "RESTARTING")


@dataclass(frozen=True)
class RayNode:
    id: str
    type: str
    hostname: str
    alive: bool
    is_head: bool
    labels: dict[str, str]
    raylet_address: str
    log_address: str


@dataclass(frozen=True)
class Load:
    queued: list[Resources]
    active: bool
    """Whether the node runs, stores or fetches anything, for anyone."""


@dataclass(frozen=True)
class WaitingGroup:
    id: str
    bundles: list[Shape]


def _shape(request: Any) -> Shape:
    rules = (
        LabelRule(rule.label_key, tuple(rule.label_values), rule.operator == common_pb2.LABEL_OPERATOR_NOT_IN)
        for selector in request.label_selectors[:1]
        for rule in selector.label_constraints
    )
    return Shape(dict(request.resources_bundle), tuple(rules))


class RayCluster:
    """Every method raises `UnavailableError` if Ray does not answer."""

    def __init__(self, gcs_address: str) -> None:
        self._client = GcsClient(address=gcs_address)
        self.id: str = self._client.cluster_id.hex()
        self._channels: dict[str, Any] = {}
        channel = self._channel(gcs_address)
        self._nodes = services.NodeInfoGcsServiceStub(channel)
        self._resources = services.NodeResourceInfoGcsServiceStub(channel)
        self._actors = services.ActorInfoGcsServiceStub(channel)
        self._groups = services.PlacementGroupInfoGcsServiceStub(channel)
        self._jobs = services.JobInfoGcsServiceStub(channel)
        self._autoscaler = AutoscalerStateServiceStub(channel)
        self._kv = services.InternalKVGcsServiceStub(channel)

    def _channel(self, address: str) -> Any:
        if address not in self._channels:
            self._channels[address] = create_gcs_channel(address, aio=True)
        return self._channels[address]

    async def forget(self, node: RayNode) -> None:
        for address in (node.raylet_address, node.log_address):
            if channel := self._channels.pop(address, None):
                await channel.close()

    async def _call(self, method: Any, request: Any, timeout: float = _TIMEOUT_S) -> Any:
        try:
            return await method(request, timeout=timeout, metadata=(("ray_cluster_id", self.id),))
        except grpc.RpcError as error:
            raise UnavailableError(f"Ray did not answer {type(request).__name__}: {error.details()}") from error

    async def _kv_get(self, namespace: str, key: str) -> bytes:
        request = gcs.InternalKVGetRequest(namespace=namespace.encode(), key=key.encode())
        value: bytes = (await self._call(self._kv.InternalKVGet, request)).value
        return value

    async def dashboard_address(self) -> str:
        return (await self._kv_get("dashboard", "dashboard")).decode()

    async def nodes(self) -> list[RayNode]:
        reply = await self._call(self._nodes.GetAllNodeInfo, gcs.GetAllNodeInfoRequest())
        return [
            RayNode(
                node.node_id.hex(),
                node.node_type_name,
                node.node_manager_hostname,
                node.state == gcs_pb2.GcsNodeInfo.ALIVE,
                node.is_head_node,
                dict(node.labels),
                f"{node.node_manager_address}:{node.node_manager_port}",
                f"{node.node_manager_address}:{node.metrics_agent_port}",
            )
            for node in reply.node_info_list
            if node.node_manager_port
        ]

    async def totals(self) -> dict[str, Resources]:
        """Each live node's resources in the view that the GCS schedules by, which is up to 0.1 s behind."""
        reply = await self._call(self._resources.GetAllTotalResources, gcs.GetAllTotalResourcesRequest())
        return {node.node_id.hex(): dict(node.resources_total) for node in reply.resources_list}

    async def available(self) -> dict[str, Resources]:
        reply = await self._call(self._resources.GetAllAvailableResources, gcs.GetAllAvailableResourcesRequest())
        return {node.node_id.hex(): dict(node.resources_available) for node in reply.resources_list}

    async def resize(self, node: RayNode, resources: Resources) -> Resources:
        """Set totals on a raylet and return all its totals. It shrinks none below the amount in use."""
        raylet = NodeManagerServiceStub(self._channel(node.raylet_address))
        request = node_manager_pb2.ResizeLocalResourceInstancesRequest(resources=resources)
        return dict((await self._call(raylet.ResizeLocalResourceInstances, request, _RAYLET_TIMEOUT_S)).total_resources)

    async def load_on(self, node: RayNode) -> Load:
        """As it is now. The GCS learns of queued work a second or two later."""
        raylet = NodeManagerServiceStub(self._channel(node.raylet_address))
        reply = await self._call(raylet.GetResourceLoad, node_manager_pb2.GetResourceLoadRequest(), _RAYLET_TIMEOUT_S)
        demands = reply.resources.resource_load_by_shape.resource_demands
        queued: list[Resources] = [dict(demand.shape) for demand in demands if demand.num_ready_requests_queued]
        return Load(queued, active=reply.resources.idle_duration_ms == 0)

    async def is_pulling_arguments(self, node: RayNode) -> bool:
        """Whether a task waits on this raylet for its arguments, as of up to `SYNC_DELAY_S` ago."""
        request = gcs.GetAllNodeInfoRequest(node_selectors=[{"node_id": bytes.fromhex(node.id)}])
        (found,) = (await self._call(self._nodes.GetAllNodeInfo, request)).node_info_list
        return any("pulling" in activity.lower() for activity in found.state_snapshot.node_activity)

    async def waiting_groups(self) -> list[WaitingGroup]:
        request = autoscaler_pb2.GetClusterResourceStateRequest()
        state = (await self._call(self._autoscaler.GetClusterResourceState, request)).cluster_resource_state
        return [
            WaitingGroup(gang.details.partition(":")[0], list(map(_shape, gang.bundle_selectors[0].resource_requests)))
            for gang in state.pending_gang_resource_requests
        ]

    async def is_parked(self, group_id: str) -> bool:
        request = gcs.GetPlacementGroupRequest(placement_group_id=bytes.fromhex(group_id))
        group = (await self._call(self._groups.GetPlacementGroup, request)).placement_group_table_data
        return bool(group.stats.scheduling_state == gcs_pb2.PlacementGroupStats.INFEASIBLE)

    async def wake_parked_groups(self) -> None:
        """Ray looks at a parked group again only when a node joins, so an empty node joins, on paper, and leaves."""
        node_id = ray.NodeID.from_random().binary()
        node = gcs_pb2.GcsNodeInfo(node_id=node_id, node_manager_address="127.0.0.1", node_name="rayplex-wake-up")
        await self._call(self._nodes.RegisterNode, gcs.RegisterNodeRequest(node_info=node))
        leave = gcs.UnregisterNodeRequest(node_id=node_id)
        leave.node_death_info.reason = leave.node_death_info.EXPECTED_TERMINATION
        leave.node_death_info.reason_message = "Rayplex asked Ray to look at waiting placement groups again."
        await self._call(self._nodes.UnregisterNode, leave)

    async def unplaced_actors(self) -> list[Resources]:
        async def in_state(state: str) -> list[Resources]:
            request = gcs.GetAllActorInfoRequest(filters=gcs.GetAllActorInfoRequest.Filters(state=state))
            reply = await self._call(self._actors.GetAllActorInfo, request)
            return [dict(actor.required_resources) for actor in reply.actor_table_data]

        return [shape for shapes in await asyncio.gather(*map(in_state, _UNPLACED_ACTOR_STATES)) for shape in shapes]

    async def job(self, submission_id: str) -> dict[str, Any] | None:
        stored = await self._kv_get("job", f"_ray_internal_job_info_{submission_id}")
        return json.loads(stored) if stored else None

    async def driver(self, submission_id: str) -> dict[str, str] | None:
        request = gcs.GetAllJobInfoRequest(
            job_or_submission_id=submission_id, skip_submission_job_info_field=True, skip_is_running_tasks_field=True
        )
        drivers = (await self._call(self._jobs.GetAllJobInfo, request)).job_info_list
        if not drivers:
            return None
        first = min(drivers, key=lambda driver: driver.start_time)
        return {
            "id": first.job_id.hex(),
            "node_ip_address": first.driver_address.ip_address,
            "pid": str(first.driver_pid),
        }

    async def kill_supervisor(self, submission_id: str) -> None:
        request = gcs.GetNamedActorInfoRequest(
            name=f"_ray_internal_job_actor_{submission_id}", ray_namespace="SUPERVISOR_ACTOR_RAY_NAMESPACE"
        )
        if actor_id := (await self._call(self._actors.GetNamedActorInfo, request)).actor_table_data.actor_id:
            kill = gcs.KillActorViaGcsRequest(actor_id=actor_id, force_kill=True, no_restart=True)
            await self._call(self._actors.KillActorViaGcs, kill)

    async def job_log(self, node: RayNode, submission_id: str, offset: int, follow: bool) -> AsyncIterator[bytes]:
        """A job's log from `offset` on. It is empty, and ends at once, while the file does not exist."""
        request = reporter_pb2.StreamLogRequest(
            log_file_name=f"job-driver-{submission_id}.log",
            lines=-1,
            start_offset=offset,
            keep_alive=follow,
            interval=_LOG_POLL_S,
        )
        call = LogServiceStub(self._channel(node.log_address)).StreamLog(request)
        try:
            async for reply in call:
                yield reply.data
        except grpc.RpcError as error:
            raise UnavailableError(f"Node {node.id} did not give its log: {error.details()}") from error
        finally:
            call.cancel()
