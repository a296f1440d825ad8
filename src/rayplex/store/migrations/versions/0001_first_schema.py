"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit_log",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("workspace", sa.String(), nullable=True),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("target", sa.String(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_log")),
    )
    op.create_index(op.f("ix_audit_log_workspace_id"), "audit_log", ["workspace", "id"], unique=False)
    op.create_table(
        "server",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_server")),
    )
    op.create_table(
        "user",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("server_admin", sa.Boolean(), nullable=False),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_user")),
    )
    op.create_table(
        "workspace",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("settings", sa.JSON(none_as_null=True), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_workspace")),
    )
    op.create_table(
        "cluster",
        sa.Column("uid", sa.String(), nullable=False),
        sa.Column("workspace", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("phase", sa.String(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("deleted_ms", sa.BigInteger(), nullable=True),
        sa.Column("run_uid", sa.String(), nullable=True),
        sa.Column("attached", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("prices", sa.JSON(), nullable=False),
        sa.Column("cordons", sa.JSON(), nullable=False),
        sa.Column("sealed", sa.JSON(), nullable=False),
        sa.Column("metered_until_ms", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["workspace"], ["workspace.name"], name=op.f("fk_cluster_workspace")),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_cluster")),
    )
    op.create_index(
        op.f("ix_cluster_workspace_name"),
        "cluster",
        ["workspace", "name"],
        unique=True,
        sqlite_where=sa.text("deleted_ms IS NULL"),
        postgresql_where=sa.text("deleted_ms IS NULL"),
    )
    op.create_table(
        "package",
        sa.Column("workspace", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("used_ms", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["workspace"], ["workspace.name"], name=op.f("fk_package_workspace")),
        sa.PrimaryKeyConstraint("workspace", "name", name=op.f("pk_package")),
    )
    op.create_table(
        "role",
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("workspace", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["user_name"], ["user.name"], name=op.f("fk_role_user_name")),
        sa.ForeignKeyConstraint(["workspace"], ["workspace.name"], name=op.f("fk_role_workspace")),
        sa.PrimaryKeyConstraint("user_name", "workspace", name=op.f("pk_role")),
    )
    op.create_table(
        "secret",
        sa.Column("workspace", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("updated_ms", sa.BigInteger(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["owner"], ["user.name"], name=op.f("fk_secret_owner")),
        sa.ForeignKeyConstraint(["workspace"], ["workspace.name"], name=op.f("fk_secret_workspace")),
        sa.PrimaryKeyConstraint("workspace", "name", name=op.f("pk_secret")),
    )
    op.create_table(
        "task",
        sa.Column("workspace", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["workspace"], ["workspace.name"], name=op.f("fk_task_workspace")),
        sa.PrimaryKeyConstraint("workspace", "name", name=op.f("pk_task")),
    )
    op.create_table(
        "token",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["user_name"], ["user.name"], name=op.f("fk_token_user_name")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_token")),
        sa.UniqueConstraint("sha256", name=op.f("uq_token_sha256")),
    )
    op.create_table(
        "event",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
        sa.Column("virtual_cluster_id", sa.String(), nullable=False),
        sa.Column("submission_id", sa.String(), nullable=True),
        sa.Column("job_uid", sa.String(), nullable=True),
        sa.Column("message", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_event_cluster_uid")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_event")),
    )
    op.create_index(
        op.f("ix_event_cluster_uid_virtual_cluster_id_id"),
        "event",
        ["cluster_uid", "virtual_cluster_id", "id"],
        unique=False,
    )
    op.create_index(op.f("ix_event_job_uid"), "event", ["job_uid"], unique=False)
    op.create_table(
        "holding",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("node_id", sa.String(), nullable=False),
        sa.Column("node_type", sa.String(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("from_ms", sa.BigInteger(), nullable=False),
        sa.Column("until_ms", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_holding_cluster_uid")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_holding")),
    )
    op.create_index(
        op.f("ix_holding_cluster_uid_node_id_until_ms"), "holding", ["cluster_uid", "node_id", "until_ms"], unique=False
    )
    op.create_table(
        "job",
        sa.Column("uid", sa.String(), nullable=False),
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("submission_id", sa.String(), nullable=False),
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("submitted_to", sa.String(), nullable=False),
        sa.Column("submitted_ns", sa.BigInteger(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("packages", sa.JSON(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("ended_ms", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_job_cluster_uid")),
        sa.ForeignKeyConstraint(["user_name"], ["user.name"], name=op.f("fk_job_user_name")),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_job")),
        sa.UniqueConstraint("cluster_uid", "submission_id", name=op.f("uq_job_cluster_uid_submission_id")),
    )
    op.create_index(
        op.f("ix_job_cluster_uid_status_submitted_ns"), "job", ["cluster_uid", "status", "submitted_ns"], unique=False
    )
    op.create_index(op.f("ix_job_cluster_uid_submitted_ns"), "job", ["cluster_uid", "submitted_ns"], unique=False)
    op.create_index(
        op.f("ix_job_cluster_uid_submitted_to_submitted_ns"),
        "job",
        ["cluster_uid", "submitted_to", "submitted_ns"],
        unique=False,
    )
    op.create_table(
        "recent_use",
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("use", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_recent_use_cluster_uid")),
        sa.ForeignKeyConstraint(["user_name"], ["user.name"], name=op.f("fk_recent_use_user_name")),
        sa.PrimaryKeyConstraint("cluster_uid", "user_name", name=op.f("pk_recent_use")),
    )
    op.create_table(
        "run",
        sa.Column("uid", sa.String(), nullable=False),
        sa.Column("workspace", sa.String(), nullable=False),
        sa.Column("task", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace", "task"],
            ["task.workspace", "task.name"],
            name=op.f("fk_run_workspace_task"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_run")),
        sa.UniqueConstraint("workspace", "task", "number", name=op.f("uq_run_workspace_task_number")),
    )
    op.create_index(op.f("ix_run_active"), "run", ["active"], unique=False)
    op.create_index(op.f("ix_run_workspace_created_ms"), "run", ["workspace", "created_ms"], unique=False)
    op.create_table(
        "usage",
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("hour_ms", sa.BigInteger(), nullable=False),
        sa.Column("virtual_cluster_id", sa.String(), nullable=False),
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("node_type", sa.String(), nullable=False),
        sa.Column("node_held", sa.Float(), nullable=False),
        sa.Column("node_used", sa.Float(), nullable=False),
        sa.Column("cpu_held", sa.Float(), nullable=False),
        sa.Column("cpu_used", sa.Float(), nullable=False),
        sa.Column("gpu_held", sa.Float(), nullable=False),
        sa.Column("gpu_used", sa.Float(), nullable=False),
        sa.Column("jobs_started", sa.Float(), nullable=False),
        sa.Column("queue_wait", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_usage_cluster_uid")),
        sa.PrimaryKeyConstraint(
            "cluster_uid", "hour_ms", "virtual_cluster_id", "user", "node_type", name=op.f("pk_usage")
        ),
    )
    op.create_table(
        "virtual_cluster",
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("parent_id", sa.String(), nullable=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("divisible", sa.Boolean(), nullable=False),
        sa.Column("tag", sa.Integer(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["cluster_uid", "parent_id"],
            ["virtual_cluster.cluster_uid", "virtual_cluster.id"],
            name=op.f("fk_virtual_cluster_cluster_uid_parent_id"),
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_virtual_cluster_cluster_uid")),
        sa.PrimaryKeyConstraint("cluster_uid", "id", name=op.f("pk_virtual_cluster")),
        sa.UniqueConstraint("cluster_uid", "tag", name=op.f("uq_virtual_cluster_cluster_uid_tag")),
    )
    op.create_index(
        op.f("ix_virtual_cluster_cluster_uid_parent_id"), "virtual_cluster", ["cluster_uid", "parent_id"], unique=False
    )
    op.create_table(
        "worker_group",
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("max_count", sa.Integer(), nullable=True),
        sa.Column("cpus", sa.Float(), nullable=False),
        sa.Column("memory", sa.BigInteger(), nullable=True),
        sa.Column("resources", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_worker_group_cluster_uid")),
        sa.PrimaryKeyConstraint("cluster_uid", "name", name=op.f("pk_worker_group")),
    )
    op.create_table(
        "attempt",
        sa.Column("job_uid", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("ray_submission_id", sa.String(), nullable=False),
        sa.Column("started_ms", sa.BigInteger(), nullable=False),
        sa.Column("ray_job_id", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["job_uid"], ["job.uid"], name=op.f("fk_attempt_job_uid"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_uid", "number", name=op.f("pk_attempt")),
        sa.UniqueConstraint("ray_submission_id", name=op.f("uq_attempt_ray_submission_id")),
    )
    op.create_index(op.f("ix_attempt_ray_job_id"), "attempt", ["ray_job_id"], unique=False)
    op.create_table(
        "idempotency_key",
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("user_name", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("job_uid", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["cluster_uid"], ["cluster.uid"], name=op.f("fk_idempotency_key_cluster_uid")),
        sa.ForeignKeyConstraint(["job_uid"], ["job.uid"], name=op.f("fk_idempotency_key_job_uid"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_name"], ["user.name"], name=op.f("fk_idempotency_key_user_name")),
        sa.PrimaryKeyConstraint("cluster_uid", "user_name", "key", name=op.f("pk_idempotency_key")),
    )
    op.create_index(op.f("ix_idempotency_key_job_uid"), "idempotency_key", ["job_uid"], unique=False)
    op.create_table(
        "node",
        sa.Column("cluster_uid", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("type", sa.String(), nullable=False),
        sa.Column("hostname", sa.String(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("alive", sa.Boolean(), nullable=False),
        sa.Column("drain", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["cluster_uid", "holder"],
            ["virtual_cluster.cluster_uid", "virtual_cluster.id"],
            name=op.f("fk_node_cluster_uid_holder"),
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("cluster_uid", "id", name=op.f("pk_node")),
    )
    op.create_index(op.f("ix_node_cluster_uid_holder"), "node", ["cluster_uid", "holder"], unique=False)
