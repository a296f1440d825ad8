"""Published tasks that run as services."""

import sqlalchemy as sa
from alembic import op

from rayplex.store.column_types import Words

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "service",
        sa.Column("workspace", Words(), nullable=False),
        sa.Column("task", Words(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace", "task"], ["task.workspace", "task.name"], name=op.f("fk_service_workspace_task")
        ),
        sa.PrimaryKeyConstraint("workspace", "task", name=op.f("pk_service")),
    )
