"""Lets a job ask its own virtual cluster to grow, and tells it which of that cluster's nodes are about to leave."""

import json
import sys
from collections.abc import Callable
from typing import Any

from ray._private.state import GlobalState, state
from ray._private.worker import global_worker

from ..imports import after_import
from ..membership import DRAINING, KV_NAMESPACE, requests_key
from . import identity
from .patching import around

_COMMANDS, _SERVE_NODES = "ray.autoscaler._private.commands", "ray.serve._private.cluster_node_info_cache"


def install() -> None:
    after_import(_COMMANDS, _redirect_requests)
    after_import(_SERVE_NODES, _warn_serve)

    @around(GlobalState, "get_draining_nodes")
    def draining(original: Callable[..., dict[str, int]], global_state: Any) -> dict[str, int]:
        return {**original(global_state), **_leaving(no_deadline=0)}


def _leaving(no_deadline: int) -> dict[str, int]:
    """Each with its deadline, in milliseconds."""
    member = identity.current()
    if member is None:
        return {}
    return {
        node_id: 1000 * int(resources[DRAINING]) if resources[DRAINING] > 1 else no_deadline
        for node_id, resources in GlobalState.total_resources_per_node.__wrapped__(state).items()
        if DRAINING in resources and member.tag in resources
    }


def _warn_serve() -> None:
    """Serve then starts each replica's successor elsewhere before it stops the replica."""

    @around(sys.modules[_SERVE_NODES].DefaultClusterNodeInfoCache, "get_draining_nodes")
    def draining(original: Callable[..., dict[str, int]], cache: Any) -> dict[str, int]:
        return {**original(cache), **cache.__dict__.get("_rayplex_leaving", {})}

    @around(sys.modules[_SERVE_NODES].DefaultClusterNodeInfoCache, "update")
    def update(original: Callable[..., None], cache: Any) -> None:
        original(cache)
        cache._rayplex_leaving = _leaving(no_deadline=2**63 - 1)


def _redirect_requests() -> None:
    """Ray keeps one request for the whole cluster, which says nothing of whose it is."""

    @around(sys.modules[_COMMANDS], "request_resources")
    def request_resources(
        original: Callable[..., None],
        num_cpus: int | None = None,
        bundles: Any = None,
        bundle_label_selectors: Any = None,
    ) -> None:
        member = identity.current()
        if member is None:
            return original(num_cpus, bundles, bundle_label_selectors)
        counts = {json.dumps([{"CPU": 1}, {}]): num_cpus} if num_cpus else {}
        for index, bundle in enumerate(bundles or ()):
            shape = json.dumps(
                [bundle, bundle_label_selectors[index] if bundle_label_selectors else {}], sort_keys=True
            )
            counts[shape] = counts.get(shape, 0) + 1
        value = json.dumps([[*json.loads(shape), count] for shape, count in counts.items()])
        key = requests_key(member.tag, member.ray_submission_id or "")
        global_worker.gcs_client.internal_kv_put(key.encode(), value.encode(), True, KV_NAMESPACE.encode())
        return None
