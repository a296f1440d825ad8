"""The tables. A change here needs a migration; a test checks that the two agree."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    MetaData,
    Table,
    UniqueConstraint,
    text,
)

from rayplex.core.metering import Account, Amounts
from rayplex.store.column_types import Whole, Words

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)
_LIVING = text("deleted_ms IS NULL")


def _ended(column: str) -> Index:
    """For finding what has expired. It leaves out the rows that are still changing."""
    where = text(f"{column} IS NOT NULL")
    return Index(None, column, sqlite_where=where, postgresql_where=where)


def _names_a_virtual_cluster(column: str) -> ForeignKeyConstraint:
    """Checked at the commit, so that many changes can be written in any order."""
    target = ["virtual_cluster.cluster_uid", "virtual_cluster.id"]
    return ForeignKeyConstraint(["cluster_uid", column], target, deferrable=True, initially="DEFERRED")


server = Table(
    "server",
    metadata,
    Column("id", Whole, primary_key=True),
    # Raised at each start, so that agents can refuse a server that has been replaced.
    Column("epoch", Whole, nullable=False),
    # For how many days each kind of history is kept. What it does not name is kept for ever.
    Column("retention", JSON(none_as_null=True)),
)

# Removed workspaces and users keep their rows, since history names them.
workspace = Table(
    "workspace",
    metadata,
    Column("name", Words, primary_key=True),
    # Null once it has been removed.
    Column("settings", JSON(none_as_null=True)),
)

user = Table(
    "user",
    metadata,
    Column("name", Words, primary_key=True),
    Column("server_admin", Boolean, nullable=False),
    Column("removed", Boolean, nullable=False),
)

role = Table(
    "role",
    metadata,
    Column("user_name", ForeignKey("user.name"), primary_key=True),
    Column("workspace", ForeignKey("workspace.name"), primary_key=True),
    Column("role", Words, nullable=False),
)

token = Table(
    "token",
    metadata,
    Column("id", Words, primary_key=True),
    Column("sha256", Words, nullable=False, unique=True),
    Column("user_name", ForeignKey("user.name"), nullable=False),
    Column("label", Words, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
)

secret = Table(
    "secret",
    metadata,
    Column("workspace", ForeignKey("workspace.name"), primary_key=True),
    Column("name", Words, primary_key=True),
    Column("owner", ForeignKey("user.name"), nullable=False),
    Column("shared", Boolean, nullable=False),
    Column("updated_ms", BigInteger, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Whole, primary_key=True),
    Column("at_ms", BigInteger, nullable=False, index=True),
    Column("user", Words, nullable=False),
    Column("workspace", Words),
    Column("action", Words, nullable=False),
    Column("target", Words, nullable=False),
    Column("details", JSON, nullable=False),
    Index(None, "workspace", "id"),
    Index(None, "user", "id"),
)

cluster = Table(
    "cluster",
    metadata,
    Column("uid", Words, primary_key=True),
    Column("workspace", ForeignKey("workspace.name"), nullable=False),
    Column("name", Words, nullable=False),
    Column("phase", Words, nullable=False),
    # Its spec, but for the worker groups.
    Column("settings", JSON, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
    Column("deleted_ms", BigInteger),
    # No foreign key: a cluster whose run has gone is an orphan.
    Column("run_uid", Words),
    # The address, token and certificate of an attached cluster's agent.
    Column("attached", JSON(none_as_null=True)),
    Column("prices", JSON, nullable=False),
    # Machines, each with its deadline.
    Column("cordons", JSON, nullable=False),
    # Limited virtual clusters that have been removed, each with when.
    Column("sealed", JSON, nullable=False),
    Column("metered_until_ms", BigInteger),
    Index(None, "workspace", "name", unique=True, sqlite_where=_LIVING, postgresql_where=_LIVING),
)

worker_group = Table(
    "worker_group",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("name", Words, primary_key=True),
    Column("count", Whole, nullable=False),
    Column("max_count", Whole),
    Column("cpus", Float, nullable=False),
    Column("memory", BigInteger),
    Column("resources", JSON, nullable=False),
)

virtual_cluster = Table(
    "virtual_cluster",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("id", Words, primary_key=True),
    Column("parent_id", Words),
    Column("kind", Words, nullable=False),
    Column("divisible", Boolean, nullable=False),
    Column("tag", Whole, nullable=False),
    Column("revision", BigInteger, nullable=False),
    # The settings that differ from their defaults.
    Column("policy", JSON, nullable=False),
    # No child outlives its parent.
    _names_a_virtual_cluster("parent_id"),
    Index(None, "cluster_uid", "parent_id"),
    # Two clusters with one tag would run each other's work.
    UniqueConstraint("cluster_uid", "tag"),
)

node = Table(
    "node",
    metadata,
    Column("cluster_uid", Words, primary_key=True),
    Column("id", Words, primary_key=True),
    Column("type", Words, nullable=False),
    Column("hostname", Words, nullable=False),
    Column("holder", Words, nullable=False),
    Column("alive", Boolean, nullable=False),
    Column("drain", JSON(none_as_null=True)),
    # Every node has exactly one holder, and it exists.
    _names_a_virtual_cluster("holder"),
    Index(None, "cluster_uid", "holder"),
)

# Who held which node, and when. It outlives both, so it names them without foreign keys.
holding = Table(
    "holding",
    metadata,
    Column("id", Whole, primary_key=True),
    Column("cluster_uid", ForeignKey("cluster.uid"), nullable=False),
    Column("node_id", Words, nullable=False),
    Column("node_type", Words, nullable=False),
    Column("holder", Words, nullable=False),
    Column("cause", Words, nullable=False),
    Column("from_ms", BigInteger, nullable=False),
    Column("until_ms", BigInteger),
    Index(None, "cluster_uid", "node_id", "until_ms"),
    Index(None, "cluster_uid", "until_ms"),
    _ended("until_ms"),
)

job = Table(
    "job",
    metadata,
    Column("uid", Words, primary_key=True),
    Column("cluster_uid", ForeignKey("cluster.uid"), nullable=False),
    Column("submission_id", Words, nullable=False),
    Column("user_name", ForeignKey("user.name"), nullable=False),
    Column("submitted_to", Words, nullable=False),
    Column("submitted_ns", BigInteger, nullable=False),
    Column("request", JSON, nullable=False),
    Column("packages", JSON, nullable=False),
    Column("status", Words, nullable=False),
    # Its terms, progress and latest attempt.
    Column("state", JSON, nullable=False),
    Column("ended_ms", BigInteger),
    UniqueConstraint("cluster_uid", "submission_id"),
    Index(None, "cluster_uid", "submitted_ns"),
    Index(None, "cluster_uid", "submitted_to", "submitted_ns"),
    Index(None, "cluster_uid", "status", "submitted_ns"),
    _ended("ended_ms"),
)

attempt = Table(
    "attempt",
    metadata,
    Column("job_uid", ForeignKey("job.uid", ondelete="CASCADE"), primary_key=True),
    Column("number", Whole, primary_key=True),
    # Ray refuses an id that it has seen, which is what keeps an attempt from starting twice.
    Column("ray_submission_id", Words, nullable=False, unique=True),
    Column("started_ms", BigInteger, nullable=False),
    Column("ray_job_id", Words, index=True),
)

# What happened to each virtual cluster and job. A job's events are also its virtual cluster's, and outlive both.
event = Table(
    "event",
    metadata,
    Column("id", Whole, primary_key=True),
    Column("cluster_uid", ForeignKey("cluster.uid"), nullable=False),
    Column("at_ms", BigInteger, nullable=False, index=True),
    Column("virtual_cluster_id", Words, nullable=False),
    Column("submission_id", Words),
    Column("job_uid", Words, index=True),
    Column("message", Words, nullable=False),
    Index(None, "cluster_uid", "virtual_cluster_id", "id"),
)

usage = Table(
    "usage",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("hour_ms", BigInteger, primary_key=True),
    *(Column(name, Words, primary_key=True) for name in Account._fields),
    *(Column(name, Float, nullable=False) for name in Amounts._fields),
)

# Each user's decayed use, for fair share.
recent_use = Table(
    "recent_use",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("user_name", ForeignKey("user.name"), primary_key=True),
    Column("use", JSON, nullable=False),
)

package = Table(
    "package",
    metadata,
    Column("workspace", ForeignKey("workspace.name"), primary_key=True),
    Column("name", Words, primary_key=True),
    Column("sha256", Words, nullable=False),
    Column("used_ms", BigInteger, nullable=False),
)

idempotency_key = Table(
    "idempotency_key",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("user_name", ForeignKey("user.name"), primary_key=True),
    Column("key", Words, primary_key=True),
    Column("job_uid", ForeignKey("job.uid", ondelete="CASCADE"), nullable=False, index=True),
)

task = Table(
    "task",
    metadata,
    Column("workspace", ForeignKey("workspace.name"), primary_key=True),
    Column("name", Words, primary_key=True),
    # Its kept versions, and when it runs next.
    Column("state", JSON, nullable=False),
)

service = Table(
    "service",
    metadata,
    Column("workspace", Words, primary_key=True),
    Column("task", Words, primary_key=True),
    Column("state", JSON, nullable=False),
    # No RayService is left running with no task to show it.
    ForeignKeyConstraint(["workspace", "task"], ["task.workspace", "task.name"]),
)

run = Table(
    "run",
    metadata,
    Column("uid", Words, primary_key=True),
    Column("workspace", Words, nullable=False),
    Column("task", Words, nullable=False),
    Column("number", Whole, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
    # Whether it is unfinished, or has yet to be cleaned up.
    Column("active", Boolean, nullable=False, index=True),
    Column("state", JSON, nullable=False),
    ForeignKeyConstraint(["workspace", "task"], ["task.workspace", "task.name"], ondelete="CASCADE"),
    UniqueConstraint("workspace", "task", "number"),
    Index(None, "workspace", "created_ms"),
)
