"""Gives each virtual cluster a Serve instance of its own. Its actors' names are already apart; this does the rest."""

import socket
import sys
from collections.abc import Callable
from typing import Any

import ray

from ..imports import after_import
from . import identity
from .patching import around

_DEFAULT_HTTP_PORT, _DEFAULT_GRPC_PORT = 8000, 9000


def install() -> None:
    for module, patch in (
        ("storage.kv_store", _separate_checkpoints),
        ("cluster_node_info_cache", _narrow_nodes),
        ("proxy_state", _place_ingress),
        ("http_util", _refuse_to_share_ports),
    ):
        _after_import_of(f"ray.serve._private.{module}", patch)


def _after_import_of(name: str, patch: Callable[[Any], None]) -> None:
    after_import(name, lambda: patch(sys.modules[name]))


def _separate_checkpoints(kv_store: Any) -> None:
    @around(kv_store.RayInternalKVStore, "get_storage_key")
    def storage_key(original: Callable[..., str], store: Any, key: str) -> str:
        member = identity.current()
        return (member.prefix if member else "") + original(store, key)


class _OwnNodesOnly:
    """A GCS client, for the controller, which reads the node table past `ray.nodes()`."""

    def __init__(self, gcs_client: Any) -> None:
        self._gcs_client = gcs_client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._gcs_client, name)

    def get_all_node_info(self, **options: Any) -> dict[Any, Any]:
        visible = ray._private.state.total_resources_per_node()
        nodes = self._gcs_client.get_all_node_info(**options)
        return {node_id: node for node_id, node in nodes.items() if node_id.hex() in visible}


def _narrow_nodes(node_cache: Any) -> None:
    @around(node_cache.ClusterNodeInfoCache, "__init__")
    def init(original: Callable[..., None], cache: Any, gcs_client: Any) -> None:
        original(cache, _OwnNodesOnly(gcs_client))


def _place_ingress(proxy_state: Any) -> None:
    @around(proxy_state.ProxyStateManager, "__init__")
    def init(original: Callable[..., None], manager: Any, **options: Any) -> None:
        if member := identity.current():
            # Every tenant's proxy is on the head, so they cannot all have Serve's default ports.
            http, grpc = options["http_options"], options["grpc_options"]
            if http.port == _DEFAULT_HTTP_PORT:
                chosen = "host" in http.model_fields_set and http.host != "0.0.0.0"
                address = {"host": http.host if chosen else ray.util.get_node_ip_address(), "port": member.serve_port}
                options["http_options"] = http.model_copy(update=address)
            if grpc is not None and grpc.port == _DEFAULT_GRPC_PORT:
                options["grpc_options"] = grpc.model_copy(update={"port": member.serve_port + 1})
        original(manager, **options)

    @around(proxy_state.ProxyStateManager, "_get_target_nodes")
    def head_only(original: Callable[..., Any], manager: Any, proxy_nodes: set[str]) -> Any:
        return original(manager, {manager._head_node_id} if identity.current() else proxy_nodes)


def _refuse_to_share_ports(http_util: Any) -> None:
    """With SO_REUSEPORT, two tenants that chose the same port would silently get each other's requests."""

    @around(http_util, "set_socket_reuse_port")
    def reuse_port(original: Callable[..., bool], listener: socket.socket) -> bool:
        if identity.current() is None:
            return original(listener)
        # Still, a new proxy must not have to wait a minute for its predecessor's connections to time out.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return False
