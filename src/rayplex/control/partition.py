"""What admins do with one cluster's virtual clusters and nodes."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from rayplex.control.agent_link import Connection, Tenant
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.desk import Desk
from rayplex.control.releases import Releases
from rayplex.control.tagging import Tagging
from rayplex.core import inventory, plans, tree_file
from rayplex.core.clusters import Cluster
from rayplex.core.errors import BusyError
from rayplex.core.names import PRIMARY
from rayplex.core.policy import ReplicaSets
from rayplex.core.scheduling import declaring, resizing
from rayplex.core.scheduling.node_states import NodeState, node_state, without_a_node
from rayplex.core.scheduling.resizing import Draining
from rayplex.core.tree import VirtualCluster

Settings = Mapping[str, Any]

_T = TypeVar("_T")


class Partition:
    def __init__(self, cluster: Cluster, desk: Desk, connection: Connection) -> None:
        self.tree = desk.board.tree
        self.tagging = Tagging(desk, connection)
        self.releases = Releases(desk, self.tagging, connection)
        self._serve_port = cluster.serve_port
        self._desk = desk
        self._board = desk.board
        self._connection = connection

    def tenant(self, cluster_id: str) -> Tenant:
        tag = self.tree.get(cluster_id).tag
        return Tenant(cluster_id, tag, self._serve_port(tag))

    def describe(self, cluster_id: str) -> inventory.Row:
        return self._with_serve_address(
            inventory.describe(self.tree, self._board.reports, self.tree.get(cluster_id), True)
        )

    def listing(self, filters: Sequence[inventory.Filter], limit: int, detail: bool) -> inventory.Listing:
        listing = inventory.listing(self.tree, self._board.reports, filters, limit, detail)
        return replace(listing, rows=list(map(self._with_serve_address, listing.rows))) if detail else listing

    def nodes(self, cluster_id: str | None, limit: int) -> list[NodeState]:
        """Those that drain come first."""
        nodes = self.tree.members(self.tree.get(cluster_id).id) if cluster_id else self.tree.nodes.values()
        board = self._desk.scheduler.at(now_ms()).board
        first = sorted(nodes, key=lambda node: (not node.drain, node.type, node.holder))[:limit]
        cordoned = () if cluster_id else self._desk.scheduler.drains.cordons
        return [*(node_state(board, node) for node in first), *without_a_node(board, cordoned)][:limit]

    async def create(
        self,
        name: str,
        parent_id: str | None,
        divisible: bool,
        wanted: ReplicaSets,
        settings: Settings,
        drain: Draining | None = None,
    ) -> VirtualCluster:
        return await self._resize(
            lambda: resizing.creation(self._board, name, parent_id, divisible, wanted, settings, now_ns()), drain
        )

    async def update(
        self,
        cluster_id: str,
        divisible: bool | None,
        wanted: ReplicaSets,
        revision: int | None,
        drain: Draining | None = None,
    ) -> VirtualCluster:
        return await self._resize(
            lambda: resizing.update(self._board, cluster_id, divisible, wanted, revision, now_ns()), drain
        )

    async def remove_nodes(
        self, cluster_id: str, node_ids: Sequence[str] | None, drain: Draining | None
    ) -> VirtualCluster:
        """These nodes, or all, go back to the parent, and the minimum shrinks to what is left."""
        return await self._resize(lambda: resizing.without_nodes(self._board, cluster_id, node_ids, now_ns()), drain)

    async def configure(
        self, cluster_id: str, settings: Settings, revision: int | None, deadline_s: float | None = None
    ) -> None:
        """A new minimum or maximum is reached as nodes drain."""

        async def declare() -> None:
            cluster = self.tree.get(PRIMARY) if cluster_id == PRIMARY else plans.logical(self.tree, cluster_id)
            revised = plans.revised(cluster, None, settings, revision, now_ns())
            declaring.check_guarantees(self._board, [revised])
            self._desk.for_request().declare([revised], deadline_s)

        await self.exclusively(declare)

    async def remove(self, cluster_id: str) -> None:
        await self.exclusively(lambda: self._replace([], [plans.logical(self.tree, cluster_id)], None))

    async def apply(
        self, primary: tree_file.Wanted, dry_run: bool, deadline_s: float | None
    ) -> list[tree_file.Difference]:
        async def compare_and_apply() -> list[tree_file.Difference]:
            target = tree_file.target(self.tree, primary, now_ns())
            differences = target.differences(self.tree)
            await self._replace(target.changed, target.removed, deadline_s, dry_run)
            if deadline_s is not None and not dry_run:
                self._desk.now().hurry(deadline_s)
            return differences

        return await self.exclusively(compare_and_apply)

    async def cordon(self, machine: str, deadline_s: float | None) -> None:
        async def cordon() -> None:
            self._desk.for_request().drains.cordon(machine, deadline_s)

        await self.exclusively(cordon)

    async def uncordon(self, machine: str) -> None:
        async def uncordon() -> None:
            self._desk.for_request().drains.uncordon(machine)

        await self.exclusively(uncordon)

    async def exclusively(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Run `work` while the scheduler decides nothing, and return once its result is stored and the tags have moved.

        Whoever has seen a job end expects its nodes to be free, so for a moment after that a refusal is tried again.
        """
        await self._connection.require()
        while True:
            try:
                async with self._desk.paused():
                    self._desk.for_request().refresh()
                    result = await work()
                break
            except BusyError:
                if now_ms() > self._board.wound_down_ms:
                    raise
            await asyncio.sleep(0.05)
        await self._desk.stored()
        await self.tagging.send()
        return result

    @contextlib.contextmanager
    def in_use(self, cluster_id: str) -> Iterator[None]:
        self._desk.now().board.occupy(cluster_id, 1)
        try:
            yield
        finally:
            self._desk.now().board.occupy(cluster_id, -1)

    async def _resize(self, make: Callable[[], resizing.Resize], drain: Draining | None) -> VirtualCluster:
        async def carry_out() -> VirtualCluster:
            resize, scheduler = make(), self._desk.now()
            plan = None if drain else resizing.plan(self._board, scheduler.standings, resize)
            if plan is None:
                declaring.check_guarantees(self._board, [resize.cluster])
                deadline_s = drain.deadline_s if drain else None
                scheduler.declare([resize.cluster], deadline_s, resize.wanted, resize.leaving)
            else:
                async with self.releases.untagging(plan):
                    idle = await self.releases.find_idle(plan)
                    self._desk.now().carry_out(plans.settle(self.tree, plan, idle))
            return resize.cluster

        return await self.exclusively(carry_out)

    async def _replace(
        self,
        changed: Sequence[VirtualCluster],
        removed: Sequence[VirtualCluster],
        deadline_s: float | None,
        dry_run: bool = False,
    ) -> None:
        """`removed` has children before their parents."""
        going = [each.id for each in removed]
        releases = [plans.plan_release(self.tree, self._board.activity, each, going) for each in removed]
        declaring.check_guarantees(self._board, changed, going)
        if dry_run:
            return
        async with self.releases.untagging(*releases):
            for plan in releases:
                await self.releases.find_idle(plan)
            scheduler = self._desk.now()
            for cluster_id in going:
                scheduler.release(cluster_id)
            scheduler.declare(changed, deadline_s)

    def _with_serve_address(self, row: inventory.Row) -> inventory.Row:
        if (connected := self._connection.now) is None:
            return row
        return {
            **row,
            "serve_address": f"http://{connected.ray.head_ip}:{self.tenant(row['virtual_cluster_id']).serve_port}",
        }
