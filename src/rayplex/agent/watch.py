"""Watches the Ray cluster, tells subscribers what changed, and wakes placement groups that a new tag can place.

Ray publishes no events for resource use, so this polls the GCS: quickly after a request, slowly otherwise.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping

from rayplex.agent.private.cluster import Demand, RayCluster, RayNode
from rayplex.agent.tags import Tags, sole_tag
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import NodeReport, Resources
from rayplex.runtime.membership import SLIVER, tag_name, tags_in, without_tags
from rayplex.signals import Signal

QUICK_PAUSE_S = 0.05
SLOW_PAUSE_S = 0.5
QUICK_FOR_S = 2.0
HEARTBEAT_S = 5.0

logger = logging.getLogger(__name__)


class Watch:
    def __init__(self, ray: RayCluster, tags: Tags) -> None:
        self._ray = ray
        self._tags = tags
        self._reports: Mapping[str, NodeReport] | None = None
        self._changed = Signal()
        self._hurried = Signal()
        self._quick_until = 0.0
        self.demand = Demand({}, [])
        self._out_of_step: set[str] = set()
        self._woken: dict[str, set[str]] = {}
        """For each parked group, the nodes that its tag was on when it was last woken."""

    def hurry(self) -> None:
        """Something is about to change."""
        self._quick_until = time.monotonic() + QUICK_FOR_S
        self._hurried.notify()

    async def run(self) -> None:
        while True:
            try:
                reports = await self._look()
            except UnavailableError as error:
                logger.warning("%s", error)
                reports = None
            if reports != self._reports:
                self._reports = reports
                self._changed.notify()
            if time.monotonic() > self._quick_until:
                await self._hurried.wait(SLOW_PAUSE_S)
            await asyncio.sleep(QUICK_PAUSE_S)

    async def changes(self) -> AsyncIterator[list[NodeReport]]:
        """Every worker node, and after that those that changed: none, as a heartbeat. Ends if Ray stops answering."""
        await self._changed.until(lambda: self._reports is not None, HEARTBEAT_S)
        sent: Mapping[str, NodeReport] = {}
        while (reports := self._reports) is not None:
            yield [report for node_id, report in reports.items() if sent.get(node_id) != report]
            sent = reports
            if self._reports is sent:
                await self._changed.wait(HEARTBEAT_S)

    async def until_gcs_knows(self, tag: int) -> None:
        """A job that started sooner would see too few nodes, and its first placement group would be parked."""
        for _ in range(200):
            totals = await self._ray.totals()
            if {node_id for node_id in totals if tag_name(tag) in totals[node_id]} == self._tags.members(tag):
                return
            await asyncio.sleep(0.01)

    async def _look(self) -> dict[str, NodeReport]:
        nodes, totals, available = await self._ray.nodes(), await self._ray.totals(), await self._ray.available()
        self._tags.nodes = {node.id: node for node in nodes}
        workers = [node for node in nodes if not node.is_head]
        for node in workers:
            if not node.alive:
                self._tags.totals.pop(node.id, None)
                await self._ray.forget(node)
        await self._check_tags([node.id for node in workers if node.alive], totals)
        await self._wake_groups(totals)
        return {node.id: self._report(node, totals.get(node.id, {}), available.get(node.id, {})) for node in workers}

    async def _check_tags(self, alive: list[str], totals: Mapping[str, Resources]) -> None:
        """Ask a raylet for its tags if we do not know them, or if the GCS has twice in a row shown others."""
        known = self._tags.totals
        differing = {each for each in alive if sole_tag(known.get(each, {})) != sole_tag(totals.get(each, {}))}
        if doubtful := {each for each in alive if each not in known} | (differing & self._out_of_step):
            await self._tags.refresh(doubtful)
        self._out_of_step = differing - doubtful

    async def _wake_groups(self, totals: Mapping[str, Resources]) -> None:
        self.demand = await self._ray.demand()
        self._woken = {group_id: nodes for group_id, nodes in self._woken.items() if group_id in self.demand.groups}
        wake = False
        for group_id, group in self.demand.groups.items():
            tags = {tag for bundle in group.shapes for tag in tags_in(bundle.resources)}
            members = {node_id for node_id, resources in totals.items() if tags & tags_in(resources)}
            if not all(self._tags.fitting(bundle, members) for bundle in group.shapes):
                self._woken.pop(group_id, None)
            elif self._woken.get(group_id) != members and (await self._ray.group(group_id))[1]:
                self._woken[group_id] = members
                wake = True
        if wake:
            await self._ray.wake_parked_groups()

    def _report(self, node: RayNode, total: Resources, available: Resources) -> NodeReport:
        return NodeReport(
            node.id,
            node.type,
            node.hostname,
            node.alive,
            tag=sole_tag(self._tags.totals.get(node.id, {})),
            busy=node.working
            or any(total[name] - available.get(name, 0) > SLIVER / 2 for name in map(tag_name, tags_in(total))),
            total=_users_own(total),
            available=_users_own(available),
            labels=node.labels,
        )


def _users_own(resources: Resources) -> Resources:
    return {
        name: amount
        for name, amount in without_tags(resources).items()
        if "_group_" not in name and not name.startswith("node:")
    }
