"""A cluster whose nodes and agent someone else starts and stops."""

from rayplex.backends.contract import RunByOthers, Unwatched
from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec


class AttachedBackend(RunByOthers, Unwatched):
    fixed_ray_version = None
    redial_s = 1.0

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        return spec

    def not_honoured(self, spec: ClusterSpec) -> list[str]:
        return []

    async def start(self, cluster: Cluster) -> None:
        pass

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        return cluster.attached

    def ended_workers(self, cluster: Cluster) -> set[str]:
        return set()

    def worker_memory(self, spec: ClusterSpec) -> int:
        return 0

    async def stop(self, cluster: Cluster) -> None:
        pass

    async def node_logs(self, cluster: Cluster) -> dict[str, str]:
        return {}

    async def delete(self, cluster: Cluster) -> None:
        pass
