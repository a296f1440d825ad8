import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, select, text

from rayplex.core.errors import ConflictError
from rayplex.store import lease, schema
from rayplex.store.database import Database


def test_the_migrations_make_exactly_the_schema(database):
    def differences(connection):
        options = {"include_name": lambda name, *_: name != lease.TABLE}
        return compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata)

    assert database.transact(differences) == []


def test_a_database_from_a_newer_release_is_refused_untouched(database, place):
    def everything(connection):
        (found := MetaData()).reflect(connection)
        return {name: connection.execute(select(table)).all() for name, table in found.tables.items()}

    database.transact(lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    before = database.transact(everything)

    with pytest.raises(ConflictError, match="format 9999, from a newer Rayplex"):
        place.try_to_take() if isinstance(place, lease.Lease) else Database(place)
    assert database.transact(everything) == before
