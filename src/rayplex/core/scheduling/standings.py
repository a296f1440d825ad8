"""Who is first in line for a virtual cluster's spare nodes, and who would be first to give some back."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from rayplex.core.names import PRIMARY
from rayplex.core.policy import ReplicaSets
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.lanes import Lane, Part, Party
from rayplex.core.scheduling.ranking import RankedByType
from rayplex.core.tree import Kind, VirtualCluster

DEPTH = 8
"""How many of those who wait for each node type a turn looks at."""
MS_PER_NODE = 3_600_000
"""Waiting this long counts like having borrowed one node less."""


class Standings:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._tree = board.tree
        self.waiting: RankedByType[Party] = RankedByType()
        self.borrowers: RankedByType[Party] = RankedByType()
        self.lenders: RankedByType[Party] = RankedByType()
        """Those with idle nodes above their minimum."""
        self.short: defaultdict[str, set[str]] = defaultdict(set)
        """For each pool, the virtual clusters that lack some of their minimum."""
        self.wanted: Counter[str] = Counter()
        """The nodes that the primary's pool could use at once, beyond those it has given out."""
        self._wanted_by: dict[str, Counter[str]] = {}
        self._filed: dict[str, tuple[str, str]] = {}

    def borrowed(self, party: Party, node_type: str) -> int:
        """All that a virtual cluster's own jobs hold counts as borrowed from it."""
        counts = self._tree.counts[party.cluster_id]
        if party.part is Part.WHOLE:
            return self._tree.borrowed(party.cluster_id, node_type)
        if party.part is Part.GANGS:
            return counts.in_job_clusters[node_type]
        idle = self._board.nodes.idle(party.cluster_id, node_type)
        return counts.own[node_type] - len(idle) if party.cluster_id == PRIMARY else 0

    def weight(self, party: Party) -> float:
        return self._tree.clusters[party.cluster_id].policy.weight if party.part is Part.WHOLE else 1

    def share(self, party: Party, node_type: str, more: float = 0) -> float:
        return max(self.borrowed(party, node_type) + more, 0) / self.weight(party)

    def lanes_in_order(self, cluster_id: str) -> Iterator[Lane]:
        for party in self.waiting.merged(cluster_id, DEPTH):
            if party.part is Part.WHOLE:
                yield from self.lanes_in_order(party.cluster_id)
            else:
                yield self._board.lanes[party]

    def file(self, cluster: VirtualCluster, asks: Mapping[Lane, ReplicaSets], wanted: Counter[str]) -> None:
        """`asks` has what each of its lanes waits for next, and `wanted` all that they could use."""
        for lane, ask in asks.items():
            since = (lane.since_ms or 0) / MS_PER_NODE
            keys = {name: (self.share(lane.party, name) + since, since) for name in ask}
            self.waiting.put(cluster.id, lane.party, keys)
        shortfall = self._tree.shortfall(cluster.id)
        if cluster.kind is Kind.JOB and not self._board.job_in(cluster.id):
            shortfall = {}
        self.forget(cluster.id, but_keep_rankings=True)
        pool = self._tree.pool_of(cluster.above)
        self._filed[cluster.id] = cluster.above, pool
        if shortfall:
            self.short[pool].add(cluster.id)
        if pool == PRIMARY and (cluster.kind is not Kind.LOGICAL or cluster.policy.elastic or shortfall):
            self._wanted_by[cluster.id] = Counter(shortfall) + (
                wanted if self._tree.pool_of(cluster.id) == PRIMARY else Counter()
            )
            self.wanted.update(self._wanted_by[cluster.id])
        for each in self._tree.path(cluster.id):
            if each.kind is not Kind.JOB:
                self._rank(each)

    def forget(self, cluster_id: str, but_keep_rankings: bool = False) -> None:
        self.wanted.subtract(self._wanted_by.pop(cluster_id, {}))
        if filed := self._filed.pop(cluster_id, None):
            parent_id, pool = filed
            self.short.get(pool, set()).discard(cluster_id)
            if not but_keep_rankings:
                self.short.pop(cluster_id, None)
                for rankings in (self.waiting, self.borrowers, self.lenders):
                    rankings.put(parent_id, Party(cluster_id, Part.WHOLE), {})
                    for part in (Part.GANGS, Part.SHARED):
                        rankings.put(cluster_id, Party(cluster_id, part), {})

    def _rank(self, cluster: VirtualCluster) -> None:
        if cluster.divisible:
            for part in (Part.GANGS, Part.SHARED):
                self._rank_borrower(cluster.id, Party(cluster.id, part))
        if cluster.parent_id is None:
            return
        whole, waiting, lending = Party(cluster.id, Part.WHOLE), {}, {}
        if cluster.policy.elastic:
            for name, (_, since) in self.waiting.best_keys(cluster.id).items():
                waiting[name] = self.share(whole, name) + since, since
            idle = {*self._board.nodes.idle_types(cluster.id), *self.lenders.best_keys(cluster.id)}
            lending = {name: -share for name in idle if (share := self.share(whole, name))}
        self.waiting.put(cluster.parent_id, whole, waiting)
        self.lenders.put(cluster.parent_id, whole, lending)
        self._rank_borrower(cluster.parent_id, whole, cluster.policy.elastic)

    def _rank_borrower(self, cluster_id: str, party: Party, borrows: bool = True) -> None:
        held = self._tree.counts[party.cluster_id].size if borrows else ()
        self.borrowers.put(cluster_id, party, {name: -share for name in held if (share := self.share(party, name))})
