"""Keeps other tenants out of worker logs, the State API and collective groups, which Ray shares among all."""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any

from ray._private.ray_logging import global_worker_stdstream_dispatcher
from ray._private.state import total_resources_per_node
from ray._private.worker import global_worker

from ..environment import membership_in, remove_fence
from ..imports import after_import
from ..membership import METADATA_KEY, Membership, without_tags
from . import identity, last_words
from .patching import around

_MOST_ROWS = 10_000
_FEW_JOBS = 3
_GLOO = "ray.util.collective.collective_group.torch_gloo_collective_group"


def install() -> None:
    @around(global_worker_stdstream_dispatcher, "emit")
    def emit(original: Callable[..., None], lines: dict[str, Any]) -> None:
        # Once a driver uses Serve, Ray sends it the logs of every job.
        member = identity.current()
        if lines["pid"] == last_words.ANSWER:
            last_words.note_answer(lines)
        elif member is None or not lines["job"] or _is_own(lines["job"], member):
            original(lines)

    after_import("ray.util.state.api", _narrow_state_api)
    after_import(_GLOO, _separate_collective_groups)


def _separate_collective_groups() -> None:
    """The members of a Gloo group meet through a key in the GCS, which is made from the group's name alone."""

    @around(sys.modules[_GLOO], "get_master_address_metadata_key")
    def key(original: Callable[..., str], group_name: str) -> str:
        member = identity.current()
        return (member.prefix if member else "") + original(group_name)


@functools.lru_cache(maxsize=4096)
def _is_own(job_id: str, member: Membership) -> bool:
    return job_id == global_worker.current_job_id.hex() or job_id in _own_jobs(member, only=job_id)


def _own_jobs(member: Membership, only: str | None = None) -> set[str]:
    """The GCS reads its whole job table for this, however little is asked for."""
    jobs = global_worker.gcs_client.get_all_job_info(
        job_or_submission_id=only, skip_submission_job_info_field=True, skip_is_running_tasks_field=True
    )
    owners = ((job.job_id.hex(), job.config.metadata.get(METADATA_KEY)) for job in jobs.values())
    return {job_id for job_id, encoded in owners if encoded and Membership.decode(encoded).prefix == member.prefix}


def _narrow_state_api() -> None:
    @around(sys.modules["ray.util.state.api"].StateApiClient, "_make_http_get_request")
    def request(
        original: Callable[..., Any], client: Any, endpoint: str, params: Any, *args: Any, **options: Any
    ) -> Any:
        member = identity.current()
        if member is None:
            return original(client, endpoint, params, *args, **options)
        if params.get("filter_keys"):
            filters = zip(params["filter_keys"], params["filter_values"], strict=True)
            values = [member.prefix + value if key == "ray_namespace" else value for key, value in filters]
            params = {**params, "filter_values": values}
        # Ray would apply the limit before we have taken other tenants' rows out.
        limit = params.get("limit")
        reply = original(client, endpoint, {**params, "limit": _MOST_ROWS} if limit else params, *args, **options)
        if isinstance(rows := reply.get("result"), list):
            nodes = total_resources_per_node() if endpoint.endswith("/nodes") else None
            job_ids = set(filter(None, map(_job_of, rows)))
            own = _own_jobs(member) if len(job_ids) > _FEW_JOBS else {each for each in job_ids if _is_own(each, member)}
            visible = [row for row in rows if _is_visible(row, member, nodes, own)]
            reply["result"] = [_plain(row, member) for row in visible[:limit]]
            reply["num_filtered"] -= len(rows) - len(visible)
        return reply


def _job_of(row: dict[str, Any]) -> str | None:
    return row.get("job_id") or row.get("creator_job_id")


def _is_visible(row: dict[str, Any], member: Membership, nodes: Any, own_jobs: set[str]) -> bool:
    if nodes is not None:
        return row["node_id"] in nodes
    if isinstance(row.get("runtime_env"), dict):
        # A submitted job, or a runtime environment.
        owner = membership_in(row["runtime_env"])
        return owner is not None and owner.prefix == member.prefix
    job_id = _job_of(row)
    return job_id in own_jobs if job_id else "submission_id" not in row


def _plain(value: Any, member: Membership, key: str = "") -> Any:
    if isinstance(value, dict):
        value = remove_fence(value, member) if key == "runtime_env" else without_tags(value)
        return {name: _plain(item, member, name) for name, item in value.items() if name != METADATA_KEY}
    if isinstance(value, list):
        return [_plain(item, member) for item in value]
    if key == "serialized_runtime_env" and value:
        return json.dumps(remove_fence(json.loads(value), member))
    return value.removeprefix(member.prefix) if isinstance(value, str) else value
