"""Makes every `ray.init()` in a job join that job's virtual cluster, and hand the fence on to its workers."""

import copy
import json
import os
import sys
import uuid
from collections.abc import Callable
from typing import Any

import ray
from ray._private import services
from ray._private.worker import SCRIPT_MODE, _post_init_hooks, global_worker
from ray.core.generated.gcs_service_pb2 import GetAllNodeInfoRequest
from ray.job_config import JobConfig

from .. import environment
from ..imports import after_import
from ..membership import KV_NAMESPACE, METADATA_KEY, driver_key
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
            # A copy, so that the user's own object can serve for a second `ray.init()`.
            config = copy.copy(config)
            config.metadata = dict(config.metadata)
            config.set_metadata(METADATA_KEY, member.encode())
            config.set_ray_namespace(member.prefix + (config.ray_namespace or str(uuid.uuid4())))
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

    after_import("ray.dashboard.modules.dashboard_sdk", _fence_nested_jobs)
    _post_init_hooks.append(_note_driver)


def _note_driver() -> None:
    """Ray can find a submission's driver only by reading its record of every driver that ever ran."""
    member = identity.current()
    if member is None or global_worker.mode != SCRIPT_MODE or not member.ray_submission_id:
        return
    if global_worker.core_worker.get_job_config().metadata.get("job_submission_id") == member.ray_submission_id:
        job_id, address = global_worker.current_job_id.hex(), global_worker.node_ip_address
        note = json.dumps({"id": job_id, "node_ip_address": address, "pid": str(os.getpid())})
        key = driver_key(member.ray_submission_id)
        global_worker.gcs_client.internal_kv_put(key.encode(), note.encode(), False, KV_NAMESPACE.encode())


def _fence_nested_jobs() -> None:
    """Inside a job, Ray's client goes straight to the dashboard. What it submits there counts as part of that job."""

    @around(sys.modules["ray.dashboard.modules.dashboard_sdk"].SubmissionClient, "_do_request")
    def request(send: Callable[..., Any], client: Any, method: str, endpoint: str, **options: Any) -> Any:
        member = identity.inherited()
        if member and (method, endpoint) == ("POST", "/api/jobs/"):
            session = send(client, "GET", "/api/version").json().get("session_name")
            if f"/{session}/" in __file__:
                options["json_data"] = environment.fence_submission(options["json_data"], member)
        return send(client, method, endpoint, **options)
