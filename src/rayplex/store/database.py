"""The connection to the database, and its migrations."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event, insert, inspect, text, update
from sqlalchemy.exc import DatabaseError

from rayplex.core.errors import UnavailableError

MIGRATIONS = Path(__file__).parent / "migrations"

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self.engine = _sqlite_engine(path)
        # SQLite has one writer, and one thread keeps its flushes to disk off the event loop.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")
        try:
            self._connection = self.engine.connect()
            with self._connection.begin():
                _migrate(self._connection)
        except DatabaseError as error:
            raise UnavailableError(f"The database {path} cannot be opened: {error.orig}") from error

    async def run(self, work: Callable[Concatenate[Connection, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run `work` as one transaction, which is on disk when this returns."""

        def transaction() -> _T:
            with self._connection.begin():
                return work(self._connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()
        self.engine.dispose()


def execute_many(connection: Connection, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
    """With no rows, SQLAlchemy would run it once, with no parameters."""
    if rows:
        connection.execute(statement, rows)


def put_row(connection: Connection, table: Table, row: Mapping[str, Any]) -> None:
    """Update the row with that primary key, or insert it."""
    if not connection.execute(update(table).where(*(key == row[key.name] for key in table.primary_key)), row).rowcount:
        connection.execute(insert(table), row)


def _sqlite_engine(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)))

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Left to itself, the driver would run schema changes outside the transaction.
        connection.isolation_level = None
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "cache_size = -65536"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


def _migrate(connection: Connection) -> None:
    known = sorted(script.name.partition("_")[0] for script in (MIGRATIONS / "versions").glob("[0-9]*.py"))
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if current == known[-1]:
            return
        if current not in known:
            raise UnavailableError(f"The database has format {current}, from a newer Rayplex. Upgrade to open it.")

    # Imported here because most starts need no migration, and it would add a fifth of a second to each.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
