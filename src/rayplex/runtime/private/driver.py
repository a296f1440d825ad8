"""Makes every `ray.init()` in a job join that job's virtual cluster, and hand the fence on to its workers."""

import os
from collections.abc import Callable
from typing import Any

import ray
from ray._private import services
from ray._private.worker import SCRIPT_MODE, global_worker
from ray.core.generated.gcs_service_pb2 import GetAllNodeInfoRequest
from ray.job_config import JobConfig

from .. import environment
from ..membership import METADATA_KEY
from . import identity
from .patching import around


def install() -> None:
    @around(JobConfig, "from_json")
    def read_submitted_config(from_json: Callable[..., Any], config: dict[str, Any]) -> Any:
        # Ray refuses to merge a field that both the job and `ray.init()` set, so ours stay out until it has merged.
        if member := identity.inherited():
            config = {
                **config,
                "runtime_env": environment.remove_fence(config.get("runtime_env") or {}, member),
                "metadata": {key: text for key, text in (config.get("metadata") or {}).items() if key != METADATA_KEY},
            }
        return from_json(config)

    @around(JobConfig, "_serialize")
    def seal_config(serialize: Callable[..., Any], config: Any) -> Any:
        if global_worker.mode == SCRIPT_MODE and (member := identity.inherited_on(global_worker.node.cluster_id.hex())):
            config.set_metadata(METADATA_KEY, member.encode())
            plain = environment.remove_fence(config.runtime_env, member)
            environment.warn_if_isolated(plain)
            config.set_runtime_env(environment.add_fence(plain, member, environment.MEMBERSHIP))
            # By default every node installs a new job's environment at once, other tenants' nodes too.
            config._get_proto_job_config().runtime_env_info.runtime_env_config.eager_install = False
        return serialize(config)

    @around(services, "get_node_to_connect_for_driver")
    def connect_to_own_node(choose: Callable[..., Any], gcs_client: Any, *args: Any, **options: Any) -> Any:
        # Where several raylets share a host Ray would pick the head's, and the driver would count as running there.
        node_id = os.environ.get(environment.NODE_ID)
        if node_id is None or identity.inherited_on(gcs_client.cluster_id.hex()) is None:
            return choose(gcs_client, *args, **options)
        selector = GetAllNodeInfoRequest.NodeSelector(node_id=ray.NodeID.from_hex(node_id).binary())
        (node,) = gcs_client.get_all_node_info(node_selectors=[selector]).values()
        return node
