"""Each cluster's tree of virtual clusters, and the history of who held which node."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from rayplex.core.policy import Policy, settings_of
from rayplex.core.scheduling.outcome import Move
from rayplex.core.tree import Drain, DrainCause, Kind, Node, Tree, VirtualCluster
from rayplex.store.database import execute_many
from rayplex.store.schema import holding, node, virtual_cluster

# Built once: a change of the tree is on the path of a request, and building a statement costs more than running it.
_DROP_CLUSTER, _DROP_NODE = (
    delete(table).where(table.c.cluster_uid == bindparam("uid"), table.c.id == bindparam("key"))
    for table in (virtual_cluster, node)
)
_ADD_CLUSTER, _ADD_NODE, _BEGIN_HOLDING = insert(virtual_cluster), insert(node), insert(holding)
_END_HOLDING = update(holding).where(
    holding.c.cluster_uid == bindparam("uid"), holding.c.node_id == bindparam("key"), holding.c.until_ms.is_(None)
)


def load(connection: Connection, cluster_uid: str) -> Tree:
    cluster_rows = select(virtual_cluster).where(virtual_cluster.c.cluster_uid == cluster_uid)
    return Tree(
        [
            VirtualCluster(
                row.id, row.parent_id, Kind(row.kind), row.divisible, row.tag, row.revision, Policy(**row.policy)
            )
            for row in connection.execute(cluster_rows.order_by(virtual_cluster.c.revision))
        ],
        [
            Node(row.id, row.type, row.hostname, row.holder, row.alive, _drain(row.drain))
            for row in connection.execute(select(node).where(node.c.cluster_uid == cluster_uid).order_by(node.c.id))
        ],
    )


def put_clusters(connection: Connection, cluster_uid: str, clusters: Mapping[str, VirtualCluster | None]) -> None:
    rows = [
        {**vars(each), "cluster_uid": cluster_uid, "kind": each.kind.value, "policy": settings_of(each.policy)}
        for each in clusters.values()
        if each
    ]
    execute_many(connection, _DROP_CLUSTER, [{"uid": cluster_uid, "key": each} for each in clusters])
    execute_many(connection, _ADD_CLUSTER, rows)


def put_nodes(connection: Connection, cluster_uid: str, nodes: Mapping[str, Node | None]) -> None:
    rows = [
        {**vars(each), "cluster_uid": cluster_uid, "drain": each.drain and vars(each.drain)}
        for each in nodes.values()
        if each
    ]
    execute_many(connection, _DROP_NODE, [{"uid": cluster_uid, "key": each} for each in nodes])
    execute_many(connection, _ADD_NODE, rows)


def record_moves(connection: Connection, cluster_uid: str, moves: Sequence[Move]) -> None:
    next_ms: dict[str, int] = {}
    rows = []
    for at_ms, node_id, node_type, holder, cause in reversed(moves):
        if holder is not None and next_ms.get(node_id) != at_ms:
            times = {"from_ms": at_ms, "until_ms": next_ms.get(node_id)}
            rows.append(
                {
                    "cluster_uid": cluster_uid,
                    "node_id": node_id,
                    "node_type": node_type,
                    "holder": holder,
                    "cause": cause,
                    **times,
                }
            )
        next_ms[node_id] = at_ms
    execute_many(
        connection, _END_HOLDING, [{"uid": cluster_uid, "key": key, "until_ms": ms} for key, ms in next_ms.items()]
    )
    execute_many(connection, _BEGIN_HOLDING, rows[::-1])


def _drain(stored: Any) -> Drain | None:
    return Drain(**{**stored, "cause": DrainCause(stored["cause"])}) if stored else None
