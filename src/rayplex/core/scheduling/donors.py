"""Which nodes a virtual cluster gives up first."""

from collections.abc import Iterator
from itertools import islice

from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.scheduling.standings import DEPTH, Standings
from rayplex.core.tree import Kind, Node, VirtualCluster


class Donors:
    def __init__(self, board: Board, standings: Standings) -> None:
        self._board = board
        self._tree = board.tree
        self._standings = standings

    def idle(self, cluster_id: str, node_type: str) -> Iterator[Node]:
        """Its own idle nodes, and those that its elastic children have borrowed."""
        yield from self._board.nodes.to_take(cluster_id, node_type)
        for lender in self._standings.lenders.first(cluster_id, node_type, DEPTH):
            yield from self.idle_above_minimum(lender.cluster_id, node_type)

    def idle_above_minimum(self, cluster_id: str, node_type: str) -> Iterator[Node]:
        return islice(self.idle(cluster_id, node_type), max(self._tree.borrowed(cluster_id, node_type), 0))

    def any(self, party: Party, node_type: str) -> Iterator[Node]:
        """The idle first, and then by how little is lost if the work has not left by a deadline."""
        if party.part is Part.GANGS:
            for cluster in sorted(self._job_clusters(party.cluster_id), key=self._loss):
                yield from (node for node in self._tree.staying(cluster.id) if node.type == node_type)
            return
        yield from self._undivided(party.cluster_id, node_type)
        if party.part is Part.WHOLE:
            for borrower in self._standings.borrowers.first(party.cluster_id, node_type, None):
                if borrower.part is not Part.SHARED:
                    borrowed = max(self._standings.borrowed(borrower, node_type), 0)
                    yield from islice(self.any(borrower, node_type), borrowed)

    def _undivided(self, cluster_id: str, node_type: str) -> list[Node]:
        board, lane = self._board, self._board.lanes.get(Party(cluster_id, Part.SHARED))
        drivers = {board.jobs[each].progress.driver_node_id for each in lane.running} if lane else set()
        pinned = board.nodes.pinned.get(cluster_id, ())

        def loss(node: Node) -> tuple[bool, int, bool, bool]:
            residents = board.reports[node.id].residents if node.id in board.reports else 0
            return node.id in drivers, residents, node.id in board.nodes.busy, node.id in pinned

        return sorted((node for node in self._tree.staying(cluster_id) if node.type == node_type), key=loss)

    def _job_clusters(self, cluster_id: str) -> Iterator[VirtualCluster]:
        return (child for child in self._tree.children(cluster_id) if child.kind is Kind.JOB)

    def _loss(self, cluster: VirtualCluster) -> tuple[bool, bool, float, int]:
        job = self._board.job_in(cluster.id)
        whole = all(node.drain is None for node in self._tree.undivided(cluster.id))
        return job is not None, whole, job.attempt.rank if job and job.attempt else 0, -cluster.revision
