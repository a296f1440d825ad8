"""A Ray cluster's nodes, and the work that waits for them."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Collection, Container
from dataclasses import dataclass
from typing import Any

import ray
from ray.core.generated import autoscaler_pb2, common_pb2, gcs_pb2, node_manager_pb2
from ray.core.generated import gcs_service_pb2 as gcs
from ray.core.generated.node_manager_pb2_grpc import NodeManagerServiceStub

from rayplex.agent.private.rpc import Rpc
from rayplex.core.demand import Request
from rayplex.core.nodes import type_from_hardware
from rayplex.core.resources import LabelRule, Resources, Shape, parse_selector
from rayplex.runtime.membership import KV_NAMESPACE, REQUESTS

VERSION: str = ray.__version__
COMMIT: str = ray.__commit__
SYNC_DELAY_S = 0.15
"""How long a raylet may take to tell the GCS of a change."""
UNPLACED_ACTOR_STATES = ("DEPENDENCIES_UNREADY", "PENDING_CREATION", "RESTARTING")
MOST_REPORTED_GROUPS = 1000
"""Ray's demand leaves out the waiting groups beyond these, and parked ones first."""

_RAYLET_TIMEOUT_S = 3
_BUNDLE = re.compile(r"bundle_group_\d+_([0-9a-f]+)")


@dataclass(frozen=True)
class RayNode:
    id: str
    type: str
    hostname: str
    ip_address: str
    alive: bool
    is_head: bool
    labels: dict[str, str]
    working: bool
    """Whether it runs or reserves anything, for anyone, or fetches a task's arguments, as of `SYNC_DELAY_S` ago."""
    has_objects: bool
    raylet_address: str
    log_address: str
    retired: bool


@dataclass(frozen=True)
class Load:
    queued: list[Shape]
    active: bool
    """Whether the node is working, or only stores objects."""


@dataclass(frozen=True)
class Waiting:
    groups: dict[str, Request]
    """Waiting placement groups by id, as they are now."""
    singles: list[tuple[Request, int]]
    """The shapes of waiting tasks and actors, and how many have each, a second or two ago."""


def _node(node: Any) -> RayNode:
    # An idle node keeps the list of what it did last.
    activities = node.state_snapshot.node_activity if node.state_snapshot.state != gcs_pb2.NodeSnapshot.IDLE else ()
    return RayNode(
        node.node_id.hex(),
        node.node_type_name or type_from_hardware(dict(node.resources_total), dict(node.labels)),
        node.node_manager_hostname,
        node.node_manager_address,
        node.state == gcs_pb2.GcsNodeInfo.ALIVE,
        node.is_head_node,
        dict(node.labels),
        any("object_store_memory" not in activity for activity in activities),
        any("object_store_memory" in activity for activity in activities),
        f"{node.node_manager_address}:{node.node_manager_port}",
        f"{node.node_manager_address}:{node.metrics_agent_port}",
        node.death_info.reason == node.death_info.AUTOSCALER_DRAIN_IDLE,
    )


def _shape(request: Any, amounts: str = "resources_bundle") -> Shape:
    # More than one selector means fallbacks, of which any will do.
    (selector,) = request.label_selectors if len(request.label_selectors) == 1 else [common_pb2.LabelSelector()]
    rules = (
        LabelRule(rule.label_key, tuple(rule.label_values), rule.operator == common_pb2.LABEL_OPERATOR_NOT_IN)
        for rule in selector.label_constraints
    )
    return Shape(dict(getattr(request, amounts)), tuple(rules))


def bundles_on(totals: Resources) -> Counter[str]:
    """How many bundles each placement group has on the node with these resources."""
    return Counter(found[1] for name in totals if (found := _BUNDLE.fullmatch(name)))


def raylet(rpc: Rpc, node: RayNode) -> Any:
    return NodeManagerServiceStub(rpc.channel(node.id, node.raylet_address))


def _unplaced(group: Any) -> Request:
    bundles = (each for each in group.bundles if not each.node_id.strip(b"\xff"))
    shapes = (Shape(dict(each.unit_resources), parse_selector(each.label_selector)) for each in bundles)
    return Request(tuple(shapes), common_pb2.PlacementStrategy.Name(group.strategy))


