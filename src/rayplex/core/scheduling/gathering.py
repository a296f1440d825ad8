"""Gets nodes on their way to those who wait for them: idle ones first, then new ones, and last those in use."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from rayplex.core import wording
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.declaring import call_off, hurry
from rayplex.core.scheduling.donors import Donors
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.scheduling.standings import DEPTH, MS_PER_NODE, Standings
from rayplex.core.scheduling.supply import Route, Step, Supply
from rayplex.core.tree import DrainCause, Node


@dataclass(frozen=True)
class Claim:
    """What right a request has to nodes that others have borrowed and are using."""

    guaranteed: bool = False
    """It is for a minimum."""
    by_share: bool = False
    waited_ms: int = 0
    deadline_ms: int | None = None
    """In place of the borrowers' own."""


class Gathering:
    """Lasts one turn. A drain that no request has counted on by its end is no longer needed."""

    def __init__(self, board: Board, standings: Standings, supply: Supply, pool: str) -> None:
        self._board = board
        self._tree = board.tree
        self._standings = standings
        self._supply = supply
        self._pool = pool
        self._donors = Donors(board, standings)
        self._counted_on: set[str] = set()
        self._to_start: Counter[str] = Counter()
        self._promised: Counter[tuple[Party, str]] = Counter()
        self.freed_any = False
        """Whether nodes have become free at once, so that the turn should begin again."""

    def gather(self, route: Route, claim: Claim) -> bool:
        """Whether all that the request lacks is now on its way."""
        missing = dict(route[0].need)
        for step in route:
            for name in step.need:
                missing[name] -= self._hold_free(
                    step, name, min(missing[name], step.need[name] - step.lacking.get(name, 0))
                )
                missing[name] -= self._count_on_drains(step, name, missing[name], claim)
                missing[name] -= self._take_idle(step, name, missing[name])
        for name in missing if route[-1].cluster.id == PRIMARY else ():
            new = min(missing[name], self._board.capacity.startable(name) - self._to_start[name])
            self._to_start[name] += new
            missing[name] -= new
        covered = self._reclaim(route, +Counter(missing), claim)
        self._promised.update({(step.asker, name): count for step in route for name, count in step.need.items()})
        return covered

    def call_off_the_rest(self) -> None:
        unneeded = [
            node
            for node in self._board.nodes.draining.values()
            if node.drain and node.drain.cause in (DrainCause.WANTED, DrainCause.RECLAIM)
            if node.id not in self._counted_on and self._tree.pool_of(self._bound_for(node)) == self._pool
        ]
        call_off(self._board, unneeded)

    def _bound_for(self, node: Node) -> str:
        assert node.drain
        return self._tree.clusters[node.drain.leaves].above

    def _hold_free(self, step: Step, node_type: str, count: int) -> int:
        """Other jobs could start on the primary's free nodes unless they are kept vacant."""
        if step.cluster.id != PRIMARY:
            return count
        free = self._supply.free(PRIMARY, step.asker, node_type)
        held = list(islice((node for node in free if node.id not in self._counted_on), count))
        self._counted_on.update(node.id for node in held)
        self._board.drain([node for node in held if not node.drain], DrainCause.WANTED, PRIMARY)
        return len(held)

    def _count_on_drains(self, step: Step, node_type: str, count: int, claim: Claim) -> int:
        coming = (
            node.id
            for node in self._board.nodes.draining.values()
            if node.type == node_type and node.id not in self._counted_on and node.id not in self._board.nodes.vacant
            if node.drain and node.drain.cause not in (DrainCause.CORDON, DrainCause.SCALE_IN, DrainCause.SURPLUS)
            if self._bound_for(node) == step.cluster.id
        )
        found = list(islice(coming, count))
        self._counted_on.update(found)
        for node in (self._tree.nodes[each] for each in found) if claim.guaranteed else ():
            assert node.drain
            seconds = self._tree.clusters[self._tree.named(node.drain.leaves)].policy.reclaim_deadline_s
            by_default = node.drain.deadline_ms or self._board.now_ms + round(1000 * seconds)
            hurry(self._board, node, claim.deadline_ms or by_default)
        return len(found)

    def _take_idle(self, step: Step, node_type: str, count: int) -> int:
        level, taken = step.cluster.id, 0
        own = level == PRIMARY and step.asker.part is not Part.SHARED and not self._board.is_quiet(PRIMARY)
        sources = [(PRIMARY, self._board.nodes.to_take(PRIMARY, node_type))] if own else []
        for lender in self._standings.lenders.first(level, node_type, DEPTH) if count else ():
            if lender != step.asker:
                sources.append((lender.cluster_id, self._donors.idle_above_minimum(lender.cluster_id, node_type)))
        for leaves, idle in sources:
            nodes = list(islice(idle, count - taken))
            self._counted_on.update(node.id for node in nodes)
            self.freed_any |= any(self._board.is_quiet(node.holder) for node in nodes)
            self._board.drain(nodes, DrainCause.WANTED, leaves)
            taken += len(nodes)
        return taken

    def _reclaim(self, route: Route, missing: Counter[str], claim: Claim) -> bool:
        """Unless it is for a minimum, nobody is disturbed for a request that would still not be met."""
        if not (claim.guaranteed or claim.by_share):
            return not missing
        found: list[tuple[Step, Party, Node]] = []
        for name, count in missing.items():
            offered = (
                (step, *each) for step in route if name in step.need for each in self._victims(step, name, claim)
            )
            found += islice(offered, count)
        covered = len(found) == missing.total()
        for step, donor, node in found if covered or claim.guaranteed else ():
            # Between a cluster's own jobs, ending one for another is for preemption to decide.
            patient = Part.WHOLE not in (donor.part, step.asker.part) and not claim.guaranteed
            seconds = self._tree.clusters[donor.cluster_id].policy.reclaim_deadline_s
            deadline_ms = None if patient else claim.deadline_ms or self._board.now_ms + round(1000 * seconds)
            leaves = donor.cluster_id if donor.part is Part.WHOLE else node.holder
            self._board.drain([node], DrainCause.RECLAIM, leaves, deadline_ms)
            self._counted_on.add(node.id)
            within = wording.within(deadline_ms, self._board.now_ms)
            self._board.note_node(node, f"is being reclaimed for {route[0].asker.cluster_id}{within}.")
        return covered

    def _victims(self, step: Step, node_type: str, claim: Claim) -> Iterator[tuple[Party, Node]]:
        """A borrower gives only while its share is above what the asker's would be, so no node goes back and forth."""
        standings = self._standings
        after = standings.share(step.asker, node_type, step.need[node_type] + self._promised[step.asker, node_type])
        aged = after - claim.waited_ms // MS_PER_NODE
        for donor in standings.borrowers.first(step.cluster.id, node_type, DEPTH):
            if donor == step.asker or (donor.part is Part.GANGS and step.asker.part is Part.SHARED):
                continue
            borrowed, nodes = standings.borrowed(donor, node_type), self._donors.any(donor, node_type)
            while borrowed > 0 and (claim.guaranteed or aged < borrowed / standings.weight(donor)):
                if (node := next(nodes, None)) is None:
                    break
                job = self._board.job_in(node.holder)
                # A job ends by itself, so waiting earns no right to its nodes; and it is queued again only once.
                spared = job and (job.was_displaced or after >= borrowed / standings.weight(donor))
                if claim.guaranteed or not spared:
                    borrowed -= 1
                    yield donor, node
