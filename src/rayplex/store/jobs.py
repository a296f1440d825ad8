"""Jobs, their attempts, and the keys that make a repeated submission harmless."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, insert, select, update

from rayplex.core.jobs import Attempt, Job, JobRequest, JobStatus, Progress, StopCause
from rayplex.store.schema import attempt, idempotency_key, job

_UNFINISHED = [status.value for status in JobStatus if not status.finished]


def add(connection: Connection, cluster_uid: str, new: Job, user: str, key: str | None) -> None:
    values = {
        "uid": new.uid,
        "cluster_uid": cluster_uid,
        "submission_id": new.submission_id,
        "user_name": user,
        "submitted_to": new.submitted_to,
        "virtual_cluster_id": new.virtual_cluster_id,
        "request": asdict(new.request),
        "packages": new.packages,
        "submitted_ms": new.submitted_ms,
    }
    connection.execute(insert(job), {**values, **_job_state(new)})
    connection.execute(insert(attempt), {"job_uid": new.uid, "number": 1, **vars(new.attempt), **_attempt_state(new)})
    if key is not None:
        connection.execute(
            insert(idempotency_key), {"cluster_uid": cluster_uid, "user_name": user, "key": key, "job_uid": new.uid}
        )


def save(connection: Connection, changed: Job) -> None:
    connection.execute(update(job).where(job.c.uid == changed.uid), _job_state(changed))
    connection.execute(update(attempt).where(attempt.c.job_uid == changed.uid), _attempt_state(changed))


def remove(connection: Connection, job_uid: str) -> None:
    connection.execute(delete(job).where(job.c.uid == job_uid))


def by_submission_id(connection: Connection, cluster_uid: str, submission_id: str) -> Job | None:
    return _first(connection, _jobs_of(cluster_uid).where(job.c.submission_id == submission_id))


def by_ray_job_id(connection: Connection, cluster_uid: str, ray_job_id: str) -> Job | None:
    """Ray counts from the start in each session, so this is the latest job that had the id."""
    return _first(connection, _jobs_of(cluster_uid).where(attempt.c.ray_job_id == ray_job_id))


def by_idempotency_key(connection: Connection, cluster_uid: str, user: str, key: str) -> Job | None:
    keys = idempotency_key.c
    query = _jobs_of(cluster_uid).join(idempotency_key, keys.job_uid == job.c.uid)
    return _first(connection, query.where(keys.cluster_uid == cluster_uid, keys.user_name == user, keys.key == key))


def unfinished(connection: Connection, cluster_uid: str) -> list[Job]:
    return [_job(row) for row in connection.execute(_jobs_of(cluster_uid).where(job.c.status.in_(_UNFINISHED)))]


def newest(connection: Connection, cluster_uid: str, submitted_to: str | None, limit: int | None) -> list[Job]:
    query = _jobs_of(cluster_uid).limit(limit)
    if submitted_to is not None:
        query = query.where(job.c.submitted_to == submitted_to)
    return [_job(row) for row in connection.execute(query)]


def _jobs_of(cluster_uid: str) -> Select[Any]:
    return (
        select(job, attempt)
        .join(attempt, attempt.c.job_uid == job.c.uid)
        .where(job.c.cluster_uid == cluster_uid)
        .order_by(job.c.submitted_ms.desc())
    )


def _first(connection: Connection, query: Select[Any]) -> Job | None:
    row = connection.execute(query.limit(1)).first()
    return _job(row) if row else None


def _job_state(of: Job) -> dict[str, object]:
    stop_cause = of.stop_cause.value if of.stop_cause else None
    return {"status": of.progress.status.value, "stop_cause": stop_cause, "ended_ms": of.ended_ms}


def _attempt_state(of: Job) -> dict[str, object]:
    return {"progress": asdict(of.progress), "ray_job_id": of.ray_job_id}


def _job(row: Row[Any]) -> Job:
    return Job(
        row.uid,
        row.submission_id,
        row.virtual_cluster_id,
        JobRequest(**row.request),
        row.packages,
        Attempt(row.ray_submission_id, row.ray_session),
        row.submitted_ms,
        Progress(**{**row.progress, "status": JobStatus(row.status)}),
        row.ended_ms,
        StopCause(row.stop_cause) if row.stop_cause else None,
    )
