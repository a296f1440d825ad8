"""A SQLite database in a file."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, NullPool, create_engine, event

_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "cache_size = -65536",
    # The log grows for as long as a backup reads, and would otherwise stay that large.
    f"journal_size_limit = {64 * 2**20}",
)


def connect(path: Path) -> Connection:
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"check_same_thread": False},
        poolclass=NullPool,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Left to itself, the driver would run schema changes outside the transaction.
        connection.isolation_level = None
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # SQLite leaves a transaction open when its COMMIT fails, and SQLAlchemy takes it to be over.
        connection.connection.rollback()
        connection.exec_driver_sql("BEGIN")

    return engine.connect()


def damage(connection: Connection) -> str | None:
    found = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
    return None if found == "ok" else " ".join(str(found).split())
