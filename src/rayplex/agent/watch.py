"""Watches the Ray cluster, tells subscribers what changed, and wakes placement groups that a new tag can place.

Ray publishes no events for resource use, so this polls the GCS: quickly after a request, slowly otherwise.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace

from rayplex.agent.drains import Drains
from rayplex.agent.pace import Pace
from rayplex.agent.plugs import Plugs
from rayplex.agent.private.cluster import RayCluster, RayNode, Waiting, bundles_on
from rayplex.agent.private.occupants import Occupants
from rayplex.agent.roster import Roster
from rayplex.agent.tags import Tags, sole_tag
from rayplex.core.demand import Demand, Request
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import NodeReport, Resources, Shape
from rayplex.runtime.membership import PLUGGED, SLIVER, tag_name, tags_in, without_tags
from rayplex.signals import Signal

QUICK_PAUSE_S = 0.05
SLOW_PAUSE_S = 0.5
QUICK_FOR_S = 2.0
HEARTBEAT_S = 5.0
COUNT_ACTORS_S = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Seen:
    reports: Mapping[str, NodeReport]
    demand: Mapping[int, Demand]


class Watch:
    def __init__(self, ray: RayCluster, occupants: Occupants, tags: Tags, plugs: Plugs) -> None:
        self.drains = Drains(ray, occupants, tags, plugs, self.hurry)
        self._ray = ray
        self._occupants = occupants
        self._tags = tags
        self._plugs = plugs
        self._roster = Roster(ray)
        self._dead: dict[str, NodeReport] = {}
        self._seen: _Seen | None = None
        self._changed = Signal()
        self._hurried = Signal()
        self._quick_until = 0.0
        self.waiting = Waiting({}, [])
        self._actors: Mapping[str, int] = {}
        self._actors_pace = Pace(COUNT_ACTORS_S)
        self._requested: list[tuple[str, Shape, int]] = []
        self._requested_pace = Pace(QUICK_PAUSE_S)
        self._out_of_step: set[str] = set()
        self._woken: dict[str, set[str]] = {}
        """For each parked group, the nodes that its tag was on when it was last woken."""

    def hurry(self) -> None:
        """Something is about to change."""
        self._quick_until = time.monotonic() + QUICK_FOR_S
        self._hurried.notify()

    async def run(self) -> None:
        """Raises `ConflictError` when another Ray cluster has taken this one's address."""
        failure = None
        while True:
            try:
                if failure:
                    await self._ray.require_same_cluster()
                seen, failure = await self._look(), None
            except UnavailableError as error:
                if str(error) != failure:
                    logger.warning("%s", error)
                seen, failure = None, str(error)
            if seen != self._seen:
                self._seen = seen
                self._changed.notify()
            if time.monotonic() > self._quick_until:
                await self._hurried.wait(SLOW_PAUSE_S)
            await asyncio.sleep(QUICK_PAUSE_S)

    async def changes(self) -> AsyncIterator[tuple[list[NodeReport], dict[int, Demand]]]:
        """Every worker node and each tag's demand, and after that those that changed: none, as a heartbeat.

        Ends if Ray stops answering.
        """
        await self._changed.until(lambda: self._seen is not None, HEARTBEAT_S)
        sent = _Seen({}, {})
        while (seen := self._seen) is not None:
            demand = {**dict.fromkeys(sent.demand, Demand()), **seen.demand}
            yield (
                [report for node_id, report in seen.reports.items() if sent.reports.get(node_id) != report],
                {tag: each for tag, each in demand.items() if sent.demand.get(tag) != each},
            )
            sent = seen
            if self._seen is sent:
                await self._changed.wait(HEARTBEAT_S)

    async def until_gcs_knows(self, tag: int) -> None:
        """A job that started sooner would see too few nodes, and its first placement group would be parked."""
        for _ in range(200):
            totals = await self._ray.totals()
            if {node_id for node_id in totals if tag_name(tag) in totals[node_id]} == self._tags.members(tag):
                return
            await asyncio.sleep(0.01)

    async def _look(self) -> _Seen:
        # Read first: a drain that is done was done before all that is read below.
        drains = dict(self.drains.reports)
        await self._roster.refresh()
        totals, available = await self._ray.totals(), await self._ray.available()
        await self._take_in_nodes()
        workers = [node for node in self._roster.alive.values() if not node.is_head]
        await self._check_tags([node.id for node in workers if node.id not in drains], totals)
        await self._plugs.repair(totals)
        await self._wake_groups(totals)
        if any(node.working for node in workers):
            await self._ask_costly_questions()
        else:
            self._requested = []
        reports = (self._report(node, totals.get(node.id, {}), available.get(node.id, {})) for node in workers)
        live = {each.id: replace(each, drain=drains[each.id]) if each.id in drains else each for each in reports}
        return _Seen({**self._dead, **live}, _by_tag(self.waiting, self.drains.homeless(), self._requested))

    async def _take_in_nodes(self) -> None:
        alive, dead = self._roster.alive, self._roster.dead
        self._tags.nodes = alive
        self._tags.forget_dead()
        await self.drains.end(self.drains.reports.keys() - alive.keys())
        self._ray.keep_channels(alive)
        self._dead = {
            each: self._dead.get(each) or self._report(node, {}, {}) for each, node in dead.items() if not node.is_head
        }

    async def _ask_costly_questions(self) -> None:
        if self._actors_pace.due:
            with self._actors_pace.asking():
                self._actors = await self._occupants.actors_by_node()
        if self._requested_pace.due:
            with self._requested_pace.asking():
                self._requested = await self._ray.requested()

    async def _check_tags(self, alive: list[str], totals: Mapping[str, Resources]) -> None:
        """Ask a raylet for its tags if we do not know them, or if the GCS has twice in a row shown others."""
        known = self._tags.totals
        differing = {each for each in alive if sole_tag(known.get(each, {})) != sole_tag(totals.get(each, {}))}
        if doubtful := {each for each in alive if each not in known} | (differing & self._out_of_step):
            await self._tags.refresh(doubtful)
        self._out_of_step = differing - doubtful

    async def _wake_groups(self, totals: Mapping[str, Resources]) -> None:
        self.waiting = await self._ray.demand()
        self._tags.waiting_bundles = [bundle for group in self.waiting.groups.values() for bundle in group.shapes]
        self._woken = {group_id: nodes for group_id, nodes in self._woken.items() if group_id in self.waiting.groups}
        parked = {}
        for group_id, group in self.waiting.groups.items():
            tags = {tag for bundle in group.shapes for tag in tags_in(bundle.resources)}
            members = {node_id for node_id, resources in totals.items() if tags & tags_in(resources)}
            if not all(self._tags.fitting(bundle, members) for bundle in group.shapes):
                self._woken.pop(group_id, None)
            elif self._woken.get(group_id) != members and (await self._ray.group(group_id))[1]:
                parked[group_id] = members
        if parked:
            await self._ray.wake_parked_groups()
            self._woken.update(parked)

    def _report(self, node: RayNode, total: Resources, available: Resources) -> NodeReport:
        if PLUGGED in total:
            total, available = {**total, "CPU": total[PLUGGED]}, {**available, "CPU": 0}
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
            residents=bundles_on(total).total() + self._actors.get(node.id, 0) * node.working,
            has_objects=node.has_objects,
            retired=node.retired,
        )


def _by_tag(waiting: Waiting, homeless: list[Shape], requested: list[tuple[str, Shape, int]]) -> dict[int, Demand]:
    pending: defaultdict[int, list[tuple[Request, int]]] = defaultdict(list)
    ones = (*waiting.groups.values(), *(Request((shape,)) for shape in homeless))
    for request, count in (*((each, 1) for each in ones), *waiting.singles):
        for tag in tags_in(request.shapes[0].resources):
            pending[tag].append((untagged(request), count))
    sizes: defaultdict[int, list[tuple[Shape, int]]] = defaultdict(list)
    for name, shape, count in requested:
        sizes[tags_in({name: 0}).pop()].append((shape, count))
    return {tag: Demand(tuple(pending[tag]), tuple(sizes[tag])) for tag in {*pending, *sizes}}


def untagged(request: Request) -> Request:
    return replace(
        request, shapes=tuple(replace(each, resources=without_tags(each.resources)) for each in request.shapes)
    )


def _users_own(resources: Resources) -> Resources:
    return {
        name: amount
        for name, amount in without_tags(resources).items()
        if "_group_" not in name and not name.startswith("node:")
    }
