"""Takes tags off idle nodes, for a plan or for a job cluster whose job has ended."""

import asyncio
import contextlib
from typing import Any

from rayplex.control.agent_link import Connection
from rayplex.control.clock import now_ms
from rayplex.control.desk import Desk
from rayplex.control.tagging import Tagging
from rayplex.core import plans
from rayplex.core.errors import BusyError, UnavailableError
from rayplex.core.plans import Plan
from rayplex.core.scheduling.board import WIND_DOWN_MS
from rayplex.core.tree import Kind

RETRY_S = 2.0
_FIRST_RETRY_S = 0.05


class Releases:
    def __init__(self, desk: Desk, tagging: Tagging, connection: Connection) -> None:
        self._desk = desk
        self._board = desk.board
        self._tagging = tagging
        self._connection = connection
        self._under_way: dict[str, asyncio.Task[None]] = {}

    def untagging(self, *carried_out: Plan) -> contextlib.AbstractAsyncContextManager[None]:
        """Call `find_idle`, and tell the scheduler, within this."""
        return self._tagging.leaving_alone(
            node for plan in carried_out for take in plan.takes for node in take.candidates
        )

    async def find_idle(self, plan: Plan) -> list[list[str]]:
        """Raises unless all that the plan takes are idle. Those have no tag when this returns."""
        tree, agent = self._board.tree, (await self._connection.require()).agent
        wanted: list[dict[str, Any]] = [
            {
                "tag": tree.get(take.source).tag,
                "count": take.count,
                "candidates": take.candidates,
                "quiet": self._board.is_at_rest(take.source),
            }
            for take in plan.takes
        ]
        retiring = {"virtual_cluster_id": plan.cluster.id, "tag": plan.cluster.tag} if plan.removal else None
        idle, work_waiting = await agent.release(wanted, retiring)
        plans.require_idle(tree, plan, idle, work_waiting)
        return idle

    def note_ray_ended(self) -> None:
        """No work is left to wait for, and no agent to ask."""
        for cluster_id in self._board.ending.keys() - self._under_way.keys():
            if self._board.tree.get(cluster_id).kind is Kind.JOB:
                self._desk.now().release(cluster_id)

    async def run(self) -> None:
        try:
            while True:
                for cluster_id in self._board.ending.keys() - self._under_way.keys():
                    if self._connection.now and not self._board.nodes.is_busy(cluster_id):
                        self._under_way[cluster_id] = asyncio.create_task(self._release(cluster_id))
                await self._desk.changed.wait(RETRY_S if self._board.ending else None)
        finally:
            for task in self._under_way.values():
                task.cancel()

    async def _release(self, cluster_id: str) -> None:
        board = self._board
        try:
            await self._desk.stored()
            plan = plans.plan_release(board.tree, board.activity, board.tree.get(cluster_id))
            async with self.untagging(plan):
                await self.find_idle(plan)
                self._desk.now().release(cluster_id)
        except (BusyError, UnavailableError):
            just_ended = now_ms() < board.ending[cluster_id] + WIND_DOWN_MS
            await asyncio.sleep(_FIRST_RETRY_S if just_ended else RETRY_S)
            self._desk.now()
        finally:
            del self._under_way[cluster_id]
