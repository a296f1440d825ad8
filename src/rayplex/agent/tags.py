"""Moves tags on live raylets, and never takes one from under work."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rayplex.agent.private.cluster import SYNC_DELAY_S, RayCluster, RayNode
from rayplex.agent.private.tenants import Tenants
from rayplex.core.errors import BusyError, UnavailableError
from rayplex.core.resources import Resources, Shape
from rayplex.runtime.membership import DRAINING, NAMESPACE_ROOT, prefix_of, tag_name, tags_in

FULL = 1000.0
"""The amount of a tag on a member: room for ten million slivers."""


@dataclass(frozen=True)
class Wanted:
    """Take `tag` off `count` of these nodes, trying them in order."""

    tag: int
    count: int
    candidates: Sequence[str]
    quiet: bool
    """The holder has no job and nothing running, so there is no one whose work could be queued."""


@dataclass(frozen=True)
class Retiring:
    """A virtual cluster that is to be removed, along with its helpers."""

    virtual_cluster_id: str
    tag: int


def sole_tag(totals: Resources) -> int | None:
    tags = tags_in(totals)
    if len(tags) != 1:
        return None
    (tag,) = tags
    return tag if math.isclose(totals[tag_name(tag)], FULL, abs_tol=1) else None


class Tags:
    def __init__(self, ray: RayCluster, tenants: Tenants) -> None:
        self._ray = ray
        self._tenants = tenants
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.nodes: Mapping[str, RayNode] = {}
        """Those that are alive."""
        self.totals: dict[str, Resources] = {}
        """Each raylet's last answer. Nobody else writes tags, so this is ahead of the GCS and never behind."""
        self.draining: set[str] = set()
        self.waiting_bundles: Collection[Shape] = ()
        """As last seen."""

    def forget_dead(self) -> None:
        for node_id in {*self.totals, *self._locks} - self.nodes.keys():
            self.totals.pop(node_id, None)
            self._locks.pop(node_id, None)

    def members(self, tag: int) -> set[str]:
        return {node_id for node_id, totals in self.totals.items() if tag_name(tag) in totals}

    def fitting(self, shape: Shape, node_ids: Iterable[str]) -> set[str]:
        known = (each for each in node_ids if each in self.totals)
        return {each for each in known if shape.fits(self.totals[each], self.nodes[each].labels)}

    def has_twin(self, node_id: str, tag: int) -> bool:
        """Whether a member of the same type is staying."""
        node = self.node(node_id)
        return any(self.nodes[each].type == node.type for each in self.members(tag) - self.draining)

    async def refresh(self, node_ids: Collection[str]) -> None:
        async with self._holding(node_ids):
            await asyncio.gather(*(self._try_resize(node_id, {}) for node_id in node_ids))

    async def assign(self, tags: Mapping[str, int]) -> list[str]:
        """Give each node its tag, unless work still holds another there. Returns the nodes that now have theirs."""
        async with self._holding(tags):
            done = await asyncio.gather(*(self._assign(node_id, tag) for node_id, tag in tags.items()))
        return [node_id for node_id, assigned in zip(tags, done, strict=True) if assigned]

    async def release(self, wanted: Sequence[Wanted], retiring: Retiring | None) -> tuple[list[list[str]], bool]:
        """Untag as many idle nodes as each entry wants, or none at all.

        Returns the nodes found idle for each entry, and whether unplaced work still asks for the `retiring` tag.
        """
        async with self._holding({node_id for each in wanted for node_id in each.candidates}):
            bundles = [] if all(each.quiet for each in wanted) else await self._waiting_bundles()
            leaving = set(self.draining)
            found = await asyncio.gather(*(self._release_some(each, bundles, leaving) for each in wanted))
            enough = all(len(nodes) == each.count for each, nodes in zip(wanted, found, strict=True))
            # Asked last: with every node idle, nothing is left that could create more such work.
            waiting = enough and retiring is not None and not await self._retire(retiring)
            if waiting or not enough:
                await asyncio.gather(
                    *(self._assign(node, each.tag) for each, nodes in zip(wanted, found, strict=True) for node in nodes)
                )
        return found, waiting

    async def untag_if_idle(self, node_id: str, restore: bool = True) -> bool:
        """Without `restore`, a tag that is in use is left shrunk."""
        async with self._holding([node_id]):
            for tag in tags_in(self.totals.get(node_id) or await self.resize(node_id, {})):
                bundles = [each for each in await self._waiting_bundles() if tag_name(tag) in each.resources]
                staying = self.members(tag) - self.draining | {node_id}
                if self._is_last_to_fit(node_id, bundles, staying) or not await self._release_if_idle(
                    node_id, tag, restore=restore
                ):
                    return False
        return True

    async def is_working(self, node_id: str) -> bool:
        """A task that waits for its arguments shows in no queue, and work that bypassed us has no tag.

        Both show only in what the raylet tells the GCS.
        """
        if not (await self._ray.load_on(self.node(node_id))).active:
            return False
        await asyncio.sleep(SYNC_DELAY_S)
        return any(each.working for each in await self._ray.nodes(only=[node_id]))

    async def clear(self) -> None:
        """Leave the cluster as we found it: take every tag off, or none if one is in use, and end all helpers."""
        async with self._holding(self.totals):
            held = [(node_id, tag) for node_id, totals in self.totals.items() for tag in tags_in(totals)]
            if not all(await asyncio.gather(*(self.strip(node_id, tag) for node_id, tag in held))):
                await asyncio.gather(*(self._assign(node_id, tag) for node_id, tag in held))
                raise BusyError(
                    "Work of a virtual cluster is still running. See `rayplex job leftovers` and `serve status`."
                )
            await self._tenants.end_helpers(NAMESPACE_ROOT)

    @contextlib.asynccontextmanager
    async def _holding(self, node_ids: Iterable[str]) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as held:
            for node_id in sorted(node_ids):
                await held.enter_async_context(self._locks[node_id])
            yield

    async def _waiting_bundles(self) -> list[Shape]:
        return [bundle for group in (await self._ray.demand()).groups.values() for bundle in group.shapes]

    async def _retire(self, retiring: Retiring) -> bool:
        """End a virtual cluster's helpers, unless work still asks for its tag. They may ask for more as they go."""
        if await self._asked_for(retiring.tag):
            return False
        had_helpers = await self._tenants.end_helpers(prefix_of(retiring.virtual_cluster_id))
        if had_helpers:
            await self._tenants.forget_requests(retiring.tag)
        return not (had_helpers and await self._asked_for(retiring.tag))

    async def _asked_for(self, tag: int) -> bool:
        bundles, actors = await asyncio.gather(self._waiting_bundles(), self._ray.unplaced_actors())
        return any(tag_name(tag) in resources for resources in (*actors, *(each.resources for each in bundles)))

    async def _release_some(self, wanted: Wanted, waiting_bundles: Collection[Shape], leaving: set[str]) -> list[str]:
        """`leaving` has the nodes that are being untagged right now, which no bundle can count on."""
        bundles = [bundle for bundle in waiting_bundles if tag_name(wanted.tag) in bundle.resources]
        untried = iter(wanted.candidates)

        async def release_one() -> str | None:
            for node_id in untried:
                if bundles and self._is_last_to_fit(node_id, bundles, self.members(wanted.tag) - leaving):
                    continue
                leaving.add(node_id)
                if await self._release_if_idle(node_id, wanted.tag, wanted.quiet):
                    return node_id
                leaving.remove(node_id)
            return None

        return [node_id for node_id in await asyncio.gather(*(release_one() for _ in range(wanted.count))) if node_id]

    def _is_last_to_fit(self, node_id: str, bundles: Iterable[Shape], members: set[str]) -> bool:
        return any(self.fitting(bundle, members) == {node_id} for bundle in bundles)

    async def _release_if_idle(self, node_id: str, tag: int, quiet: bool = False, restore: bool = True) -> bool:
        with contextlib.suppress(UnavailableError):
            if not quiet and await self._has_untagged_work(node_id, tag):
                return False
            if await self.strip(node_id, tag):
                return True
            if restore:
                await self.resize(node_id, {tag_name(tag): FULL})
        return False

    async def _has_untagged_work(self, node_id: str, tag: int) -> bool:
        """Work that waits on a raylet holds no tag yet, and Ray would fail it if no other node can run it."""
        if await self.is_working(node_id):
            return True
        return any(tag_name(tag) in shape.resources for shape in (await self._ray.load_on(self.node(node_id))).queued)

    async def strip(self, node_id: str, tag: int) -> bool:
        """A raylet shrinks a resource only down to the amount in use, so this is an atomic "remove if idle"."""
        name = tag_name(tag)
        left = math.inf
        # Ray rounds the amounts on the way, and can leave a sliver that nothing holds; a second call takes it.
        while name in (totals := await self.resize(node_id, {name: 0})) and totals[name] < left:
            left = totals[name]
        return name not in totals

    async def _assign(self, node_id: str, tag: int) -> bool:
        try:
            totals = self.totals.get(node_id) or await self.resize(node_id, {})
            for other in tags_in(totals) - {tag}:
                if not await self._release_if_idle(node_id, other):
                    return False
            if sole_tag(totals) != tag or DRAINING in totals:
                await self.resize(node_id, {tag_name(tag): FULL, DRAINING: 0})
        except UnavailableError:
            return False
        return True

    async def _try_resize(self, node_id: str, resources: Resources) -> None:
        with contextlib.suppress(UnavailableError):
            await self.resize(node_id, resources)

    async def resize(self, node_id: str, resources: Resources) -> Resources:
        try:
            totals = await self._ray.resize(self.node(node_id), resources)
            # It may have died in the meantime.
            self.totals[self.node(node_id).id] = totals
        except (UnavailableError, asyncio.CancelledError):
            # It may still carry the call out later, so what we knew of it is void.
            self.totals.pop(node_id, None)
            raise
        return totals

    def node(self, node_id: str) -> RayNode:
        if (node := self.nodes.get(node_id)) is None:
            raise UnavailableError(f"Node {node_id} is not alive.")
        return node
