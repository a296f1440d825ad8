"""A home's database as the commands reach it that work with no server: `backup`, `restore` and `doctor`."""

import contextlib
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from rayplex.core.errors import ConflictError, NotFoundError, UnavailableError
from rayplex.home import Home
from rayplex.store import copying, formats, schema, sqlite
from rayplex.store.failures import cause_of
from rayplex.store.lease import TERM_S, Lease
from rayplex.store.postgres import Postgres


class OfflineDatabase:
    def __init__(self, home: Home, url: str | None) -> None:
        home.require_database(bool(url))
        self._file = home.database
        self._postgres = Postgres(url) if url else None
        self.name = str(self._postgres or self._file)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        """This neither migrates it nor disturbs a server."""
        if not (self._postgres or self._file.exists()):
            raise NotFoundError(f"There is no database in {self._file.parent}. Check RAYPLEX_HOME.")
        with self._errors_named(), self._postgres.connect() if self._postgres else sqlite.connect(self._file) as opened:
            yield opened

    def snapshot(self, path: Path) -> None:
        """Into a new SQLite file."""
        with self.reading() as source:
            if self._postgres:
                copying.to_file(source, path)
            else:
                formats.require_in_use(source)
                source.rollback()
                source.connection.cursor().execute("VACUUM INTO ?", [str(path)])

    def require_empty(self) -> None:
        if self._postgres or self._file.exists():
            with self.reading() as connection:
                self._require_empty(connection)

    def fill_from(self, path: Path, just_before: Callable[[], None]) -> None:
        """All at once or not at all. The SQLite file at `path` has the latest format, and is used up."""
        if self._postgres is None:
            just_before()
            path.replace(self._file)
            return
        lease, give_up_at = Lease(self._postgres, f"restore/{secrets.token_hex(8)}"), time.monotonic() + TERM_S + 1
        while not lease.try_to_take():
            if time.monotonic() > give_up_at:
                raise ConflictError(f"A server is using the database {self.name}. Stop it first.")
            time.sleep(0.2)
        # With no renewals, a server that starts meanwhile takes the lease, and this transaction fails whole.
        with contextlib.ExitStack() as stack:
            stack.callback(lease.release)
            stack.enter_context(self._errors_named())
            with stack.enter_context(lease.connect()).begin() as transaction:
                self._require_empty(transaction.connection)
                formats.migrate(transaction.connection)
                copying.from_file(path, transaction.connection)
                just_before()

    def _require_empty(self, connection: Connection) -> None:
        if not self._postgres or (formats.require_known(connection) and connection.scalar(select(schema.server.c.id))):
            raise ConflictError(f"The database {self.name} is already in use, and restoring overwrites nothing.")

    @contextlib.contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            raise UnavailableError(f"The database {self.name} cannot be used: {cause_of(error)}") from error
