"""A cluster whose nodes and agent someone else starts and stops."""

import asyncio
from collections.abc import Collection, Mapping

from rayplex.core.clusters import AgentAddress, Cluster


class AttachedBackend:
    async def start(self, cluster: Cluster) -> None:
        pass

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        return cluster.attached

    async def add_workers(self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str]) -> None:
        pass

    async def until_a_worker_ends(self, cluster: Cluster) -> str | None:
        never: asyncio.Future[str] = asyncio.Future()
        return await never

    def ended_workers(self, cluster: Cluster) -> set[str]:
        return set()

    def worker_memory(self, cluster: Cluster) -> int:
        return 0

    async def stop(self, cluster: Cluster) -> None:
        pass
