"""Each cluster's tree of virtual clusters, and the history of who held which node."""

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from rayplex.core.audit import Holding
from rayplex.core.tree import Change, Kind, Node, Tree, VirtualCluster
from rayplex.store.schema import holding, node, virtual_cluster

# Built once: a change of the tree is on the path of a request, and building a statement costs more than running it.
_THE_CLUSTER = (virtual_cluster.c.cluster_uid == bindparam("uid")) & (virtual_cluster.c.id == bindparam("key"))
_REVISE_CLUSTER = update(virtual_cluster).where(_THE_CLUSTER)
_DROP_CLUSTER = delete(virtual_cluster).where(_THE_CLUSTER)
_ADD_CLUSTER, _ADD_NODE, _BEGIN_HOLDING = insert(virtual_cluster), insert(node), insert(holding)
_DROP_NODE = delete(node).where(node.c.cluster_uid == bindparam("uid"), node.c.id == bindparam("key"))
_END_HOLDING = update(holding).where(
    holding.c.cluster_uid == bindparam("uid"), holding.c.node_id == bindparam("key"), holding.c.until_ms.is_(None)
)


def load(connection: Connection, cluster_uid: str) -> Tree:
    cluster_rows = select(virtual_cluster).where(virtual_cluster.c.cluster_uid == cluster_uid)
    return Tree(
        [
            VirtualCluster(row.id, row.parent_id, Kind(row.kind), row.divisible, row.tag, row.revision)
            for row in connection.execute(cluster_rows.order_by(virtual_cluster.c.revision))
        ],
        [
            Node(row.id, row.type, row.hostname, row.holder, row.alive)
            for row in connection.execute(select(node).where(node.c.cluster_uid == cluster_uid))
        ],
    )


def history(connection: Connection, cluster_uid: str, from_ms: int) -> list[Holding]:
    query = select(holding.c.node_id, holding.c.holder, holding.c.from_ms, holding.c.until_ms).where(
        holding.c.cluster_uid == cluster_uid,
        holding.c.until_ms.is_(None) | (holding.c.until_ms >= from_ms),
    )
    return [Holding(*row) for row in connection.execute(query)]


def put_cluster(connection: Connection, cluster_uid: str, cluster: VirtualCluster) -> None:
    revised = connection.execute(_REVISE_CLUSTER, {"uid": cluster_uid, "key": cluster.id, "revision": cluster.revision})
    if not revised.rowcount:
        values = {**vars(cluster), "cluster_uid": cluster_uid, "kind": cluster.kind.value}
        connection.execute(_ADD_CLUSTER, values)


def apply(connection: Connection, cluster_uid: str, change: Change, now_ms: int) -> None:
    for cluster in change.put_clusters:
        put_cluster(connection, cluster_uid, cluster)
    touched = (*change.drop_nodes, *(each.id for each in change.put_nodes))
    if keys := [{"uid": cluster_uid, "key": node_id} for node_id in touched]:
        connection.execute(_DROP_NODE, keys)
        connection.execute(_END_HOLDING, [{**key, "until_ms": now_ms} for key in keys])
    if change.put_nodes:
        connection.execute(_ADD_NODE, [{**vars(each), "cluster_uid": cluster_uid} for each in change.put_nodes])
    common = {"cluster_uid": cluster_uid, "cause": change.cause, "from_ms": now_ms}
    if holdings := [
        {**common, "node_id": each.id, "node_type": each.type, "holder": each.holder}
        for each in change.put_nodes
        if each.alive
    ]:
        connection.execute(_BEGIN_HOLDING, holdings)
    for cluster_id in change.drop_clusters:
        connection.execute(_DROP_CLUSTER, {"uid": cluster_uid, "key": cluster_id})
