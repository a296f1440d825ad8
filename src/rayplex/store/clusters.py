"""Clusters and their worker groups. A deleted cluster keeps its row, for its usage, events and diagnostics."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec, ClusterStatus, WorkerGroup
from rayplex.core.tree import VirtualCluster
from rayplex.store import schema, trees
from rayplex.store.schema import cluster, worker_group


def load_all(connection: Connection) -> list[Cluster]:
    rows = connection.execute(select(cluster).where(cluster.c.deleted_ms.is_(None))).all()
    return [_cluster(connection, row) for row in rows]


def last_deleted(connection: Connection, workspace: str, name: str) -> str | None:
    """Its uid."""
    query = select(cluster.c.uid).where(cluster.c.workspace == workspace, cluster.c.name == name)
    uid: str | None = connection.scalar(query.order_by(cluster.c.created_ms.desc()).limit(1))
    return uid


def has_existed(connection: Connection, uid: str) -> bool:
    return connection.scalar(select(cluster.c.uid).where(cluster.c.uid == uid)) is not None


def prices_by_uid(connection: Connection, workspace: str) -> dict[str, dict[str, float]]:
    """Of every cluster that the workspace has had."""
    return {
        row.uid: row.prices
        for row in connection.execute(select(cluster.c.uid, cluster.c.prices).where(cluster.c.workspace == workspace))
    }


def add(connection: Connection, new: Cluster, primary: VirtualCluster) -> None:
    fixed = {name: getattr(new, name) for name in ("uid", "workspace", "name", "created_ms", "run_uid")}
    connection.execute(insert(cluster).values(**fixed, **_state(new), cordons={}, sealed={}))
    save(connection, new)
    trees.put_clusters(connection, new.uid, {primary.id: primary})


def save(connection: Connection, changed: Cluster) -> None:
    connection.execute(update(cluster).where(cluster.c.uid == changed.uid), _state(changed))
    connection.execute(delete(worker_group).where(worker_group.c.cluster_uid == changed.uid))
    for group in changed.spec.worker_groups:
        connection.execute(insert(worker_group).values(cluster_uid=changed.uid, **asdict(group)))


def job_uids(connection: Connection, uid: str) -> list[str]:
    return list(connection.scalars(select(schema.job.c.uid).where(schema.job.c.cluster_uid == uid)))


def remove(connection: Connection, uid: str, now_ms: int) -> None:
    for table in (schema.job, schema.node, schema.virtual_cluster, schema.holding, schema.recent_use, worker_group):
        connection.execute(delete(table).where(table.c.cluster_uid == uid))
    connection.execute(update(cluster).where(cluster.c.uid == uid).values(deleted_ms=now_ms, attached=None))


def _state(of: Cluster) -> dict[str, Any]:
    settings = {name: value for name, value in vars(of.spec).items() if name != "worker_groups"}
    return {
        "phase": of.phase.value,
        "settings": settings,
        "attached": of.attached and asdict(of.attached),
        "prices": of.prices,
    }


def _cluster(connection: Connection, row: Row[Any]) -> Cluster:
    query = select(worker_group).where(worker_group.c.cluster_uid == row.uid).order_by(worker_group.c.name)
    groups = [
        WorkerGroup(**{name: value for name, value in each.items() if name != "cluster_uid"})
        for each in connection.execute(query).mappings()
    ]
    spec, attached = ClusterSpec(groups, **row.settings), row.attached and AgentAddress(**row.attached)
    return Cluster(
        row.uid,
        row.workspace,
        row.name,
        spec,
        ClusterStatus(row.phase),
        row.created_ms,
        attached,
        row.run_uid,
        row.prices,
    )
