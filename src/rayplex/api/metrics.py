"""The page that Prometheus scrapes."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from rayplex.api.requests import Caller, Plane
from rayplex.control.cluster import LiveCluster
from rayplex.core.access import Role
from rayplex.core.clusters import ClusterStatus
from rayplex.core.tree import Kind

router = APIRouter()

_GAUGES = {
    "cluster_ready": "1 while the cluster is READY.",
    "workers_ready": "Workers that can take work.",
    "workers_desired": "Workers that should run.",
    "nodes_held": "Live nodes of a virtual cluster and its job clusters, without those of its logical children.",
    "nodes_busy": "Those of the held nodes that run something.",
    "nodes_draining": "Those of the held nodes that are draining or cordoned.",
    "nodes_guaranteed": "A virtual cluster's minimum.",
    "nodes_short": "What a virtual cluster lacks of its minimum.",
    "jobs_queued": "Jobs that wait, or are held.",
    "jobs_running": "Jobs that have been admitted and have not ended.",
}


@router.get("/metrics", include_in_schema=False)
async def get_metrics(plane: Plane, caller: Caller) -> Response:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(
        _Snapshot(each for each in plane.clusters.all() if caller.has(Role.VIEWER, each.record.workspace))
    )
    # Writing the text takes most of the time, and other requests need not wait for that.
    return Response(await asyncio.to_thread(generate_latest, registry), media_type=CONTENT_TYPE_LATEST)


class _Snapshot(Collector):
    def __init__(self, clusters: Iterable[LiveCluster]) -> None:
        metrics = {name: Metric(f"rayplex_{name}", meaning, "gauge") for name, meaning in _GAUGES.items()}
        for cluster in clusters:
            where = {"workspace": cluster.record.workspace, "cluster": cluster.record.name}
            for (name, *about), value in _gauges(cluster).items():
                labels = dict(zip(("virtual_cluster", "node_type"), about, strict=False))
                metrics[name].add_sample(metrics[name].name, {**where, **labels}, value)
            for counted in cluster.desk.statistics.collect():
                metric = metrics.setdefault(counted.name, Metric(counted.name, counted.documentation, counted.type))
                metric.samples += (each._replace(labels={**where, **each.labels}) for each in counted.samples)
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics.values()


def _gauges(cluster: LiveCluster) -> Counter[tuple[str, ...]]:
    board, health, values = cluster.desk.board, cluster.health(), Counter[tuple[str, ...]]()
    values["cluster_ready",] = int(health.status is ClusterStatus.READY)
    values["workers_ready",], values["workers_desired",] = health.ready_workers, health.desired_workers
    for node in board.tree.nodes.values():
        about = board.tree.named(node.holder), node.type
        values[("nodes_held", *about)] += node.alive
        values[("nodes_busy", *about)] += node.id in board.nodes.busy
        values[("nodes_draining", *about)] += bool(node.drain and not node.drain.cause.if_idle)
    for each in board.tree.clusters.values():
        if each.kind is not Kind.JOB:
            values["jobs_queued", each.id] = board.queued_for[each.id]
            values["jobs_running", each.id] = sum(len(lane.running) for lane in board.lanes_of(each.id))
            shortfall = board.tree.shortfall(each.id)
            for node_type, least in each.policy.min_replica_sets.items():
                values["nodes_guaranteed", each.id, node_type] = least
                values["nodes_short", each.id, node_type] = shortfall.get(node_type, 0)
    return values
