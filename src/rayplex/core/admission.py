"""Whether a job is accepted, and on what terms."""

import json
from dataclasses import replace
from typing import TypeVar

from rayplex.core.errors import ConflictError
from rayplex.core.jobs import JobRequest, Terms
from rayplex.core.names import PRIMARY, check_name, invalid
from rayplex.core.policy import MAX_COUNT, MAX_PRIORITY, MAX_SECONDS, check_range, check_replica_sets, without_zeros
from rayplex.core.runtime_envs import check_runtime_env
from rayplex.core.scheduling.board import Board
from rayplex.core.tree import Kind, VirtualCluster

MAX_UNFINISHED_JOBS = 200_000
MAX_RETRIES = 100
MAX_SECRETS = 100
RESERVED_METADATA_PREFIX = "rayplex."
_RAY_METADATA = ("job_submission_id",)
_RANGES = {
    "cpus": (0, MAX_COUNT),
    "gpus": (0, MAX_COUNT),
    "memory": (0, 2**60),
    "time_limit_s": (1, MAX_SECONDS),
    "grace_period_s": (0, 86400),
    "max_retries": (0, MAX_RETRIES),
}

_T = TypeVar("_T")


def normalise(request: JobRequest, bound_to: str | None) -> JobRequest:
    """Check a request, and gather its placement from the fields, the metadata and the endpoint it was sent to."""
    if not request.entrypoint.strip():
        raise invalid("the entrypoint is empty.")
    if "\0" in request.entrypoint:
        raise invalid("the entrypoint contains a NUL character.")
    if request.submission_id is not None:
        check_name("submission id", request.submission_id)
    for key in request.metadata:
        if key.lower().startswith(RESERVED_METADATA_PREFIX) or key in _RAY_METADATA:
            raise invalid(f"the metadata key {key!r} is reserved.")
    check_runtime_env(request.runtime_env)
    if len(request.secrets) > MAX_SECRETS:
        raise invalid(f"a job names at most {MAX_SECRETS} secrets.")
    if twice := sorted((request.runtime_env.get("env_vars") or {}).keys() & set(request.secrets)):
        raise invalid(f"{twice[0]} is both a secret and in runtime_env.env_vars.")
    for name, amount in request.driver.resources.items():
        if amount < 0:
            raise invalid(f"the entrypoint asks for {amount} {name}, which cannot be negative.")
    for name, bounds in _RANGES.items():
        if (value := getattr(request, name)) is not None:
            check_range(name, value, *bounds)

    named = {
        each for each in (request.virtual_cluster_id, request.metadata.get("virtual_cluster_id"), bound_to) if each
    }
    if len(named) > 1:
        raise invalid(f"the job and its address name different virtual clusters: {' and '.join(sorted(named))}.")
    replica_sets = request.replica_sets or None
    if "replica_sets" in request.metadata:
        in_metadata = _parse_replica_sets(request.metadata["replica_sets"])
        if replica_sets is not None and replica_sets != in_metadata:
            raise invalid("the job's replica_sets field and metadata differ.")
        replica_sets = in_metadata or None
    priority = request.priority
    if "priority" in request.metadata:
        stated = _parse_priority(request.metadata["priority"])
        if priority not in (None, stated):
            raise invalid("the job's priority field and metadata differ.")
        priority = stated
    return replace(request, virtual_cluster_id=next(iter(named), None), replica_sets=replica_sets, priority=priority)


def terms_for(board: Board, request: JobRequest) -> Terms:
    """Raises unless the job could run some day."""
    cluster = board.tree.get(request.virtual_cluster_id or PRIMARY)
    policy = cluster.policy
    if cluster.kind is Kind.JOB:
        raise invalid(f"{cluster.id} is another job's cluster.")
    if len(board.jobs) >= MAX_UNFINISHED_JOBS:
        raise ConflictError(f"The cluster has {MAX_UNFINISHED_JOBS} unfinished jobs, which is the limit.")
    declared = {"CPU": request.cpus, "GPU": request.gpus, "memory": request.memory}
    claims = any(amount is not None for amount in declared.values())
    nodes = request.replica_sets or (None if claims else policy.default_replica_sets)
    if nodes:
        check_replica_sets(nodes)
        if not cluster.divisible:
            raise invalid(f"{cluster.id} is indivisible, so a job in it takes no replica sets.")
        if claims:
            raise invalid("a job with replica sets has its nodes to itself, so it takes no cpus, gpus or memory.")
        if not any(nodes.values()):
            raise invalid("a job's replica sets must ask for at least one node.")
    elif request.virtual_cluster_id and cluster.divisible:
        raise invalid(f"{cluster.id} is divisible, so a job in it needs replica sets.")
    defaults = {"CPU": policy.default_cpus, "GPU": policy.default_gpus, "memory": policy.default_memory}
    claim = {} if nodes else {name: amount for name in declared if (amount := _or(declared[name], defaults[name]))}
    terms = Terms(
        without_zeros(nodes or {}),
        claim,
        checked_priority(cluster, request.priority),
        _or(request.time_limit_s, policy.default_time_limit_s),
        _or(request.grace_period_s, policy.grace_period_s),
    )
    if reason := board.capacity.why_unfit(cluster, terms, request.driver):
        raise ConflictError(reason)
    return terms


def checked_priority(cluster: VirtualCluster, priority: int | None) -> int:
    ceiling = _or(cluster.policy.max_priority, MAX_PRIORITY)
    if priority is None:
        return min(0, ceiling)
    check_range("the priority", priority, -MAX_PRIORITY, MAX_PRIORITY)
    if priority > ceiling:
        raise invalid(f"the priority is {priority}, and {cluster.id} allows at most {ceiling}.")
    return priority


def _or(given: _T | None, default: _T) -> _T:
    return default if given is None else given


def _parse_priority(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise invalid(f"the priority in the metadata must be a whole number, not {text[:100]!r}.") from None


def _parse_replica_sets(text: str) -> dict[str, int]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict) or any(type(count) is not int for count in parsed.values()):
        raise invalid(f"the replica_sets in the metadata must be a JSON object of whole numbers, not {text[:100]!r}.")
    return parsed
