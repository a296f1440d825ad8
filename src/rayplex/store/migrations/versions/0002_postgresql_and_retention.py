"""On PostgreSQL, numbers as wide and text in the same order as on SQLite. On both, what retention needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TABLES = (
    *("attempt", "audit_log", "cluster", "event", "holding", "idempotency_key", "job", "node", "package", "recent_use"),
    *("role", "run", "secret", "server", "task", "token", "usage", "user", "virtual_cluster", "worker_group"),
    "workspace",
)


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        _match_sqlite()
    # It stays null in a database that is already in use, which so goes on keeping everything.
    op.add_column("server", sa.Column("retention", sa.JSON(none_as_null=True), nullable=True))
    for table in ("audit_log", "event"):
        op.create_index(op.f(f"ix_{table}_at_ms"), table, ["at_ms"])
    for table, column in (("holding", "until_ms"), ("job", "ended_ms")):
        ended = sa.text(f"{column} IS NOT NULL")
        op.create_index(op.f(f"ix_{table}_{column}"), table, [column], sqlite_where=ended, postgresql_where=ended)


def _match_sqlite() -> None:
    wanted = {"INTEGER": "bigint", "VARCHAR": 'varchar COLLATE "C"'}
    for (_, table), columns in sa.inspect(op.get_bind()).get_multi_columns(filter_names=_TABLES).items():
        types = {column["name"]: wanted.get(str(column["type"])) for column in columns}
        changes = ", ".join(f'ALTER "{name}" TYPE {kind}' for name, kind in types.items() if kind)
        op.execute(f'ALTER TABLE "{table}" {changes}')
    for table in ("audit_log", "event", "holding"):
        op.execute(f"ALTER SEQUENCE {table}_id_seq AS bigint")
