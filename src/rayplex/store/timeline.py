"""The history of a few nodes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, or_, select, union

from rayplex.core.audit import Holding
from rayplex.store.database import among
from rayplex.store.schema import holding, job


class Submission(NamedTuple):
    user: str
    submitted_to: str
    submitted_ns: int


def nodes(connection: Connection, cluster_uid: str, since_ms: int, skip: int, limit: int) -> dict[str, str]:
    """The types of those that have been held since then, by id."""
    columns = holding.c.node_type, holding.c.node_id
    # As two queries, each of which reads only its own stretch of an index.
    query = union(*(select(*columns).where(holding.c.cluster_uid == cluster_uid, each) for each in _since(since_ms)))
    query = query.order_by(*(each.name for each in columns))
    return {node_id: node_type for node_type, node_id in connection.execute(query.offset(skip).limit(limit))}


def holdings(
    connection: Connection, cluster_uid: str, node_ids: Collection[str], since_ms: int, limit: int | None
) -> list[Holding]:
    """The latest first."""
    query = select(holding.c.node_id, holding.c.holder, holding.c.from_ms, holding.c.until_ms).where(
        holding.c.cluster_uid == cluster_uid, among(connection, holding.c.node_id, node_ids), or_(*_since(since_ms))
    )
    return [Holding(*row) for row in connection.execute(query.order_by(holding.c.id.desc()).limit(limit))]


def submissions(connection: Connection, cluster_uid: str, ids: Sequence[str]) -> dict[str, Submission]:
    query = select(job.c.submission_id, job.c.user_name, job.c.submitted_to, job.c.submitted_ns).where(
        job.c.cluster_uid == cluster_uid, job.c.submission_id.in_(ids)
    )
    return {row[0]: Submission(*row[1:]) for row in connection.execute(query)}


def _since(since_ms: int) -> list[ColumnElement[bool]]:
    return [holding.c.until_ms.is_(None), holding.c.until_ms >= since_ms]
