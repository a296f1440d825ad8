"""Who changed what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, insert, select

from rayplex.core.audit_log import Entry
from rayplex.store.database import execute_many
from rayplex.store.schema import audit_log

_ADD = insert(audit_log)


@dataclass(frozen=True)
class Record:
    id: int
    at_ms: int
    user: str
    workspace: str | None
    action: str
    target: str
    details: Mapping[str, Any]


def add(connection: Connection, entries: Sequence[Entry], at_ms: int) -> None:
    execute_many(connection, _ADD, [{**each._asdict(), "at_ms": at_ms} for each in entries])


def newest(
    connection: Connection, workspace: str | None, user: str | None, before: int | None, limit: int
) -> list[Record]:
    """With no `workspace`, of the whole server."""
    query = select(audit_log).order_by(audit_log.c.id.desc()).limit(limit)
    if workspace is not None:
        query = query.where(audit_log.c.workspace == workspace)
    if user is not None:
        query = query.where(audit_log.c.user == user)
    if before is not None:
        query = query.where(audit_log.c.id < before)
    return [Record(**row) for row in connection.execute(query).mappings()]
