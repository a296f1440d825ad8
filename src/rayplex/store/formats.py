"""The formats that a database has had, and migrating from one to the next."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from rayplex.core.errors import ConflictError, NotFoundError

_MIGRATIONS = Path(__file__).parent / "migrations"
KNOWN = sorted(script.name.partition("_")[0] for script in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def require_known(connection: Connection) -> str | None:
    """Returns the database's format, or None if it is empty."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if found not in KNOWN:
        raise ConflictError(f"The database has format {found}, from a newer Rayplex. Upgrade to open it.")
    return found


def require_in_use(connection: Connection) -> str:
    if (found := require_known(connection)) is None:
        raise NotFoundError("The database is empty: no server has used it yet.")
    return found


def migrate(connection: Connection, to: str = KNOWN[-1]) -> None:
    if require_known(connection) == to:
        return

    # Imported here because most starts need no migration, and it would add a fifth of a second to each.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, to)
