"""Copies a whole database between PostgreSQL and a SQLite file, which is the form that it has in a backup."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, Connection, MetaData, Table, event, func, insert, select

from rayplex.store import formats, schema, sqlite

_ROWS_AT_ONCE = 2000


def to_file(source: Connection, path: Path) -> None:
    """As of one moment, and in the format that it has: a backup before an upgrade must not migrate anything."""
    source.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
    with source.begin(), sqlite.connect(path) as target, target.begin():
        formats.migrate(target, formats.require_in_use(source))
        tables = MetaData()
        event.listen(tables, "column_reflect", _keep_nulls)
        tables.reflect(target, only=lambda name, _: name != "alembic_version")
        _copy(tables.sorted_tables, source, target)


def from_file(path: Path, target: Connection) -> None:
    """Both have the latest format."""
    with sqlite.connect(path) as source:
        _copy(schema.metadata.sorted_tables, source, target)
    for table in schema.metadata.sorted_tables:
        if (numbered := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, numbered.name)
            target.execute(select(func.setval(sequence, func.max(numbered))))


def _copy(tables: Iterable[Table], source: Connection, target: Connection) -> None:
    for table in tables:
        for rows in source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])


def _keep_nulls(_inspector: object, _table: Table, column: Any) -> None:
    if isinstance(column["type"], JSON):
        column["type"] = JSON(none_as_null=True)
