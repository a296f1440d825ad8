"""Jobs, their attempts, and the keys that make a repeated submission harmless."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, case, delete, insert, select, update

from rayplex.core.access import Rights
from rayplex.core.jobs import NOT_STARTED, Attempt, Job, JobRequest, JobStatus, Progress, Stop, StopCause, Terms
from rayplex.store.database import among, execute_many
from rayplex.store.schema import attempt, idempotency_key, job

_UNFINISHED = [status.value for status in JobStatus if not status.finished]
_PLAIN_STATE = ("queued_ms", "held", "retries", "requeued_because", "log_start")
_FIELDS: dict[type, list[str]] = {
    kind: [each.name for each in fields(kind)] for kind in (JobRequest, Terms, Progress, Attempt, Stop)
}
_ADD_JOB, _ADD_ATTEMPT, _ADD_KEY = insert(job), insert(attempt), insert(idempotency_key)
_SAVE_JOB = update(job).where(job.c.uid == bindparam("key"))
_DROP_ATTEMPT = delete(attempt).where(
    attempt.c.job_uid == bindparam("job_uid"), attempt.c.number == bindparam("number")
)


def put(connection: Connection, cluster_uid: str, jobs: Collection[Job], new: Mapping[str, str | None]) -> None:
    """`new` has the uids of those that are not stored yet, each with its idempotency key."""
    added = [each for each in jobs if each.uid in new]
    execute_many(
        connection, _ADD_JOB, [{**_identity(each), **_state(each), "cluster_uid": cluster_uid} for each in added]
    )
    execute_many(connection, _SAVE_JOB, [{**_state(each), "key": each.uid} for each in jobs if each.uid not in new])
    keys = [
        {"cluster_uid": cluster_uid, "user_name": each.user, "key": new[each.uid], "job_uid": each.uid}
        for each in added
        if new[each.uid] is not None
    ]
    execute_many(connection, _ADD_KEY, keys)
    attempts = [
        {
            "job_uid": each.uid,
            "number": each.attempt.number,
            "ray_submission_id": each.attempt.ray_submission_id,
            "started_ms": each.attempt.started_ms,
            "ray_job_id": each.ray_job_id,
        }
        for each in jobs
        if each.attempt and not each.queued
    ]
    execute_many(connection, _DROP_ATTEMPT, attempts)
    execute_many(connection, _ADD_ATTEMPT, attempts)


def remove(connection: Connection, job_uid: str) -> None:
    connection.execute(delete(job).where(job.c.uid == job_uid))


def by_submission_id(connection: Connection, cluster_uid: str, submission_id: str) -> Job | None:
    row = connection.execute(_BY_SUBMISSION_ID, {"uid": cluster_uid, "key": submission_id}).first()
    return _job(row) if row else None


def by_ray_job_id(connection: Connection, cluster_uid: str, ray_job_id: str) -> Job | None:
    """Ray counts from the start in each session, so this is the latest job that had the id."""
    query = select(job).where(job.c.uid.in_(select(attempt.c.job_uid).where(attempt.c.ray_job_id == ray_job_id)))
    found = (_job(row) for row in connection.execute(query) if row.cluster_uid == cluster_uid)
    return max(found, key=lambda each: each.submitted_ns, default=None)


def by_idempotency_key(connection: Connection, cluster_uid: str, user: str, key: str) -> Job | None:
    keys = idempotency_key.c
    query = select(job).join(idempotency_key, keys.job_uid == job.c.uid)
    row = connection.execute(
        query.where(keys.cluster_uid == cluster_uid, keys.user_name == user, keys.key == key)
    ).first()
    return _job(row) if row else None


def unfinished(connection: Connection, cluster_uid: str) -> list[Job]:
    query = _jobs_of(cluster_uid).where(job.c.status.in_(_UNFINISHED))
    return sorted(map(_job, connection.execute(query)), key=lambda each: each.submitted_ns)


def newest(
    connection: Connection,
    cluster_uid: str,
    submitted_to: str | None,
    status: JobStatus | None,
    before_ns: int | None,
    limit: int,
    rights: Rights,
    hidden: Collection[str],
) -> list[Job]:
    query = _jobs_of(cluster_uid).order_by(job.c.submitted_ns.desc()).limit(limit)
    if submitted_to is not None:
        query = query.where(job.c.submitted_to == submitted_to)
    if hidden or rights.sealed:
        # A term for each would pass SQLite's limit of 1,000 on the depth of an expression.
        since_ns = case(rights.sealed, value=job.c.submitted_to, else_=0) if rights.sealed else 0
        in_sight = ~among(connection, job.c.submitted_to, hidden) & (job.c.submitted_ns > since_ns)
        query = query.where((job.c.user_name == rights.user.name) | in_sight)
    if status is not None:
        query = query.where(job.c.status == status.value)
    if before_ns is not None:
        query = query.where(job.c.submitted_ns < before_ns)
    return [_job(row) for row in connection.execute(query)]


def _jobs_of(cluster_uid: object) -> Select[Any]:
    return select(job).where(job.c.cluster_uid == cluster_uid)


_BY_SUBMISSION_ID = _jobs_of(bindparam("uid")).where(job.c.submission_id == bindparam("key"))


def _given(record: object) -> dict[str, Any]:
    return {name: value for name in _FIELDS[type(record)] if (value := getattr(record, name)) is not None}


def _identity(of: Job) -> dict[str, object]:
    return {
        "uid": of.uid,
        "submission_id": of.submission_id,
        "user_name": of.user,
        "submitted_to": of.submitted_to,
        "submitted_ns": of.submitted_ns,
        "request": _given(of.request),
        "packages": of.packages,
    }


def _state(of: Job) -> dict[str, object]:
    records = {"terms": of.terms, "attempt": of.attempt, "stop": of.stop, "progress": of.progress}
    state = {
        **{name: getattr(of, name) for name in _PLAIN_STATE},
        **{name: _given(record) for name, record in records.items() if record and record is not NOT_STARTED},
    }
    return {"status": of.progress.status.value, "state": state, "ended_ms": of.ended_ms}


def _job(row: Row[Any]) -> Job:
    """Unpacking a row is many times quicker than asking it for each column by name."""
    uid, _, submission_id, user, _, submitted_ns, request, packages, status, state, ended_ms = list(row)
    latest, stop, progress = state.get("attempt"), state.get("stop"), state.get("progress")
    return Job(
        uid,
        submission_id,
        user,
        JobRequest(**request),
        Terms(**state["terms"]),
        packages,
        submitted_ns,
        attempt=Attempt(**latest) if latest else None,
        stop=Stop(StopCause(stop["cause"]), stop["reason"]) if stop else None,
        progress=Progress(**{**progress, "status": JobStatus(status)}) if progress else NOT_STARTED,
        ended_ms=ended_ms,
        **{name: state[name] for name in _PLAIN_STATE},
    )
