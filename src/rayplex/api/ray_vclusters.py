"""ant-ray's HTTP API for virtual clusters."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, StrictInt
from pydantic.alias_generators import to_camel

from rayplex.api.errors import envelope
from rayplex.api.requests import Body, Limit, MyRights, ReplicaSets, TheCluster, read_body
from rayplex.control.partition import Partition
from rayplex.core.errors import RayplexError
from rayplex.core.inventory import Filter
from rayplex.core.names import invalid
from rayplex.core.plans import logical, logical_id
from rayplex.core.tree import Kind, VirtualCluster

router = APIRouter()

Repeated = Annotated[list[str], Query(default_factory=list)]


class AboutOne(Body):
    model_config = ConfigDict(alias_generator=to_camel)

    virtual_cluster_id: str


class NodesToRemove(AboutOne):
    nodes_to_remove: list[str]


class Limits(AboutOne):
    min_replica_sets: ReplicaSets | None = None
    max_replica_sets: ReplicaSets | None = None
    max_nodes: StrictInt | None = None


class CreateOrUpdate(AboutOne):
    replica_sets: ReplicaSets
    parent_id: str | None = None
    divisible: bool | None = None
    revision: int = 0


@router.post("/virtual_clusters")
async def create_or_update(the: TheCluster, rights: MyRights, request: Request) -> Response:
    partition, cluster_id = the.partition, ""
    try:
        body = await read_body(request, CreateOrUpdate)
        cluster_id = logical_id(body.virtual_cluster_id, body.parent_id)
        if cluster_id in partition.tree.clusters:
            cluster = await partition.update(rights, cluster_id, body.divisible, body.replica_sets, body.revision)
        else:
            cluster = await partition.create(
                rights, body.virtual_cluster_id, body.parent_id, bool(body.divisible), body.replica_sets, {}
            )
    except RayplexError as error:
        recommended = error.details.get("replica_sets_to_recommend", {})
        return envelope(
            f"Failed to create or update virtual cluster {cluster_id}: {error}",
            {"virtualClusterId": cluster_id, "replicaSetsToRecommend": recommended},
            error.status,
        )
    return envelope("Virtual cluster created or updated.", _data(partition, cluster))


@router.post("/virtual_clusters/remove_nodes")
async def remove_nodes(the: TheCluster, rights: MyRights, request: Request) -> Response:
    """All of them, if they are idle, or none."""
    body = await read_body(request, NodesToRemove)
    try:
        cluster = await the.partition.remove_nodes(rights, body.virtual_cluster_id, body.nodes_to_remove, drain=None)
    except RayplexError as error:
        failed = error.details.get("nodes_with_failure", body.nodes_to_remove)
        return envelope(
            f"Failed to remove nodes from virtual cluster {body.virtual_cluster_id}: {error}",
            {"virtualClusterId": body.virtual_cluster_id, "nodesWithFailure": failed},
            error.status,
        )
    return envelope("Virtual cluster successfully updated.", _data(the.partition, cluster))


@router.post("/virtual_clusters/update_autoscaling_config")
async def update_limits(the: TheCluster, rights: MyRights, request: Request) -> Response:
    limits = (await read_body(request, Limits)).model_dump(exclude_unset=True)
    cluster_id = limits.pop("virtual_cluster_id")
    await the.partition.configure(rights, logical(the.partition.tree, cluster_id).id, limits, None)
    return envelope(f"Virtual cluster {cluster_id}'s autoscaling config updated.", {"virtualClusterId": cluster_id})


@router.get("/virtual_clusters/autoscaling_config/{cluster_id:path}")
async def get_limits(the: TheCluster, cluster_id: str) -> Response:
    policy = logical(the.partition.tree, cluster_id).policy
    limits = {to_camel(name): getattr(policy, name) for name in ("min_replica_sets", "max_replica_sets", "max_nodes")}
    return envelope("Autoscaling config fetched.", {"virtualClusterId": cluster_id, **limits})


@router.delete("/virtual_clusters/{cluster_id:path}")
async def remove(the: TheCluster, rights: MyRights, cluster_id: str) -> Response:
    data = {"virtualClusterId": cluster_id}
    try:
        await the.partition.remove(rights, cluster_id)
    except RayplexError as error:
        return envelope(f"Failed to remove virtual cluster {cluster_id}: {error}", data, error.status)
    return envelope(f"Virtual cluster {cluster_id} removed.", data)


@router.get("/virtual_clusters")
async def list_logical(the: TheCluster) -> Response:
    clusters = [
        {**_data(the.partition, cluster), "divisible": cluster.divisible, "isRemoved": False}
        for cluster in the.partition.tree.walk()
        if cluster.kind is Kind.LOGICAL
    ]
    return envelope("All virtual clusters fetched.", {"virtualClusters": clusters})


@router.get("/api/v0/vclusters")
async def list_states(
    the: TheCluster,
    rights: MyRights,
    filter_keys: Repeated,
    filter_predicates: Repeated,
    filter_values: Repeated,
    limit: Limit = 100,
    detail: bool = False,
) -> Response:
    """In the form of Ray's State API. Its `timeout` needs no handling: the answer comes from memory."""
    if not len(filter_keys) == len(filter_predicates) == len(filter_values):
        raise invalid("filter_keys, filter_predicates and filter_values differ in number.")
    listing = the.partition.listing(
        rights, list(map(Filter, filter_keys, filter_predicates, filter_values)), limit, detail
    )
    result = {
        "total": listing.total,
        "num_after_truncation": listing.total,
        "num_filtered": listing.matched,
        "result": listing.rows,
        "partial_failure_warning": "",
        "warnings": None,
    }
    return envelope("", {"result": result})


def _data(partition: Partition, cluster: VirtualCluster) -> dict[str, Any]:
    nodes = (node for node in partition.tree.members(cluster.id) if node.alive)
    return {
        "virtualClusterId": cluster.id,
        "revision": cluster.revision,
        "nodeInstances": {node.id: {"hostname": node.hostname, "templateId": node.type} for node in nodes},
    }
