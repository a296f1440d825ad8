"""What the control plane asks of a backend. Every method is safe to repeat, also after a crash in the middle of it."""

from collections.abc import Collection, Mapping
from typing import Protocol

from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec


class Backend(Protocol):
    runs_images: bool

    @property
    def fixed_ray_version(self) -> str | None:
        """The only one that it can start, if it has no choice."""

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        """The spec with a Ray version. Raises `InvalidError` for one that cannot be started."""

    def not_honoured(self, spec: ClusterSpec) -> list[str]:
        """A sentence for each setting that has no effect here."""

    async def start(self, cluster: Cluster) -> None:
        """Start the head, the agent and the least number of workers, and return when they all run.

        Workers of an earlier head are ended first. Raises `UnavailableError` with the cause if one cannot start.
        """

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        """Where the agent listens, after starting it again if need be. None if the head does not run."""

    async def add_workers(self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str]) -> None:
        """Start workers until each type has at least its count, starting ones included, and do not wait for them.

        What is left of the nodes that Ray calls `dead` is ended first. A worker goes by ending its own raylet.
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
