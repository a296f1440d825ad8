"""A cluster whose nodes and agent someone else starts and stops."""

from rayplex.core.clusters import AgentAddress, Cluster


class AttachedBackend:
    async def start(self, cluster: Cluster) -> None:
        pass

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        return cluster.attached

    def running_workers(self, cluster: Cluster) -> None:
        return None

    async def stop(self, cluster: Cluster) -> None:
        pass
