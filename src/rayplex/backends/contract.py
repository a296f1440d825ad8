"""What the control plane asks of a backend. Every method is safe to repeat, also after a crash in the middle of it."""

from typing import Protocol

from rayplex.core.clusters import AgentAddress, Cluster


class Backend(Protocol):
    async def start(self, cluster: Cluster) -> None:
        """Start the head, the agent and each worker that does not run, and return when they all do.

        Workers of an earlier head are ended first. Raises `UnavailableError` with the cause if one cannot start.
        """

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        """Where the agent listens, after starting it again if need be. None if the head does not run."""

    def running_workers(self, cluster: Cluster) -> set[str] | None:
        """The Ray node ids of the workers that run now, if the backend can tell. Ray takes seconds to see a death."""

    async def stop(self, cluster: Cluster) -> None:
        """End everything that `start` started, and all that those processes started."""