class RayCluster:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc
        self.id = rpc.cluster_id

    def keep_channels(self, node_ids: Container[str]) -> None:
        self._rpc.keep_channels(node_ids)

    async def require_same_cluster(self) -> None:
        await self._rpc.require_same_cluster()

    async def dashboard_address(self) -> str:
        return (await self._rpc.kv_get("dashboard", "dashboard")).decode()

    async def version(self) -> str:
        """Of the Ray that the head runs."""
        return str(json.loads(await self._rpc.kv_get("cluster", "CLUSTER_METADATA"))["ray_version"])

    async def nodes(self, only: Collection[str] = (), alive: bool = True) -> list[RayNode]:
        request = gcs.GetAllNodeInfoRequest(
            node_selectors=[{"node_id": bytes.fromhex(each)} for each in only],
            state_filter=gcs_pb2.GcsNodeInfo.ALIVE if alive else gcs_pb2.GcsNodeInfo.DEAD,
        )
        reply = await self._rpc.call(self._rpc.nodes.GetAllNodeInfo, request)
        return [_node(node) for node in reply.node_info_list if node.node_manager_port]

    async def totals(self) -> dict[str, Resources]:
        """Each live node's resources in the view that the GCS schedules by, which is up to `SYNC_DELAY_S` behind."""
        reply = await self._rpc.call(self._rpc.resources.GetAllTotalResources, gcs.GetAllTotalResourcesRequest())
        return {node.node_id.hex(): dict(node.resources_total) for node in reply.resources_list}

    async def available(self) -> dict[str, Resources]:
        reply = await self._rpc.call(
            self._rpc.resources.GetAllAvailableResources, gcs.GetAllAvailableResourcesRequest()
        )
        return {node.node_id.hex(): dict(node.resources_available) for node in reply.resources_list}

    async def resize(self, node: RayNode, resources: Resources) -> Resources:
        """Set totals on a raylet and return all its totals. It shrinks none below the amount in use."""
        request = node_manager_pb2.ResizeLocalResourceInstancesRequest(resources=resources)
        reply = await self._rpc.call(raylet(self._rpc, node).ResizeLocalResourceInstances, request, _RAYLET_TIMEOUT_S)
        return dict(reply.total_resources)

    async def load_on(self, node: RayNode) -> Load:
        """As it is now. The GCS learns of queued work a second or two later."""
        reply = await self._rpc.call(
            raylet(self._rpc, node).GetResourceLoad, node_manager_pb2.GetResourceLoadRequest(), _RAYLET_TIMEOUT_S
        )
        demands = reply.resources.resource_load_by_shape.resource_demands
        queued = [_shape(demand, "shape") for demand in demands if demand.num_ready_requests_queued]
        return Load(queued, active=reply.resources.idle_duration_ms == 0)

    async def demand(self) -> Waiting:
        request = autoscaler_pb2.GetClusterResourceStateRequest()
        state = (await self._rpc.call(self._rpc.autoscaler.GetClusterResourceState, request)).cluster_resource_state
        groups = {}
        for gang in state.pending_gang_resource_requests:
            group_id, _, strategy = gang.details.partition("|")[0].partition(":")
            groups[group_id] = Request(tuple(map(_shape, gang.bundle_selectors[0].resource_requests)), strategy)
        if len(groups) >= MOST_REPORTED_GROUPS:
            waiting = (
                each for each in await self._rpc.group_table() if each.state in (each.PENDING, each.RESCHEDULING)
            )
            groups = {each.placement_group_id.hex(): _unplaced(each) for each in waiting}
        return Waiting(
            {group_id: group for group_id, group in groups.items() if group.shapes},
            [(Request((_shape(each.request),)), each.count) for each in state.pending_resource_requests],
        )

    async def requested(self) -> list[tuple[str, Shape, int]]:
        """What jobs have asked for through `request_resources`: a tag's name, a shape and a count."""
        return [
            (key.split("/")[1], Shape(resources, parse_selector(selector)), count)
            for key, value in (await self._rpc.kv_under(KV_NAMESPACE, REQUESTS)).items()
            for resources, selector, count in json.loads(value)
        ]

    async def terminate_if_idle(self, node_id: str) -> bool:
        """The raylet agrees only if it runs nothing and stores no object that is in use."""
        request = autoscaler_pb2.DrainNodeRequest(
            node_id=bytes.fromhex(node_id),
            reason=autoscaler_pb2.DRAIN_NODE_REASON_IDLE_TERMINATION,
            reason_message="Rayplex stopped this node because it was idle.",
        )
        return bool((await self._rpc.call(self._rpc.autoscaler.DrainNode, request)).is_accepted)

    async def group(self, group_id: str) -> tuple[str, bool]:
        """The id of the Ray job that made a placement group, and whether Ray has parked it."""
        group = await self._rpc.group(group_id)
        return group.creator_job_id.hex(), group.stats.scheduling_state == gcs_pb2.PlacementGroupStats.INFEASIBLE

    async def wake_parked_groups(self) -> None:
        """Ray looks at a parked group again only when a node joins, so an empty node joins, on paper, and leaves."""
        node_id = ray.NodeID.from_random().binary()
        node = gcs_pb2.GcsNodeInfo(node_id=node_id, node_manager_address="127.0.0.1", node_name="rayplex-wake-up")
        await self._rpc.call(self._rpc.nodes.RegisterNode, gcs.RegisterNodeRequest(node_info=node))
        leave = gcs.UnregisterNodeRequest(node_id=node_id)
        leave.node_death_info.reason = leave.node_death_info.EXPECTED_TERMINATION
        leave.node_death_info.reason_message = "Rayplex asked Ray to look at waiting placement groups again."
        await self._rpc.call(self._rpc.nodes.UnregisterNode, leave)

    async def unplaced_actors(self) -> list[Resources]:
        tables = await asyncio.gather(*(self._rpc.actor_table(state=state) for state in UNPLACED_ACTOR_STATES))
        return [dict(actor.required_resources) for table in tables for actor in table]
