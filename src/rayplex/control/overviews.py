"""Clusters as users see them, and what stopping one would hit."""

from collections.abc import Mapping
from dataclasses import dataclass

from rayplex.control.clock import now_ms
from rayplex.control.cluster import Health, LiveCluster
from rayplex.control.plane import ControlPlane
from rayplex.core.access import Rights
from rayplex.core.clusters import ClusterSpec, ClusterType


@dataclass(frozen=True)
class ClusterOverview(Health):
    workspace: str
    name: str
    uid: str
    type: ClusterType
    task_status: str | None
    task: str | None
    run: int | None
    ray_version: str | None
    agent_version: str | None
    image: str | None
    image_in_use: bool
    created_ms: int
    cleanup_ms: int | None
    spec: ClusterSpec
    notices: list[str]
    prices: Mapping[str, float]


@dataclass(frozen=True)
class Impact:
    running_jobs: list[str]
    queued_jobs: int
    bound_tasks: list[str]


@dataclass(frozen=True)
class AtStake:
    running_jobs: list[str]
    queued_jobs: list[str]
    bound_tasks: list[str]


async def overview(plane: ControlPlane, cluster: LiveCluster) -> ClusterOverview:
    run, record, connected = await plane.runs.owner_of(cluster), cluster.record, cluster.connection.now
    lost = "RayJob" if cluster.is_orphaned else "run"
    return ClusterOverview(
        **{
            name: getattr(record, name) for name in ("workspace", "name", "uid", "type", "created_ms", "spec", "prices")
        },
        **vars(cluster.health()),
        task_status=run.status.value if run else f"Orphaned: its {lost} no longer exists" if record.run_uid else None,
        task=run.task if run else None,
        run=run.number if run else None,
        cleanup_ms=run.next_cleanup_ms(now_ms()) if run else None,
        ray_version=connected.ray.version if connected else record.spec.ray_version,
        agent_version=connected.agent.version if connected else None,
        image=None if record.attached else plane.workspaces.get(record.workspace).image_for(record.spec),
        notices=[] if record.attached else plane.clusters.notices(record.workspace, record.spec),
        image_in_use=cluster.backend.runs_images,
    )


def impact(plane: ControlPlane, cluster: LiveCluster, rights: Rights) -> Impact:
    """Of stopping or deleting it."""
    found = at_stake(plane, cluster, rights)
    return Impact(found.running_jobs, len(found.queued_jobs), found.bound_tasks)


def at_stake(plane: ControlPlane, cluster: LiveCluster, rights: Rights, within: str | None = None) -> AtStake:
    """In the whole cluster, or `within` one virtual cluster and its children."""
    part = None if within is None else {each.id for each in cluster.partition.tree.walk(within)}
    jobs = [
        each
        for each in cluster.desk.board.jobs.values()
        if (part is None or each.submitted_to in part) and rights.sees(each.user, each.submitted_to, each.submitted_ns)
    ]
    bindings = ((each.name, each.latest.definition.binding) for each in plane.tasks.bound_to(rights.user, cluster))
    return AtStake(
        running_jobs=[each.submission_id for each in jobs if each.running],
        queued_jobs=[each.submission_id for each in jobs if each.queued],
        bound_tasks=[name for name, to in bindings if part is None or (to and to.virtual_cluster_id in part)],
    )
