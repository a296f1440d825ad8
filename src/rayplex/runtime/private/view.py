"""Narrows what a job reads back from Ray to its own virtual cluster and the head, with no trace of our tags."""

from collections.abc import Callable
from typing import Any

from ray._private.state import GlobalState
from ray.runtime_context import RuntimeContext
from ray.runtime_env import RuntimeEnv

from ..environment import remove_fence
from ..membership import without_tags
from . import identity
from .patching import around

HEAD_RESOURCE = "node:__internal_head__"

PerNode = dict[str, dict[str, float]]


def install() -> None:
    _narrow_nodes()
    _narrow_placement_groups()
    _extend_runtime_context()


def _narrow_nodes() -> None:
    @around(GlobalState, "total_resources_per_node")
    def totals(original: Callable[..., PerNode], state: Any) -> PerNode:
        member = identity.current()
        return {
            node_id: without_tags(resources)
            for node_id, resources in original(state).items()
            if member is None or member.tag in resources or HEAD_RESOURCE in resources
        }

    @around(GlobalState, "available_resources_per_node")
    def available(original: Callable[..., PerNode], state: Any) -> PerNode:
        visible = state.total_resources_per_node()
        return {node_id: without_tags(free) for node_id, free in original(state).items() if node_id in visible}

    @around(GlobalState, "node_table")
    def nodes(original: Callable[..., list[dict[str, Any]]], state: Any) -> list[dict[str, Any]]:
        if identity.current() is None:
            return original(state)
        visible = state.total_resources_per_node()
        return [
            {**node, "Resources": without_tags(node["Resources"])}
            for node in original(state)
            if node["NodeID"] in visible
        ]


def _narrow_placement_groups() -> None:
    def plain(group: dict[str, Any]) -> dict[str, Any]:
        return {**group, "bundles": {index: without_tags(bundle) for index, bundle in group["bundles"].items()}}

    @around(GlobalState, "placement_group_table")
    def groups(original: Callable[..., Any], state: Any, placement_group_id: Any = None) -> Any:
        found = original(state, placement_group_id)
        member = identity.current()
        if member is None or not found:
            return found
        if placement_group_id is not None:
            return plain(found)
        return {
            group_id: plain(group)
            for group_id, group in found.items()
            if any(member.tag in bundle for bundle in group["bundles"].values())
        }


def _extend_runtime_context() -> None:
    fenced_runtime_env = RuntimeContext.runtime_env.fget

    def runtime_env(context: Any) -> Any:
        found = fenced_runtime_env(context)
        member = identity.current()
        return RuntimeEnv(_validate=False, **remove_fence(found, member)) if member else found

    def virtual_cluster_id(context: Any) -> str | None:
        member = identity.current()
        return member.virtual_cluster_id if member else None

    RuntimeContext.runtime_env = property(runtime_env)
    RuntimeContext.virtual_cluster_id = property(virtual_cluster_id)
