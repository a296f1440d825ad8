"""Whether a job is accepted, and where it runs."""

import json
from collections.abc import Mapping
from dataclasses import replace

from rayplex.core.demand import Request, parse_selector, why_never
from rayplex.core.errors import BusyError, ConflictError
from rayplex.core.jobs import JobRequest
from rayplex.core.names import PRIMARY, check_name, invalid
from rayplex.core.plans import Activity, Plan, plan_job_cluster
from rayplex.core.resources import NodeReport, Shape
from rayplex.core.runtime_envs import check_runtime_env
from rayplex.core.tree import Kind, Tree, VirtualCluster

RESERVED_METADATA_PREFIX = "rayplex."
_RAY_METADATA = ("job_submission_id",)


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
    for name, amount in request.driver_resources.items():
        if amount < 0:
            raise invalid(f"the entrypoint asks for {amount} {name}, which cannot be negative.")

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
    return replace(request, virtual_cluster_id=next(iter(named), None), replica_sets=replica_sets)


def place(
    tree: Tree,
    activity: Activity,
    reports: Mapping[str, NodeReport],
    request: JobRequest,
    submission_id: str,
    now_ns: int,
) -> VirtualCluster | Plan:
    """The virtual cluster that the job runs in, or the plan that makes its job cluster."""
    cluster = tree.get(request.virtual_cluster_id or PRIMARY)
    if cluster.kind is Kind.JOB:
        raise invalid(f"{cluster.id} is another job's cluster.")
    if request.replica_sets is not None:
        if not cluster.divisible:
            raise invalid(f"{cluster.id} is indivisible, so a job in it takes no replica sets.")
        plan = plan_job_cluster(tree, activity, cluster, submission_id, request.replica_sets, now_ns)
        _check_driver_fits(request, cluster, [reports.get(each) for take in plan.takes for each in take.candidates])
        return plan
    if request.virtual_cluster_id and cluster.divisible:
        raise invalid(f"{cluster.id} is divisible, so a job in it needs replica sets.")
    nodes = [node for node in tree.undivided(cluster.id) if node.alive]
    if not nodes:
        hint = "" if request.virtual_cluster_id else " Name a virtual cluster, or give nodes back to the primary."
        raise BusyError(f"The virtual cluster {cluster.id} has no undivided node to run the job on.{hint}")
    _check_driver_fits(request, cluster, [reports.get(node.id) for node in nodes])
    return cluster


def _check_driver_fits(request: JobRequest, cluster: VirtualCluster, nodes: list[NodeReport | None]) -> None:
    driver = Shape(request.driver_resources, parse_selector(request.entrypoint_label_selector or {}))
    if reason := why_never(Request((driver,)), [(node.total, node.labels) if node else ({}, {}) for node in nodes]):
        raise ConflictError(f"The entrypoint can never run in {cluster.id}: {reason}.")


def _parse_replica_sets(text: str) -> dict[str, int]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict) or any(type(count) is not int for count in parsed.values()):
        raise invalid(f"the replica_sets in the metadata must be a JSON object of whole numbers, not {text[:100]!r}.")
    return parsed
