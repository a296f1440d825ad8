"""A whole Ray cluster: its shape and its status."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from rayplex.core.errors import ConflictError
from rayplex.core.names import check_name, invalid

MAX_LOCAL_WORKERS = 64
MAX_NODE_CPUS = 1024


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


@dataclass(frozen=True)
class Cluster:
    uid: str
    workspace: str
    name: str
    worker_groups: tuple[WorkerGroup, ...]
    suspended: bool

    @property
    def desired_workers(self) -> int:
        return 0 if self.suspended else sum(group.count for group in self.worker_groups)


def check_groups(groups: Sequence[WorkerGroup], running: Sequence[WorkerGroup]) -> None:
    """Check a new shape. The workers that are `running` may be added to, but neither removed nor changed."""
    wanted = {group.name: group for group in groups}
    if len(wanted) != len(groups):
        raise invalid("a node type is named twice.")
    for group in groups:
        check_name("node type", group.name)
        if group.count < 0:
            raise invalid(f"the count of {group.name} is {group.count}, and cannot be negative.")
        if not 1 <= group.cpus <= MAX_NODE_CPUS:
            raise invalid(f"a node has from 1 to {MAX_NODE_CPUS} CPUs, not {group.cpus}.")
    if sum(group.count for group in groups) > MAX_LOCAL_WORKERS:
        raise invalid(f"a local cluster has at most {MAX_LOCAL_WORKERS} workers.")
    for old in running:
        new = wanted.get(old.name)
        if old.count and (new is None or new.count < old.count or new.cpus != old.cpus):
            raise ConflictError(
                f"The cluster is running with {old.count} of type {old.name} at {old.cpus} CPUs each. Nodes can be "
                "added while it runs; to remove or change any, stop it first with `rayplex down`."
            )
