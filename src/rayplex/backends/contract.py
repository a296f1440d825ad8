"""What the control plane asks of a backend. Every method is safe to repeat, also after a crash in the middle of it."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec, ClusterStatus
from rayplex.signals import Signal

DIAGNOSIS = "diagnosis"
"""Among a cluster's logs: plain sentences on what is wrong, one a line."""


@dataclass(frozen=True)
class Observed:
    """A cluster as the system that runs its nodes reports it."""

    status: ClusterStatus
    message: str | None
    ready_workers: int
    desired_workers: int
    has_head: bool = False
    """Whether there is one to dial."""
    orphaned: bool = False
    gone: bool = False
    """That system has deleted it, as it was told to."""
    workers: Sequence[tuple[str, str, str]] = ()
    """Of a cluster with no agent to report them: the name, group and user of each that runs."""


@dataclass(frozen=True)
class Relayed(AgentAddress):
    """An address that is reached through a proxy: `url` is a path for `request`, which is like an HTTP session's."""

    request: Callable[..., Any] = field(kw_only=True)


class Backend(Protocol):
    runs_images: bool
    has_agent: bool
    """Without one, a cluster has no virtual clusters and no queue, and `observe` is all that is known of it."""
    adds_workers: bool
    """Whether the scheduler sizes its clusters, through `add_workers`."""
    restarts_head: bool
    """Whether a lost head comes back with no call of `start`. Workers can then be added meanwhile."""
    redial_s: float
    """How long to pause before an agent that did not answer is dialled again."""

    @property
    def fixed_ray_version(self) -> str | None:
        """The only one that it can start, if it has no choice."""

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        """The spec with a Ray version. Raises `InvalidError` for one that cannot be started."""

    def not_honoured(self, spec: ClusterSpec) -> list[str]:
        """A sentence for each setting that has no effect here."""

    async def admit(self, cluster: Cluster) -> None:
        """Raises if a new cluster is known not to be able to start."""

    async def start(self, cluster: Cluster) -> None:
        """Start the head, the agent and the least number of workers, and return when they all run.

        Workers of an earlier head are ended first. Raises `UnavailableError` with the cause if one cannot start.
        """

    def observe(self, cluster: Cluster) -> Observed | None:
        """None where only the agent can tell."""

    def changes(self, cluster: Cluster) -> Signal:
        """Notified when `observe` may say something new."""

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        """Where the agent listens, after starting it again if need be. None if the head does not run."""

    async def add_workers(
        self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str], retired: Collection[str]
    ) -> None:
        """Start workers until each type has at least its count, starting ones included, and do not wait for them.

        What is left of the nodes that Ray calls `dead` is ended first. A worker goes by ending its own raylet,
        and `retired` has the host names of those that did.
        """

    async def until_a_worker_ends(self, cluster: Cluster) -> str | None:
        """Of those that run now. Returns the cause if it ended before it had joined."""

    def head_has_ended(self, cluster: Cluster) -> bool:
        """As far as is known at once."""

    def ended_workers(self, cluster: Cluster) -> set[str]:
        """The Ray node ids of workers that are known to have ended. Ray takes seconds to see a death."""

    def worker_memory(self, spec: ClusterSpec) -> int:
        """The bytes that a worker will offer to Ray if its group names no memory."""

    async def stop(self, cluster: Cluster) -> None:
        """End everything that `start` started, and all that those processes started."""

    async def node_logs(self, cluster: Cluster) -> dict[str, str]:
        """The ends of its nodes' own logs, by name. Empty once it has been stopped."""

    async def delete(self, cluster: Cluster) -> None:
        """Remove what is kept of a stopped cluster."""


class RunByOthers:
    """For a backend that neither adds workers nor restarts a head."""

    adds_workers = restarts_head = False

    async def add_workers(
        self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str], retired: Collection[str]
    ) -> None:
        pass

    async def until_a_worker_ends(self, cluster: Cluster) -> str | None:
        never: asyncio.Future[str] = asyncio.Future()
        return await never

    def head_has_ended(self, cluster: Cluster) -> bool:
        return False


class Unwatched:
    """For a backend whose nodes are plain processes, of which no other system keeps a status."""

    runs_images = restarts_head = False
    has_agent = True

    async def admit(self, cluster: Cluster) -> None:
        pass

    def observe(self, cluster: Cluster) -> Observed | None:
        return None

    def changes(self, cluster: Cluster) -> Signal:
        return Signal()
