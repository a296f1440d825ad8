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
    Integer,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

from rayplex.core.metering import Account, Amounts

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _names_a_virtual_cluster(column: str) -> ForeignKeyConstraint:
    """Checked at the commit, so that many changes can be written in any order."""
    target = ["virtual_cluster.cluster_uid", "virtual_cluster.id"]
    return ForeignKeyConstraint(["cluster_uid", column], target, deferrable=True, initially="DEFERRED")


server = Table(
    "server",
    metadata,
    Column("id", Integer, primary_key=True),
    # Raised at each start, so that agents can refuse a server that has been replaced.
    Column("epoch", Integer, nullable=False),
)

workspace = Table(
    "workspace",
    metadata,
    Column("name", String, primary_key=True),
    Column("backend", String, nullable=False),
)

user = Table(
    "user",
    metadata,
    Column("name", String, primary_key=True),
)

token = Table(
    "token",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("user_name", ForeignKey("user.name"), nullable=False),
)

cluster = Table(
    "cluster",
    metadata,
    Column("uid", String, primary_key=True),
    Column("workspace", ForeignKey("workspace.name"), nullable=False),
    Column("name", String, nullable=False),
    Column("suspended", Boolean, nullable=False),
    # The address, token and certificate of an attached cluster's agent.
    Column("attached", JSON(none_as_null=True)),
    Column("prices", JSON, nullable=False),
    # Machines, each with its deadline.
    Column("cordons", JSON, nullable=False),
    Column("metered_until_ms", BigInteger),
    UniqueConstraint("workspace", "name"),
)

worker_group = Table(
    "worker_group",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("name", String, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("max_count", Integer),
    Column("cpus", Integer, nullable=False),
    Column("resources", JSON, nullable=False),
)

virtual_cluster = Table(
    "virtual_cluster",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("id", String, primary_key=True),
    Column("parent_id", String),
    Column("kind", String, nullable=False),
    Column("divisible", Boolean, nullable=False),
    Column("tag", Integer, nullable=False),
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
    Column("cluster_uid", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("type", String, nullable=False),
    Column("hostname", String, nullable=False),
    Column("holder", String, nullable=False),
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
    Column("id", Integer, primary_key=True),
    Column("cluster_uid", ForeignKey("cluster.uid"), nullable=False),
    Column("node_id", String, nullable=False),
    Column("node_type", String, nullable=False),
    Column("holder", String, nullable=False),
    Column("cause", String, nullable=False),
    Column("from_ms", BigInteger, nullable=False),
    Column("until_ms", BigInteger),
    Index(None, "cluster_uid", "node_id", "until_ms"),
)

job = Table(
    "job",
    metadata,
    Column("uid", String, primary_key=True),
    Column("cluster_uid", ForeignKey("cluster.uid"), nullable=False),
    Column("submission_id", String, nullable=False),
    Column("user_name", ForeignKey("user.name"), nullable=False),
    Column("submitted_to", String, nullable=False),
    Column("submitted_ns", BigInteger, nullable=False),
    Column("request", JSON, nullable=False),
    Column("packages", JSON, nullable=False),
    Column("status", String, nullable=False),
    # Its terms, progress and latest attempt.
    Column("state", JSON, nullable=False),
    Column("ended_ms", BigInteger),
    UniqueConstraint("cluster_uid", "submission_id"),
    Index(None, "cluster_uid", "submitted_ns"),
    Index(None, "cluster_uid", "submitted_to", "submitted_ns"),
    Index(None, "cluster_uid", "status", "submitted_ns"),
)

attempt = Table(
    "attempt",
    metadata,
    Column("job_uid", ForeignKey("job.uid", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    # Ray refuses an id that it has seen, which is what keeps an attempt from starting twice.
    Column("ray_submission_id", String, nullable=False, unique=True),
    Column("started_ms", BigInteger, nullable=False),
    Column("ray_job_id", String, index=True),
)

# What happened to each virtual cluster and job. A job's events are also its virtual cluster's, and outlive both.
event = Table(
    "event",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cluster_uid", ForeignKey("cluster.uid"), nullable=False),
    Column("at_ms", BigInteger, nullable=False),
    Column("virtual_cluster_id", String, nullable=False),
    Column("submission_id", String),
    Column("job_uid", String, index=True),
    Column("message", String, nullable=False),
    Index(None, "cluster_uid", "virtual_cluster_id", "id"),
)

usage = Table(
    "usage",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("hour_ms", BigInteger, primary_key=True),
    *(Column(name, String, primary_key=True) for name in Account._fields),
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
    Column("name", String, primary_key=True),
    Column("sha256", String, nullable=False),
)

idempotency_key = Table(
    "idempotency_key",
    metadata,
    Column("cluster_uid", ForeignKey("cluster.uid"), primary_key=True),
    Column("user_name", ForeignKey("user.name"), primary_key=True),
    Column("key", String, primary_key=True),
    Column("job_uid", ForeignKey("job.uid", ondelete="CASCADE"), nullable=False, index=True),
)
