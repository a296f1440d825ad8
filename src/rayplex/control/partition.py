"""Keeps one cluster's tree, its stored copy and the tags on its raylets in step.

A node changes hands in three steps: its old tag comes off if it is idle, the change is stored, and its new tag goes on.
The stored tree is the truth. After a crash between any two steps the node merely lacks its holder's tag, and the
reconcile loop puts that on.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from sqlalchemy import Connection as Transaction

from rayplex.control.agent_link import Connection, Tenant
from rayplex.control.clock import now_ms, now_ns
from rayplex.core import arrivals, inventory, plans
from rayplex.core.clusters import Cluster
from rayplex.core.errors import BusyError, UnavailableError
from rayplex.core.plans import Activity, Plan, ReplicaSets
from rayplex.core.resources import NodeReport
from rayplex.core.tree import Change, Kind, Tree, VirtualCluster
from rayplex.signals import Signal
from rayplex.store import trees
from rayplex.store.database import Database

RETRY_S = 2.0
WIND_DOWN_S = 2.0
"""How long a finished job's processes may take to leave their nodes."""

_T = TypeVar("_T")


class Partition:
    def __init__(self, cluster: Cluster, tree: Tree, database: Database, connection: Connection) -> None:
        self.tree = tree
        self.reports: dict[str, NodeReport] = {}
        self.changed = Signal()
        self._cluster_uid = cluster.uid
        self._serve_port = cluster.serve_port
        self._database = database
        self._connection = connection
        self._lock = asyncio.Lock()
        self._busy: set[str] = set()
        self._jobs: Counter[str] = Counter()
        self._wound_down_at = 0.0
        self._unchecked: set[str] = set()
        """Nodes whose tag may not be their holder's."""
        self._ending = {cluster.id for cluster in tree.clusters.values() if cluster.kind is Kind.JOB}
        """Job clusters with no unfinished job, to be released once their work has gone."""
        self._due = asyncio.Event()

    @property
    def activity(self) -> Activity:
        return Activity(self._busy, self._jobs)

    def ready_nodes(self) -> set[str]:
        return {node.id for node in self.tree.nodes.values() if node.alive and not self._lacks_tag(node.id)}

    def tenant(self, cluster_id: str) -> Tenant:
        tag = self.tree.get(cluster_id).tag
        return Tenant(cluster_id, tag, self._serve_port(tag))

    def describe(self, cluster_id: str) -> inventory.Row:
        return self._with_serve_address(inventory.describe(self.tree, self.reports, self.tree.get(cluster_id), True))

    def listing(self, filters: Sequence[inventory.Filter], limit: int, detail: bool) -> inventory.Listing:
        listing = inventory.listing(self.tree, self.reports, filters, limit, detail)
        return replace(listing, rows=list(map(self._with_serve_address, listing.rows))) if detail else listing

    async def create(self, name: str, parent_id: str | None, divisible: bool, wanted: ReplicaSets) -> VirtualCluster:
        return await self._change(
            lambda: plans.plan_create(self.tree, self.activity, name, parent_id, divisible, wanted, now_ns())
        )

    async def update(
        self, cluster_id: str, divisible: bool | None, wanted: ReplicaSets, revision: int | None
    ) -> VirtualCluster:
        return await self._change(
            lambda: plans.plan_update(self.tree, self.activity, cluster_id, divisible, wanted, revision, now_ns())
        )

    async def remove(self, cluster_id: str) -> None:
        await self._change(lambda: plans.plan_remove(self.tree, self.activity, cluster_id))

    async def exclusively(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Run `work` while nothing else changes the tree.

        Whoever has seen a job end expects its nodes to be free, so for a moment after that a refusal is tried again.
        """
        await self._connection.require()
        while True:
            try:
                async with self._lock:
                    return await work()
            except BusyError:
                if time.monotonic() > self._wound_down_at:
                    raise
            await self.changed.wait(0.1)

    async def carry_out(self, plan: Plan, also: Callable[[Transaction], None] | None = None) -> None:
        """Call this `exclusively`. `also` is stored in the same transaction as the change."""
        agent = (await self._connection.require()).agent
        wanted = [
            {
                "tag": self.tree.get(take.source).tag,
                "count": take.count,
                "candidates": take.candidates,
                "quiet": self._is_quiet(take.source),
            }
            for take in plan.takes
        ]
        retiring = {"virtual_cluster_id": plan.cluster.id, "tag": plan.cluster.tag} if plan.removal else None
        idle, work_waiting = await agent.release(wanted, retiring)
        change = plans.settle(self.tree, plan, idle, work_waiting)
        released = [node_id for nodes in idle for node_id in nodes]
        for node_id in released:
            self.reports[node_id] = replace(self.reports[node_id], tag=None)
        try:
            await self._commit(change, also)
        finally:
            # If the change could not be stored, this gives the nodes their old tags back.
            with contextlib.suppress(UnavailableError):
                await self._assign_tags(released)
            if self._unchecked:
                self._due.set()

    async def observe(self, reports: Sequence[NodeReport], complete: bool) -> None:
        async with self._lock:
            if complete:
                self.reports.clear()
                self._busy.clear()
            for report in reports:
                self.reports[report.id] = report
                (self._busy.add if report.busy else self._busy.discard)(report.id)
                self._unchecked.add(report.id)
            if change := arrivals.observe(self.tree, reports, complete):
                await self._commit(change)
        self.wake()

    def wake(self) -> None:
        self._due.set()
        self.changed.notify()

    def job_began(self, cluster_id: str) -> None:
        self._jobs[cluster_id] += 1
        self._ending.discard(cluster_id)

    def job_ended(self, cluster_id: str) -> None:
        self._jobs[cluster_id] -= 1
        if not self._jobs[cluster_id]:
            del self._jobs[cluster_id]
            if cluster_id in self.tree.clusters and self.tree.get(cluster_id).kind is Kind.JOB:
                self._ending.add(cluster_id)
        self._wound_down_at = time.monotonic() + WIND_DOWN_S
        self._due.set()

    @contextlib.contextmanager
    def in_use(self, cluster_id: str) -> Iterator[None]:
        self.job_began(cluster_id)
        try:
            yield
        finally:
            self.job_ended(cluster_id)

    async def reconcile(self) -> None:
        """Runs for as long as the server does."""
        while True:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._due.wait(), RETRY_S if self._unchecked or self._ending else None)
            self._due.clear()
            if self._connection.now is not None:
                with contextlib.suppress(UnavailableError):
                    async with self._lock:
                        await self._assign_tags(list(self._unchecked))
                    for cluster_id in list(self._ending):
                        await self._try_release(cluster_id)

    async def _change(self, make_plan: Callable[[], Plan]) -> VirtualCluster:
        async def plan_and_carry_out() -> VirtualCluster:
            plan = make_plan()
            await self.carry_out(plan)
            return plan.cluster

        return await self.exclusively(plan_and_carry_out)

    def _with_serve_address(self, row: inventory.Row) -> inventory.Row:
        if (connected := self._connection.now) is None:
            return row
        return {
            **row,
            "serve_address": f"http://{connected.ray.head_ip}:{self.tenant(row['virtual_cluster_id']).serve_port}",
        }

    def _looks_busy(self, cluster_id: str) -> bool:
        return any(node.id in self._busy for node in self.tree.undivided(cluster_id))

    def _is_quiet(self, cluster_id: str) -> bool:
        """What a job leaves behind shows in the reports before the job has wound down."""
        return not (cluster_id in self._jobs or time.monotonic() < self._wound_down_at or self._looks_busy(cluster_id))

    async def _try_release(self, cluster_id: str) -> None:
        if self._looks_busy(cluster_id):
            return
        with contextlib.suppress(BusyError):
            async with self._lock:
                await self.carry_out(plans.plan_release(self.tree, self.activity, self.tree.get(cluster_id)))
            self._ending.discard(cluster_id)

    async def _commit(self, change: Change, also: Callable[[Transaction], None] | None = None) -> None:
        def write(transaction: Transaction) -> None:
            trees.apply(transaction, self._cluster_uid, change, now_ms())
            if also:
                also(transaction)

        await self._database.run(write)
        self.tree.apply(change)
        self._unchecked.update(node.id for node in change.put_nodes)
        self.changed.notify()

    def _lacks_tag(self, node_id: str) -> bool:
        node, report = self.tree.nodes.get(node_id), self.reports.get(node_id)
        return node is not None and node.alive and (report is None or report.tag != self.tree.tag_of(node))

    async def _assign_tags(self, node_ids: Iterable[str]) -> None:
        tags = {}
        for node_id in node_ids:
            if self._lacks_tag(node_id):
                tags[node_id] = self.tree.tag_of(self.tree.nodes[node_id])
            else:
                self._unchecked.discard(node_id)
        if tags:
            for node_id in await (await self._connection.require()).agent.assign(tags):
                self.reports[node_id] = replace(self.reports[node_id], tag=tags[node_id])
                self._unchecked.discard(node_id)
            self.changed.notify()
