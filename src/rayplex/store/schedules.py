"""All of one cluster's scheduler: loading it, and storing what it has decided."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, update

from rayplex.core.jobs import Job
from rayplex.core.scheduling.fair_share import Use
from rayplex.core.scheduling.outcome import Event, Outcome
from rayplex.core.tree import Tree
from rayplex.store import audit_log, jobs, trees
from rayplex.store.database import execute_many
from rayplex.store.schema import cluster, event, recent_use

_ADD_EVENT, _ADD_USE = insert(event), insert(recent_use)
_DROP_USE = delete(recent_use).where(
    recent_use.c.cluster_uid == bindparam("cluster_uid"), recent_use.c.user_name == bindparam("user_name")
)


@dataclass(frozen=True)
class Stored:
    tree: Tree
    unfinished: list[Job]
    uses: dict[str, Use]
    cordons: dict[str, int | None]
    sealed: dict[str, int]
    metered_until_ms: int | None


def load(connection: Connection, cluster_uid: str) -> Stored:
    uses = connection.execute(select(recent_use).where(recent_use.c.cluster_uid == cluster_uid))
    row = connection.execute(select(cluster).where(cluster.c.uid == cluster_uid)).one()
    return Stored(
        trees.load(connection, cluster_uid),
        jobs.unfinished(connection, cluster_uid),
        {each.user_name: Use(**each.use) for each in uses},
        row.cordons,
        row.sealed,
        row.metered_until_ms,
    )


def write(connection: Connection, cluster_uid: str, outcome: Outcome, now_ms: int) -> None:
    trees.put_clusters(connection, cluster_uid, outcome.clusters)
    trees.put_nodes(connection, cluster_uid, outcome.nodes)
    trees.record_moves(connection, cluster_uid, outcome.moves)
    jobs.put(connection, cluster_uid, outcome.jobs.values(), outcome.new_jobs)
    execute_many(connection, _ADD_EVENT, [{**each._asdict(), "cluster_uid": cluster_uid} for each in outcome.events])
    uses = [{"cluster_uid": cluster_uid, "user_name": user, "use": vars(use)} for user, use in outcome.uses.items()]
    execute_many(connection, _DROP_USE, uses)
    execute_many(connection, _ADD_USE, uses)
    for name, value in (("cordons", outcome.cordons), ("sealed", outcome.sealed)):
        if value is not None:
            connection.execute(update(cluster).where(cluster.c.uid == cluster_uid), {name: value})
    audit_log.add(connection, outcome.audit, now_ms)


def events_of_job(connection: Connection, job_uid: str, limit: int) -> list[Event]:
    return _latest(connection, event.c.job_uid == job_uid, limit)


def events_of_virtual_cluster(connection: Connection, cluster_uid: str, cluster_id: str, limit: int) -> list[Event]:
    return _latest(connection, (event.c.cluster_uid == cluster_uid) & (event.c.virtual_cluster_id == cluster_id), limit)


def _latest(connection: Connection, condition: ColumnElement[bool], limit: int) -> list[Event]:
    """The oldest of them first."""
    query = select(*(event.c[name] for name in Event._fields)).where(condition).order_by(event.c.id.desc()).limit(limit)
    return [Event(*row) for row in connection.execute(query)][::-1]
