"""Which virtual cluster and which job held which node, and when."""

from dataclasses import dataclass, field

from rayplex.control.cluster import LiveCluster
from rayplex.core.access import Rights
from rayplex.core.names import SEPARATOR
from rayplex.core.tree import Kind
from rayplex.store import timeline as stored
from rayplex.store.database import Database

MOST_SPANS = 1000
_MOST_SHARING_JOBS = 100


@dataclass(frozen=True)
class Span:
    virtual_cluster_id: str
    submission_id: str | None
    from_ms: int
    until_ms: int | None


@dataclass(frozen=True)
class NodeHistory:
    node_id: str
    type: str
    held: list[Span] = field(default_factory=list)
    drivers: list[Span] = field(default_factory=list)
    """Of the latest jobs that shared their virtual cluster's nodes, and so held none."""


async def timeline(
    database: Database, cluster: LiveCluster, rights: Rights, since_ms: int, skip: int, limit: int
) -> list[NodeHistory]:
    """`skip` and `limit` count nodes. A job that the user may not see appears as its virtual cluster."""
    uid = cluster.record.uid
    types = await database.run(stored.nodes, uid, since_ms, skip, limit)
    nodes = {node_id: NodeHistory(node_id, node_type) for node_id, node_type in types.items()}
    holdings = await database.run(stored.holdings, uid, list(nodes), since_ms, MOST_SPANS)
    names = {each.holder.rpartition(SEPARATOR)[2] for each in holdings if SEPARATOR in each.holder}
    jobs = await database.run(stored.submissions, uid, list(names))

    def shown(holder: str) -> tuple[str, str | None]:
        parent, _, name = holder.rpartition(SEPARATOR)
        if (job := jobs.get(name)) and job.submitted_to == parent:
            return parent, name if rights.sees(*job) else None
        # Anything but a living logical cluster may be the job cluster of a job that has since been deleted.
        living = cluster.partition.tree.clusters.get(holder)
        is_open = (living and living.kind is Kind.LOGICAL) or (rights.sees_into(parent) and parent not in rights.sealed)
        return holder if is_open or not parent else parent, None

    for each in reversed(holdings):
        nodes[each.node_id].held.append(Span(*shown(each.holder), each.from_ms, each.until_ms))
    for job in reversed(await cluster.jobs.newest(rights, None, _MOST_SHARING_JOBS)):
        node = nodes.get(job.progress.driver_node_id or "")
        if node and job.attempt and not job.terms.nodes and (job.ended_ms or since_ms) >= since_ms:
            node.drivers.append(Span(job.submitted_to, job.submission_id, job.attempt.started_ms, job.ended_ms))
    return list(nodes.values())
