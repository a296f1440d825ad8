"""Stores a change together with its line in the audit log."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from rayplex.control.clock import now_ms
from rayplex.core.audit_log import Entry
from rayplex.store import audit_log
from rayplex.store.database import Database

_P = ParamSpec("_P")
_T = TypeVar("_T")


async def record(
    database: Database,
    entry: Entry | None,
    work: Callable[Concatenate[Connection, _P], _T],
    *args: _P.args,
    **kwargs: _P.kwargs,
) -> _T:
    """There is no `entry` for what Rayplex does by itself."""

    def both(connection: Connection) -> _T:
        audit_log.add(connection, [entry] if entry else [], now_ms())
        return work(connection, *args, **kwargs)

    return await database.run(both)
