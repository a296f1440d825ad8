"""Published tasks that run as services, and indexes for the timeline and for one user's part of the audit log."""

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
    op.create_index(op.f("ix_holding_cluster_uid_until_ms"), "holding", ["cluster_uid", "until_ms"])
    op.create_index(op.f("ix_audit_log_user_id"), "audit_log", ["user", "id"])
