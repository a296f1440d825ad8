"""The work that is on one node, and ending it."""

import asyncio
import contextlib
from collections import Counter
from typing import Any

from ray.core.generated import common_pb2, core_worker_pb2, node_manager_pb2
from ray.core.generated.core_worker_pb2_grpc import CoreWorkerServiceStub

from rayplex.agent.private.cluster import RayNode, bundles_on, raylet
from rayplex.agent.private.owners import Owners
from rayplex.agent.private.rpc import Rpc, open_channel
from rayplex.agent.private.submissions import SUPERVISOR_PREFIX
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import Occupant, Resources

_FOREIGN = "process that bypassed Rayplex"


class Occupants:
    def __init__(self, rpc: Rpc, owners: Owners) -> None:
        self._rpc = rpc
        self._owners = owners

    async def actors_by_node(self) -> Counter[str]:
        return Counter(actor.node_id.hex() for actor in await self._rpc.actor_table(state="ALIVE"))

    async def on(self, node: RayNode, totals: Resources, evict: bool) -> list[Occupant]:
        """With `evict`, our jobs' groups are removed, and their tasks and actors killed, to be retried elsewhere."""
        supervised, workers, bundles = await self._supervisors(), await self._workers_in_use(node), bundles_on(totals)
        groups = dict(zip(bundles, await asyncio.gather(*map(self._rpc.group, bundles)), strict=True))
        owners = await self._owners.of([*(w.job_id for w in workers), *(g.creator_job_id for g in groups.values())])
        found: Counter[tuple[str, str | None]] = Counter()

        def count(kind: str, job_id: bytes, number: int = 1) -> bool:
            """Whether it is ours to end."""
            if member := owners[job_id].member:
                found[kind, member.ray_submission_id] += number
            elif owners[job_id].is_outsider:
                found[_FOREIGN, None] += number
            return bool(member)

        for worker in workers:
            if worker.actor_id in supervised:
                found["driver", supervised[worker.actor_id]] += 1
            elif not count("actor" if _is_actor(worker) else "task", worker.job_id):
                continue
            if evict:
                await self._kill(worker)
        for group_id, group in groups.items():
            if group.state != group.REMOVED and count("bundle", group.creator_job_id, bundles[group_id]) and evict:
                await self._rpc.remove_group(group_id)
        return [Occupant(kind, number, owner) for (kind, owner), number in found.items()]

    async def _supervisors(self) -> dict[bytes, str]:
        """The submission id of each, by its actor id."""
        actors = (each for each in await self._rpc.actor_table(state="ALIVE") if each.class_name == "JobSupervisor")
        return {each.actor_id: each.name.removeprefix(SUPERVISOR_PREFIX) for each in actors}

    async def _workers_in_use(self, node: RayNode) -> list[Any]:
        stats = await self._rpc.call(raylet(self._rpc, node).GetNodeStats, node_manager_pb2.GetNodeStatsRequest())
        workers = (each for each in stats.core_workers_stats if each.worker_type == common_pb2.WORKER)
        return [each for each in workers if _is_actor(each) or each.num_running_tasks]

    async def _kill(self, worker: Any) -> None:
        if _is_actor(worker):
            # Ray would not restart an actor whose worker was told to exit.
            await self._rpc.kill_actor(worker.actor_id, may_restart=True)
            return
        async with open_channel(f"{worker.ip_address}:{worker.port}") as channel:
            request = core_worker_pb2.ExitRequest(force_exit=True)
            with contextlib.suppress(UnavailableError):
                await self._rpc.call(CoreWorkerServiceStub(channel).Exit, request, 3)


def _is_actor(worker: Any) -> bool:
    return bool(worker.actor_id.strip(b"\xff"))
