"""What admins do with one cluster's virtual clusters and nodes."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from rayplex.control.agent_link import Connection, Tenant
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.desk import Desk, Targets
from rayplex.control.people import People
from rayplex.control.releases import Releases
from rayplex.control.tagging import Tagging
from rayplex.core import inventory, plans, tree_file
from rayplex.core.access import LEADS_MAY_NOT_SET, Rights
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import Cluster
from rayplex.core.errors import BusyError, ConflictError
from rayplex.core.names import PRIMARY
from rayplex.core.policy import ReplicaSets
from rayplex.core.scheduling import declaring, resizing
from rayplex.core.scheduling.node_states import NodeState, node_state, without_a_node
from rayplex.core.scheduling.outcome import Outcome
from rayplex.core.scheduling.resizing import Draining
from rayplex.core.tree import Kind, VirtualCluster

Settings = Mapping[str, Any]

_T = TypeVar("_T")


class Partition:
    def __init__(self, cluster: Cluster, desk: Desk, connection: Connection, people: People) -> None:
        self.tree = desk.board.tree
        self.tagging = Tagging(desk, connection)
        self.releases = Releases(desk, self.tagging, connection)
        self._cluster = cluster
        self._desk = desk
        self._board = desk.board
        self._connection = connection
        self._people = people
        desk.listeners.append(self._note_rights)

    def tenant(self, cluster_id: str) -> Tenant:
        tag = self.tree.get(cluster_id).tag
        return Tenant(cluster_id, tag, self._cluster.serve_port(tag))

    def describe(self, rights: Rights, cluster_id: str) -> inventory.Row:
        cluster = self.tree.get(cluster_id)
        if cluster.kind is Kind.JOB:
            rights.require_sight(cluster_id)
        return self._with_serve_address(
            inventory.describe(self.tree, self._board.reports, cluster, True, rights.hidden())
        )

    def listing(
        self, rights: Rights, filters: Sequence[inventory.Filter], limit: int, detail: bool
    ) -> inventory.Listing:
        listing = inventory.listing(self.tree, self._board.reports, filters, limit, detail, set(rights.hidden()))
        return replace(listing, rows=list(map(self._with_serve_address, listing.rows))) if detail else listing

    def nodes(self, rights: Rights, cluster_id: str | None, limit: int) -> list[NodeState]:
        """Those that drain come first."""
        nodes = self.tree.members(self.tree.get(cluster_id).id) if cluster_id else self.tree.nodes.values()
        board = self._desk.scheduler.at(now_ms()).board
        first = sorted(nodes, key=lambda node: (not node.drain, node.type, node.holder))[:limit]
        cordoned = () if cluster_id else self._desk.scheduler.drains.cordons
        states = [*(node_state(board, node) for node in first), *without_a_node(board, cordoned)][:limit]
        return [
            each if rights.sees_into(each.holder) else replace(each, holder=self.tree.named(each.holder), reason="")
            for each in states
        ]

    async def create(
        self,
        rights: Rights,
        name: str,
        parent_id: str | None,
        divisible: bool,
        wanted: ReplicaSets,
        settings: Settings,
        drain: Draining | None = None,
    ) -> VirtualCluster:
        self.require_control(rights, parent_id or PRIMARY)
        self._check_people(None, settings)
        entry = rights.did(
            "vcluster.create", plans.logical_id(name, parent_id), replica_sets=wanted, settings=settings or None
        )
        return await self._resize(
            lambda: resizing.creation(self._board, name, parent_id, divisible, wanted, settings, now_ns()), drain, entry
        )

    async def update(
        self,
        rights: Rights,
        cluster_id: str,
        divisible: bool | None,
        wanted: ReplicaSets,
        revision: int | None,
        drain: Draining | None = None,
    ) -> VirtualCluster:
        self.require_control(rights, self._above(cluster_id))
        entry = rights.did("vcluster.update", cluster_id, replica_sets=wanted, drain=drain and vars(drain))
        return await self._resize(
            lambda: resizing.update(self._board, cluster_id, divisible, wanted, revision, now_ns()), drain, entry
        )

    async def remove_nodes(
        self, rights: Rights, cluster_id: str, node_ids: Sequence[str] | None, drain: Draining | None
    ) -> VirtualCluster:
        """These nodes, or all, go back to the parent, and the minimum shrinks to what is left."""
        self.require_control(rights, cluster_id)
        entry = rights.did("vcluster.drain", cluster_id, nodes=node_ids, drain=drain and vars(drain))
        return await self._resize(
            lambda: resizing.without_nodes(self._board, cluster_id, node_ids, now_ns()), drain, entry
        )

    async def configure(
        self, rights: Rights, cluster_id: str, settings: Settings, revision: int | None, deadline_s: float | None = None
    ) -> None:
        """A new minimum or maximum is reached as nodes drain."""
        self.require_control(rights, self._above(cluster_id) if settings.keys() & LEADS_MAY_NOT_SET else cluster_id)
        self._check_people(cluster_id, settings)

        async def declare() -> None:
            cluster = self.tree.get(PRIMARY) if cluster_id == PRIMARY else plans.logical(self.tree, cluster_id)
            revised = plans.revised(cluster, None, settings, revision, now_ns())
            declaring.check_guarantees(self._board, [revised])
            self._desk.for_request().declare([revised], deadline_s)

        await self.exclusively(declare, rights.did("vcluster.configure", cluster_id, settings=settings))

    async def remove(self, rights: Rights, cluster_id: str) -> None:
        self.require_control(rights, self._above(cluster_id))
        entry = rights.did("vcluster.remove", cluster_id)
        await self.exclusively(lambda: self._replace([], [plans.logical(self.tree, cluster_id)], None), entry)

    async def apply(
        self, rights: Rights, primary: tree_file.Wanted, dry_run: bool, deadline_s: float | None
    ) -> list[tree_file.Difference]:
        self.require_control(rights, PRIMARY)

        async def compare_and_apply() -> list[tree_file.Difference]:
            target = tree_file.target(self.tree, primary, now_ns())
            for each in target.changed:
                with tree_file.blaming(each.id):
                    self._check_people(each.id, vars(each.policy))
            differences = target.differences(self.tree)
            await self._replace(target.changed, target.removed, deadline_s, dry_run)
            entries = (
                rights.did(f"vcluster.{each.action}", each.virtual_cluster_id, settings=each.after)
                for each in differences
            )
            self._board.outcome.audit += () if dry_run else entries
            if deadline_s is not None and not dry_run:
                self._desk.now().hurry(deadline_s)
            return differences

        return await self.exclusively(compare_and_apply)

    async def cordon(self, rights: Rights, machine: str, deadline_s: float | None) -> None:
        self.require_control(rights, PRIMARY)

        async def cordon() -> None:
            self._desk.for_request().drains.cordon(machine, deadline_s)

        await self.exclusively(cordon, rights.did("node.cordon", machine, deadline_s=deadline_s))

    async def uncordon(self, rights: Rights, machine: str) -> None:
        self.require_control(rights, PRIMARY)

        async def uncordon() -> None:
            self._desk.for_request().drains.uncordon(machine)

        await self.exclusively(uncordon, rights.did("node.uncordon", machine))

    async def exclusively(self, work: Callable[[], Awaitable[_T]], entry: Entry | None = None) -> _T:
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
        await self._desk.stored(entry)
        await self.tagging.send()
        return result

    @contextlib.contextmanager
    def in_use(self, cluster_id: str) -> Iterator[None]:
        self._desk.now().board.occupy(cluster_id, 1)
        try:
            yield
        finally:
            self._desk.now().board.occupy(cluster_id, -1)

    async def _resize(
        self, make: Callable[[], resizing.Resize], drain: Draining | None, entry: Entry
    ) -> VirtualCluster:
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

        return await self.exclusively(carry_out, entry)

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

    def _above(self, cluster_id: str) -> str:
        return self.tree.clusters[cluster_id].above if cluster_id in self.tree.clusters else PRIMARY

    def require_control(self, rights: Rights, cluster_id: str) -> None:
        rights.require_administers(cluster_id)
        if self._cluster.run_uid:
            raise ConflictError(f"The cluster {self._cluster.name} is RayJob-managed, and is not divided.")

    def _check_people(self, cluster_id: str | None, settings: Settings) -> None:
        """One who has been deleted since they were named may stay."""
        old = self.tree.clusters.get(cluster_id or "")
        named = [*(settings.get("users") or ()), *(settings.get("leads") or ())]
        self._people.require_known(named, [*(old.policy.users or ()), *old.policy.leads] if old else ())

    def _note_rights(self, outcome: Outcome, _: Targets) -> None:
        """A virtual cluster's users and leads decide who may see its work."""
        if outcome.sealed or any(each and each.kind is not Kind.JOB for each in outcome.clusters.values()):
            self._people.note_rights_changed()

    def _with_serve_address(self, row: inventory.Row) -> inventory.Row:
        if (connected := self._connection.now) is None:
            return row
        return {
            **row,
            "serve_address": f"http://{connected.ray.head_ip}:{self.tenant(row['virtual_cluster_id']).serve_port}",
        }
