"""Clusters and their worker groups."""

from dataclasses import asdict

from sqlalchemy import Connection, delete, insert, select, update

from rayplex.core.clusters import AgentAddress, Cluster, WorkerGroup
from rayplex.core.tree import VirtualCluster
from rayplex.store import trees
from rayplex.store.schema import cluster, worker_group


def load_all(connection: Connection) -> list[Cluster]:
    groups: dict[str, list[WorkerGroup]] = {}
    for row in connection.execute(select(worker_group).order_by(worker_group.c.name)).mappings():
        group = WorkerGroup(row["name"], row["count"], row["cpus"], row["resources"], row["max_count"])
        groups.setdefault(row["cluster_uid"], []).append(group)
    return [
        Cluster(
            row.uid,
            row.workspace,
            row.name,
            tuple(groups.get(row.uid, ())),
            row.suspended,
            row.attached and AgentAddress(**row.attached),
            row.prices,
        )
        for row in connection.execute(select(cluster))
    ]


def add(connection: Connection, new: Cluster, primary: VirtualCluster) -> None:
    names = {"uid": new.uid, "workspace": new.workspace, "name": new.name}
    connection.execute(insert(cluster).values(**names, suspended=True, prices={}, cordons={}))
    save(connection, new)
    trees.put_clusters(connection, new.uid, {primary.id: primary})


def save(connection: Connection, changed: Cluster) -> None:
    state = {"suspended": changed.suspended, "attached": changed.attached and asdict(changed.attached)}
    connection.execute(update(cluster).where(cluster.c.uid == changed.uid), {**state, "prices": changed.prices})
    connection.execute(delete(worker_group).where(worker_group.c.cluster_uid == changed.uid))
    for group in changed.worker_groups:
        connection.execute(insert(worker_group).values(cluster_uid=changed.uid, **asdict(group)))
