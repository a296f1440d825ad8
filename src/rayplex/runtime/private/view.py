"""Narrows what a job reads back from Ray to its own virtual cluster and the head, with no trace of our tags."""

import json
from collections.abc import Callable
from typing import Any

from ray._private.state import GlobalState
from ray.runtime_context import RuntimeContext

from ..environment import remove_fence
from ..membership import HEAD_RESOURCE, without_tags
from . import identity
from .patching import around

PerNode = dict[str, dict[str, float]]


def install() -> None:
    _narrow_nodes()
    _narrow_placement_groups()
    _extend_runtime_context()


def _usable(resources: dict[str, float]) -> dict[str, float]:
    """An attached cluster's head may have CPUs and GPUs, but none that a job can get."""
    hidden = ("CPU", "GPU") if HEAD_RESOURCE in resources and identity.current() else ()
    return {name: amount for name, amount in without_tags(resources).items() if name not in hidden}


def _narrow_nodes() -> None:
    @around(GlobalState, "get_cluster_config")
    def autoscaler_limits(original: Callable[..., Any], state: Any) -> Any:
        # Data would size its work to how far the whole cluster can grow.
        return None if identity.current() else original(state)

    @around(GlobalState, "total_resources_per_node")
    def totals(original: Callable[..., PerNode], state: Any) -> PerNode:
        member = identity.current()
        return {
            node_id: _usable(resources)
            for node_id, resources in original(state).items()
            if member is None or member.tag in resources or HEAD_RESOURCE in resources
        }

    @around(GlobalState, "available_resources_per_node")
    def available(original: Callable[..., PerNode], state: Any) -> PerNode:
        visible = state.total_resources_per_node()
        return {node_id: _usable(free) for node_id, free in original(state).items() if node_id in visible}

    @around(GlobalState, "node_table")
    def nodes(original: Callable[..., list[dict[str, Any]]], state: Any) -> list[dict[str, Any]]:
        if identity.current() is None:
            return original(state)
        visible = state.total_resources_per_node()
        return [
            {**node, "Resources": _usable(node["Resources"])} for node in original(state) if node["NodeID"] in visible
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
    @around(RuntimeContext, "get_runtime_env_string")
    def runtime_env(original: Callable[..., str], context: Any) -> str:
        member = identity.current()
        return json.dumps(remove_fence(json.loads(original(context)), member)) if member else original(context)

    def namespace(context: Any) -> str:
        member = identity.current()
        return str(context.worker.namespace).removeprefix(member.prefix if member else "")

    def virtual_cluster_id(context: Any) -> str | None:
        member = identity.current()
        return member.virtual_cluster_id if member else None

    RuntimeContext.namespace = property(namespace)
    RuntimeContext.virtual_cluster_id = property(virtual_cluster_id)
