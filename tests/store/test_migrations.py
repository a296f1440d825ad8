import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rayplex.core.errors import UnavailableError
from rayplex.store import schema
from rayplex.store.database import Database


def test_the_migrations_make_exactly_the_schema(tmp_path):
    with closing(Database(tmp_path / "db")) as database, database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_from_a_newer_release_is_refused_untouched(tmp_path):
    path = tmp_path / "db"
    Database(path).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()

    with pytest.raises(UnavailableError, match="format 9999, from a newer Rayplex"):
        Database(path)
    assert path.read_bytes() == before
