"""A whole Ray cluster: its shape and its status."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from rayplex.core.errors import ConflictError
from rayplex.core.names import check_name, invalid
from rayplex.core.policy import MAX_COUNT, MAX_SECONDS, check_range

MAX_LOCAL_WORKERS = 64
MAX_NODE_CPUS = 1024
MIN_MEMORY = 256 * 2**20
FIRST_SERVE_PORT, SERVE_PORT_PAIRS = 20_000, 6_000


class ClusterStatus(str, Enum):
    CREATING = "CREATING"
    STARTING = "STARTING"
    READY = "READY"
    UNHEALTHY = "UNHEALTHY"
    STOPPING = "STOPPING"
    SUSPENDED = "SUSPENDED"
    DELETING = "DELETING"


class ClusterType(str, Enum):
    STANDALONE = "standalone"
    MANAGED = "rayjob-managed"
    ATTACHED = "attached"


@dataclass(frozen=True)
class WorkerGroup:
    """Workers of one node type. The amounts are those of each."""

    name: str
    count: int
    cpus: float
    resources: Mapping[str, float] = field(default_factory=dict)
    """GPUs, as `GPU`, and custom resources."""
    max_count: int | None = None
    """With this, the group grows with demand, and `count` is its minimum."""
    memory: int | None = None

    @property
    def most(self) -> int:
        return self.count if self.max_count is None else self.max_count

    @property
    def ray_cpus(self) -> int:
        return math.ceil(self.cpus)


DEFAULT_GROUP = WorkerGroup("default", count=1, cpus=2)


@dataclass(frozen=True)
class ClusterSpec:
    """Where a field is None, the workspace or the backend chooses."""

    worker_groups: Sequence[WorkerGroup] = ()
    ray_version: str | None = None
    image: str | None = None
    head_cpus: float | None = None
    head_memory: int | None = None
    idle_suspend_s: float | None = None

    @property
    def has_gpus(self) -> bool:
        return any(group.resources.get("GPU") for group in self.worker_groups)

    @property
    def autoscales(self) -> bool:
        return any(group.max_count is not None for group in self.worker_groups)

    @property
    def most_workers(self) -> int:
        return sum(group.most for group in self.worker_groups)


@dataclass(frozen=True)
class AgentAddress:
    url: str
    token: str = field(repr=False)
    ca_certificate: str | None = None
    """In PEM, for an agent whose certificate the system does not trust."""


@dataclass(frozen=True)
class Cluster:
    uid: str
    workspace: str
    name: str
    spec: ClusterSpec
    phase: ClusterStatus
    """What was last asked for. A phase that is under way is taken up again after a crash; UNHEALTHY is never stored."""
    created_ms: int = 0
    attached: AgentAddress | None = None
    """Where the agent is, for a cluster whose nodes someone else runs. Suspended, such a cluster is detached."""
    run_uid: str | None = None
    """The run that owns it."""
    prices: Mapping[str, float] = field(default_factory=dict)
    """Of one node for one hour, by type."""

    @property
    def type(self) -> ClusterType:
        return (
            ClusterType.ATTACHED if self.attached else ClusterType.MANAGED if self.run_uid else ClusterType.STANDALONE
        )

    @property
    def suspended(self) -> bool:
        return self.phase is ClusterStatus.SUSPENDED

    @property
    def starting(self) -> bool:
        return self.phase in (ClusterStatus.CREATING, ClusterStatus.STARTING)

    @property
    def halting(self) -> bool:
        return self.phase in (ClusterStatus.STOPPING, ClusterStatus.SUSPENDED, ClusterStatus.DELETING)

    def serve_port(self, tag: int) -> int:
        """Of a virtual cluster's HTTP ingress; gRPC has the next. Both are below the ports that Linux hands out."""
        return FIRST_SERVE_PORT + 2 * ((int(self.uid, 16) + tag) % SERVE_PORT_PAIRS)


def check_spec(spec: ClusterSpec) -> None:
    """What holds on every backend."""
    if not spec.worker_groups:
        raise invalid("worker_groups is empty, and the head runs no jobs.")
    if len({group.name for group in spec.worker_groups}) != len(spec.worker_groups):
        raise invalid("a node type is named twice.")
    for group in spec.worker_groups:
        _check_group(group)
    if spec.ray_version is not None and not re.fullmatch(r"\d+\.\d+\.\d+[\w.]{0,20}", spec.ray_version):
        raise invalid(f"ray_version must be like 2.61.0, not {spec.ray_version[:100]!r}.")
    check_image("image", spec.image)
    _check_memory("head_memory", spec.head_memory)
    for name, least, most in (
        ("head_cpus", 0.001, MAX_NODE_CPUS),
        ("idle_suspend_s", 1, MAX_SECONDS),
    ):
        if (value := getattr(spec, name)) is not None:
            check_range(name, value, least, most)


def check_image(what: str, image: str | None) -> None:
    if image is not None and not re.fullmatch(r"[a-zA-Z0-9][\w.:/@-]{0,500}", image, re.ASCII):
        raise invalid(f"{what} must be like rayproject/ray:2.61.0, not {image[:100]!r}.")


def check_local_size(spec: ClusterSpec) -> None:
    if spec.most_workers > MAX_LOCAL_WORKERS:
        raise invalid(f"a local cluster has at most {MAX_LOCAL_WORKERS} workers.")


def check_live_change(running: ClusterSpec, new: ClusterSpec) -> None:
    """While a cluster runs, it can get new node types and other counts, and nothing else."""
    wanted = {group.name: (group.cpus, group.memory, group.resources) for group in new.worker_groups}
    for old in running.worker_groups:
        if old.most and wanted.get(old.name) != (old.cpus, old.memory, old.resources):
            raise ConflictError(
                f"The cluster is running with workers of type {old.name} at {old.cpus:g} CPUs each. To remove or "
                "change a type, stop it first, with `rayplex cluster stop` or `rayplex down`."
            )


def _check_memory(what: str, size: int | None) -> None:
    if size is not None and not MIN_MEMORY <= size <= 2**50:
        raise invalid(f"{what} is {size} bytes, and must be from 256Mi to 1Pi. Give it a unit, as in 2Gi.")


def _check_group(group: WorkerGroup) -> None:
    check_name("node type", group.name)
    if group.count < 0:
        raise invalid(f"the count of {group.name} is {group.count}, and cannot be negative.")
    if group.most < group.count:
        raise invalid(f"the max_count of {group.name} is {group.most}, below its minimum of {group.count}.")
    check_range(f"the count of {group.name}", group.most, 0, MAX_COUNT)
    check_range(f"the cpus of {group.name}", group.cpus, 0.001, MAX_NODE_CPUS)
    _check_memory(f"the worker memory of {group.name}", group.memory)
    for name, amount in group.resources.items():
        if (
            name in ("CPU", "memory", "object_store_memory")
            or name.startswith(("rayplex_", "node:"))
            or "_group_" in name
        ):
            raise invalid(f"{name} cannot be given as a node's resource.")
        check_name("resource name", name)
        if not 0 < amount <= 10**9 or (name == "GPU" and (amount != int(amount) or amount > 64)):
            raise invalid(f"a node of {group.name} cannot have {amount:g} {name}.")
