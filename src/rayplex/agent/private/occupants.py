"""The work that is on one node, and ending it."""

import contextlib
from collections import Counter
from typing import Any

from ray.core.generated import common_pb2, core_worker_pb2, gcs_pb2, node_manager_pb2
from ray.core.generated import gcs_service_pb2 as gcs
from ray.core.generated.core_worker_pb2_grpc import CoreWorkerServiceStub
from ray.core.generated.node_manager_pb2_grpc import NodeManagerServiceStub

from rayplex.agent.private.cluster import RayNode
from rayplex.agent.private.rpc import Rpc
from rayplex.agent.private.submissions import SUPERVISOR_PREFIX
from rayplex.agent.private.tenants import membership_of
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import Occupant

_FOREIGN = "process that bypassed Rayplex"


class Occupants:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc

    async def actors_by_node(self) -> Counter[str]:
        return Counter(actor.node_id.hex() for actor in await self._rpc.actor_table(state="ALIVE"))

    async def on(self, node: RayNode, evict: bool) -> list[Occupant]:
        """With `evict`, our jobs' groups are removed, and their tasks and actors killed, to be retried elsewhere."""
        jobs = {job.job_id: job for job in await self._rpc.job_table()}
        found: Counter[tuple[str, str | None]] = Counter()

        def count(kind: str, job_id: bytes, number: int = 1) -> bool:
            """Whether it is ours to end."""
            job = jobs.get(job_id)
            if member := job and membership_of(job):
                found[kind, member.ray_submission_id] += number
            elif job and not job.config.ray_namespace.startswith("_ray_internal"):
                found[_FOREIGN, None] += number
            return bool(member)

        supervised = await self._supervisors()
        for worker in await self._workers_in_use(node):
            if worker.actor_id in supervised:
                found["driver", supervised[worker.actor_id]] += 1
            elif not count("actor" if _is_actor(worker) else "task", worker.job_id):
                continue
            if evict:
                await self._kill(worker)
        for group in await self._rpc.group_table():
            here = sum(bundle.node_id.hex() == node.id for bundle in group.bundles)
            lives = group.state != gcs_pb2.PlacementGroupTableData.REMOVED
            if here and lives and count("bundle", group.creator_job_id, here) and evict:
                request = gcs.RemovePlacementGroupRequest(placement_group_id=group.placement_group_id)
                await self._rpc.call(self._rpc.groups.RemovePlacementGroup, request)
        return [Occupant(kind, number, owner) for (kind, owner), number in found.items()]

    async def _supervisors(self) -> dict[bytes, str]:
        """The submission id of each, by its actor id."""
        actors = (each for each in await self._rpc.actor_table(state="ALIVE") if each.class_name == "JobSupervisor")
        return {each.actor_id: each.name.removeprefix(SUPERVISOR_PREFIX) for each in actors}

    async def _workers_in_use(self, node: RayNode) -> list[Any]:
        raylet = NodeManagerServiceStub(self._rpc.channel(node.raylet_address))
        stats = await self._rpc.call(raylet.GetNodeStats, node_manager_pb2.GetNodeStatsRequest())
        workers = (each for each in stats.core_workers_stats if each.worker_type == common_pb2.WORKER)
        return [each for each in workers if _is_actor(each) or each.num_running_tasks]

    async def _kill(self, worker: Any) -> None:
        if _is_actor(worker):
            # Ray would not restart an actor whose worker was told to exit.
            await self._rpc.kill_actor(worker.actor_id, may_restart=True)
            return
        address = f"{worker.ip_address}:{worker.port}"
        with contextlib.suppress(UnavailableError):
            await self._rpc.call(
                CoreWorkerServiceStub(self._rpc.channel(address)).Exit, core_worker_pb2.ExitRequest(force_exit=True), 3
            )
        await self._rpc.hang_up(address)


def _is_actor(worker: Any) -> bool:
    return bool(worker.actor_id.strip(b"\xff"))
