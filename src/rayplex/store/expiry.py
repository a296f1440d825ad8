"""Finding and removing the history that has outlived its retention."""

from collections.abc import Callable, Collection, Mapping

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, func, select, update

from rayplex.core.retention import Retention
from rayplex.store import tasks
from rayplex.store.database import among
from rayplex.store.schema import audit_log, cluster, event, holding, job, run, server, workspace

BATCH = 500
"""Rows in one transaction, for which every request has to wait."""
_EXPIRED = "EXPIRED"
"""The phase of a deleted cluster whose diagnostics have gone too. Its row stays, for its usage."""

Condition = ColumnElement[bool]


def retention(connection: Connection) -> Retention:
    return Retention(**connection.scalar(select(server.c.retention)) or {})


def has_retention(connection: Connection) -> bool:
    return connection.scalar(select(server.c.id).where(server.c.retention.is_(None))) is None


def put_retention(connection: Connection, new: Retention) -> None:
    connection.execute(update(server).values(retention=vars(new)))


def count_due(connection: Connection, cutoffs: Mapping[str, int]) -> dict[str, int]:
    """Runs are counted by when they began, so a few of them may yet be kept."""
    conditions: dict[str, tuple[Table, Callable[[int], Condition]]] = {
        "jobs": (job, lambda before_ms: _old_jobs(connection, before_ms)),
        "runs": (run, _old_runs),
        "events": (event, _old_events),
        "audit_log": (audit_log, _old_audit_entries),
    }
    return {
        kind: connection.scalar(select(func.count()).select_from(table).where(due(cutoffs[kind]))) or 0
        for kind, (table, due) in conditions.items()
        if kind in cutoffs
    }


def due_jobs(connection: Connection, before_ms: int) -> list[str]:
    return list(connection.scalars(select(job.c.uid).where(_old_jobs(connection, before_ms)).limit(BATCH)))


def remove_jobs(connection: Connection, uids: Collection[str]) -> None:
    connection.execute(delete(job).where(job.c.uid.in_(uids)))


def due_runs(connection: Connection, before_ms: int) -> list[str]:
    query = select(run.c.uid, run.c.state).where(_old_runs(before_ms)).execution_options(yield_per=BATCH)
    due = []
    with connection.execute(query) as rows:
        for uid, state in rows:
            if state["ended_ms"] < before_ms:
                due.append(uid)
            if len(due) == BATCH:
                break
    return due


def remove_runs(connection: Connection, uids: Collection[str]) -> None:
    connection.execute(delete(run).where(run.c.uid.in_(uids)))


def due_diagnostics(connection: Connection, before_ms: int) -> list[str]:
    query = select(cluster.c.uid).where(cluster.c.deleted_ms < before_ms, cluster.c.phase != _EXPIRED)
    return list(connection.scalars(query.limit(BATCH)))


def forget_diagnostics(connection: Connection, uids: Collection[str]) -> None:
    connection.execute(update(cluster).where(cluster.c.uid.in_(uids)).values(phase=_EXPIRED))


def remove_events(connection: Connection, before_ms: int) -> int:
    return _remove_some(connection, event, _old_events(before_ms))


def remove_audit_entries(connection: Connection, before_ms: int) -> int:
    return _remove_some(connection, audit_log, _old_audit_entries(before_ms))


def remove_holdings(connection: Connection, before_ms: int) -> int:
    """A job's audit needs to know who held the nodes in its time, so they stay for as long as it does."""
    needed = exists().where(
        job.c.cluster_uid == holding.c.cluster_uid, job.c.submitted_ns <= holding.c.until_ms * 10**6
    )
    return _remove_some(connection, holding, (holding.c.until_ms < before_ms) & ~needed)


def _remove_some(connection: Connection, table: Table, due: Condition) -> int:
    ids = connection.scalars(select(table.c.id).where(due).limit(BATCH)).all()
    return connection.execute(delete(table).where(table.c.id.in_(ids))).rowcount


def _old_jobs(connection: Connection, before_ms: int) -> Condition:
    """A run that found its job gone would submit it again."""
    awaited = [each.submission_id for each in tasks.active_runs(connection) if not each.finished]
    return (job.c.ended_ms < before_ms) & ~among(connection, job.c.submission_id, awaited)


def _old_runs(before_ms: int) -> Condition:
    """A task keeps its latest run, and a cluster the run that owns it."""
    later = run.alias()
    return (
        run.c.workspace.in_(select(workspace.c.name))
        & (run.c.created_ms < before_ms)
        # Written as an equality, this would have SQLite read all finished runs through its index.
        & run.c.active.is_not(True)
        & exists().where(
            later.c.workspace == run.c.workspace, later.c.task == run.c.task, later.c.number > run.c.number
        )
        & run.c.uid.not_in(
            select(cluster.c.run_uid).where(cluster.c.deleted_ms.is_(None), cluster.c.run_uid.is_not(None))
        )
    )


def _old_events(before_ms: int) -> Condition:
    return (event.c.at_ms < before_ms) & ~exists().where(job.c.uid == event.c.job_uid, job.c.ended_ms.is_(None))


def _old_audit_entries(before_ms: int) -> Condition:
    return audit_log.c.at_ms < before_ms
