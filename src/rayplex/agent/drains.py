"""Takes the tag off a node that is in use, by letting no new work in.

The tag is shrunk to what running work holds, again and again. That alone never ends under a backlog, because the raylet
grants each freed sliver again at once; so the node's CPUs are plugged as well, until the backlog has gone elsewhere.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Collection, Mapping

from rayplex.agent.plugs import Plugs
from rayplex.agent.private.cluster import RayCluster
from rayplex.agent.private.occupants import Occupants
from rayplex.agent.tags import FULL, Tags
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import DrainOrder, DrainReport, Occupant, Shape
from rayplex.runtime.membership import DRAINING, PLUGGED, SLIVER, tag_name, tags_in

PAUSE_S, SLOW_PAUSE_S = 0.02, 0.2
QUICK_FOR_S = 2.0
"""After the last sign of a backlog."""
OCCUPANTS_EVERY_S = 0.5

logger = logging.getLogger(__name__)


class Drains:
    def __init__(
        self, ray: RayCluster, occupants: Occupants, tags: Tags, plugs: Plugs, on_change: Callable[[], None]
    ) -> None:
        self._ray = ray
        self._occupants = occupants
        self._tags = tags
        self._plugs = plugs
        self._on_change = on_change
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stranded: dict[str, list[Shape]] = {}
        self.reports: dict[str, DrainReport] = {}

    def homeless(self) -> list[Shape]:
        """The kinds of work that have been let onto a draining node, and still fit no other."""
        return [shape for shapes in self._stranded.values() for shape in shapes if not self._fits_elsewhere(shape)]

    async def begin(self, orders: Mapping[str, DrainOrder]) -> None:
        new = {
            each: order
            for each, order in orders.items()
            if each not in self.reports or self.reports[each].order != order
        }
        await self.end(new)
        self._tags.draining.update(new)
        for node_id, order in new.items():
            self.reports[node_id] = DrainReport(order)
            self._tasks[node_id] = asyncio.create_task(self._run(node_id, order))

    async def end(self, node_ids: Collection[str]) -> None:
        if ending := [each for each in node_ids if each in self._tasks]:
            tasks = [self._tasks.pop(each) for each in ending]
            for node_id, task in zip(ending, tasks, strict=True):
                task.cancel()
                del self.reports[node_id]
            await asyncio.wait(tasks)
            self._tags.draining.difference_update(ending)

    async def _run(self, node_id: str, order: DrainOrder) -> None:
        try:
            while True:
                try:
                    done = await (self._try_once if order.if_idle else self._drain)(node_id, order)
                    return self._report(node_id, DrainReport(order, done, refused=not done))
                except UnavailableError as error:
                    logger.warning("Draining %s: %s", node_id, error)
                    await asyncio.sleep(SLOW_PAUSE_S)
        finally:
            self._plugs.pull(node_id)
            self._stranded.pop(node_id, None)

    async def _try_once(self, node_id: str, order: DrainOrder) -> bool:
        if not await self._tags.untag_if_idle(node_id):
            return False
        return not order.terminate or await self._ray.terminate_if_idle(node_id)

    async def _drain(self, node_id: str, order: DrainOrder) -> bool:
        tags, quick_until, next_look = self._tags, time.monotonic() + QUICK_FOR_S, 0.0
        totals = await tags.resize(node_id, {DRAINING: (order.deadline_ms or 1000) // 1000})
        while True:
            queued, stuck = list[Shape](), list[Occupant]()
            for tag in tags_in(totals):
                queued, stuck = await self._waiting_for(node_id, tag)
                if stuck and not order.force:
                    self._plugs.pull(node_id)
                    totals = await tags.resize(node_id, {tag_name(tag): FULL})
                elif queued or order.force or self._plugs.has(node_id) or tags.has_twin(node_id, tag):
                    await tags.strip(node_id, tag)
                    totals = tags.totals[node_id]
                else:
                    # A task that is fetching its arguments shows in no queue, and may fit no other node.
                    totals = await tags.resize(node_id, {tag_name(tag): SLIVER})
            if queued and not stuck and tags_in(totals):
                quick_until = time.monotonic() + QUICK_FOR_S
                if any(shape.resources.get("CPU") for shape in queued):
                    await self._plugs.insert(node_id, totals.get(PLUGGED) or totals.get("CPU", 0))
            elif not tags_in(totals) or time.monotonic() > quick_until:
                self._plugs.pull(node_id)
            if not (self._plugs.has(node_id) or stuck or (queued and tags_in(totals))):
                totals = await tags.resize(node_id, {})
                in_use = any(totals[tag_name(tag)] > 1.5 * SLIVER for tag in tags_in(totals))
                if PLUGGED not in totals and not in_use and await self._is_empty(node_id):
                    await tags.resize(node_id, {DRAINING: 0})
                    return True
            if time.monotonic() > next_look:
                await self._look(node_id, order, stuck)
                next_look = time.monotonic() + OCCUPANTS_EVERY_S
            await asyncio.sleep(PAUSE_S if time.monotonic() < quick_until else SLOW_PAUSE_S)

    async def _is_empty(self, node_id: str) -> bool:
        return await self._tags.untag_if_idle(node_id, restore=False) and not await self._tags.is_working(node_id)

    async def _waiting_for(self, node_id: str, tag: int) -> tuple[list[Shape], list[Occupant]]:
        """The holder's work that is queued on the node, and whatever of it Ray would fail if the node went now."""
        tags = self._tags
        queued = [
            each for each in (await self._ray.load_on(tags.node(node_id))).queued if tag_name(tag) in each.resources
        ]
        stuck = []
        if stranded := [shape for shape in queued if not self._fits_elsewhere(shape)]:
            stuck.append(Occupant("kind of queued task that fits no other node", len(stranded)))
            known = self._stranded.setdefault(node_id, [])
            known += [shape for shape in stranded if shape not in known]
        bundles = [each for each in tags.waiting_bundles if tag_name(tag) in each.resources]
        if count := sum(bool(tags.fitting(each, [node_id])) and not self._fits_elsewhere(each) for each in bundles):
            stuck.append(Occupant("bundle that waits and fits no other node", count))
        return queued, stuck

    def _fits_elsewhere(self, shape: Shape) -> bool:
        return bool(self._tags.fitting(shape, self._tags.totals.keys() - self._tags.draining))

    async def _look(self, node_id: str, order: DrainOrder, stuck: list[Occupant]) -> None:
        with contextlib.suppress(UnavailableError):
            totals = await self._tags.resize(node_id, {})
            found = await self._occupants.on(self._tags.node(node_id), totals, evict=order.force)
            self._report(node_id, DrainReport(order, occupants=(*found, *stuck)))

    def _report(self, node_id: str, report: DrainReport) -> None:
        if self.reports.get(node_id, report) != report:
            self.reports[node_id] = report
            self._on_change()
