"""The server's connection to its database."""

import asyncio
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import JSON, ColumnElement, Connection, Executable, String, Table, cast, func, insert, select, update
from sqlalchemy.exc import DBAPIError, OperationalError

from rayplex.core.errors import UnavailableError
from rayplex.store import formats, sqlite
from rayplex.store.failures import cause_of

if TYPE_CHECKING:
    from rayplex.store.lease import Lease

_TRIES = 3

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Database:
    def __init__(self, place: "Path | Lease") -> None:
        """Opens and migrates a SQLite file, or the PostgreSQL database whose lease has been taken."""
        self._lease = None if isinstance(place, Path) else place
        self.name = str(place if isinstance(place, Path) else place.postgres)
        # One writer keeps transactions in order, and one thread keeps their flushes to disk off the event loop.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")
        try:
            self._connection = sqlite.connect(place) if isinstance(place, Path) else place.connect()
            try:
                self.transact(formats.migrate)
            except BaseException:
                self.close()
                raise
        except DBAPIError as error:
            raise UnavailableError(f"The database {self.name} cannot be opened: {cause_of(error)}") from error

    async def run(self, work: Callable[Concatenate[Connection, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run `work` as one transaction, which is on disk when this returns. It may be rolled back and run again."""
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._thread, self.transact, lambda connection: work(connection, *args, **kwargs)
            )
        except OperationalError as error:
            # A full disk, a lock that another program holds, or a connection that keeps breaking.
            raise UnavailableError(f"The database cannot be used: {cause_of(error)}") from error

    def transact(self, work: Callable[[Connection], _T]) -> _T:
        """The same, for a caller that has no event loop."""
        tries_left = _TRIES
        while True:
            # SQLAlchemy would connect again by itself, but without the right to write.
            if self._lease and (self._connection.closed or self._connection.invalidated):
                self._connection.close()
                self._connection = self._lease.connect()
            committing, tries_left = False, tries_left - 1
            try:
                with self._connection.begin():
                    result = work(self._connection)
                    committing = True
                return result
            except DBAPIError as error:
                if not (self._lease and error.connection_invalidated):
                    raise
                if committing:
                    # Whether it is stored is unknown, so what the server has in memory can no longer be trusted.
                    self._lease.lose("the connection to the database broke during a commit")
                if not tries_left:
                    raise

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()


def execute_many(connection: Connection, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
    """With no rows, SQLAlchemy would run it once, with no parameters."""
    if rows:
        connection.execute(statement, rows)


def among(connection: Connection, column: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
    """IN, for any number of values. A statement can have only 32,766 variables on SQLite, and twice that elsewhere."""
    listed = json.dumps(list(values))
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(listed).table_valued("value")))
    return column.in_(select(func.json_array_elements_text(cast(listed, String).cast(JSON))))


def put_row(connection: Connection, table: Table, row: Mapping[str, Any]) -> None:
    """Update the row with that primary key, or insert it."""
    found = update(table).where(*(key == row[key.name] for key in table.primary_key))
    # Setting the key, even to what it is, has SQLite search every table that refers to it, such as all jobs for a user.
    rest = {name: value for name, value in row.items() if name not in table.primary_key.columns}
    if not connection.execute(found, rest).rowcount:
        connection.execute(insert(table), row)
