"""A whole Ray cluster: its shape and its status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from rayplex.core.errors import ConflictError
from rayplex.core.names import check_name, invalid

MAX_LOCAL_WORKERS = 64
MAX_NODE_CPUS = 1024
FIRST_SERVE_PORT, SERVE_PORT_PAIRS = 20_000, 6_000


class ClusterStatus(str, Enum):
    STARTING = "STARTING"
    READY = "READY"
    UNHEALTHY = "UNHEALTHY"
    SUSPENDED = "SUSPENDED"


@dataclass(frozen=True)
class WorkerGroup:
    """Workers of one node type."""

    name: str
    count: int
    cpus: int
    resources: Mapping[str, float] = field(default_factory=dict)
    """GPUs, as `GPU`, and custom resources."""
    max_count: int | None = None
    """With this, the group grows with demand, and `count` is its minimum."""

    @property
    def most(self) -> int:
        return self.count if self.max_count is None else self.max_count


@dataclass(frozen=True)
class AgentAddress:
    url: str
    token: str
    ca_certificate: str | None = None
    """In PEM, for an agent whose certificate the system does not trust."""


@dataclass(frozen=True)
class Cluster:
    uid: str
    workspace: str
    name: str
    worker_groups: tuple[WorkerGroup, ...]
    suspended: bool
    attached: AgentAddress | None = None
    """Where the agent is, for a cluster whose nodes someone else runs. Suspended, such a cluster is detached."""
    prices: Mapping[str, float] = field(default_factory=dict)
    """Of one node for one hour, by type."""

    def serve_port(self, tag: int) -> int:
        """Of a virtual cluster's HTTP ingress; gRPC has the next. Both are below the ports that Linux hands out."""
        return FIRST_SERVE_PORT + 2 * ((int(self.uid, 16) + tag) % SERVE_PORT_PAIRS)

    @property
    def most_workers(self) -> int:
        return sum(group.most for group in self.worker_groups)


def check_groups(groups: Sequence[WorkerGroup], running: Sequence[WorkerGroup]) -> None:
    """Check a new shape. The workers that are `running` may be added to, but neither removed nor changed."""
    wanted = {group.name: group for group in groups}
    if len(wanted) != len(groups):
        raise invalid("a node type is named twice.")
    for group in groups:
        check_name("node type", group.name)
        if group.count < 0:
            raise invalid(f"the count of {group.name} is {group.count}, and cannot be negative.")
        if group.most < group.count:
            raise invalid(f"the maximum of {group.name} is {group.most}, below its minimum of {group.count}.")
        if not 1 <= group.cpus <= MAX_NODE_CPUS:
            raise invalid(f"a node has from 1 to {MAX_NODE_CPUS} CPUs, not {group.cpus}.")
        for name, amount in group.resources.items():
            if (
                name in ("CPU", "memory", "object_store_memory")
                or name.startswith(("rayplex_", "node:"))
                or "_group_" in name
            ):
                raise invalid(f"{name} cannot be given as a node's resource.")
            check_name("resource name", name)
            if not 0 < amount <= 10**9 or (name == "GPU" and (amount != int(amount) or amount > 64)):
                raise invalid(f"a node cannot have {amount:g} {name}.")
    if sum(group.most for group in groups) > MAX_LOCAL_WORKERS:
        raise invalid(f"a local cluster has at most {MAX_LOCAL_WORKERS} workers.")
    for old in running:
        new = wanted.get(old.name)
        if old.most and (new is None or new.most < old.most or (new.cpus, new.resources) != (old.cpus, old.resources)):
            raise ConflictError(
                f"The cluster is running with up to {old.most} of type {old.name} at {old.cpus} CPUs each. Nodes can "
                "be added while it runs; to remove or change any, stop it first with `rayplex down`."
            )
