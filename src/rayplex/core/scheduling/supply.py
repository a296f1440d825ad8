"""The free nodes of one pool during one turn, and which of them are spoken for by those further up the line."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from rayplex.core.names import PRIMARY
from rayplex.core.policy import ReplicaSets
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.tree import Node, VirtualCluster


@dataclass(frozen=True)
class Step:
    """One virtual cluster on the way up from whoever asks for nodes."""

    cluster: VirtualCluster
    asker: Party
    """Whom the request comes through."""
    need: ReplicaSets
    lacking: ReplicaSets
    """What it has not got free."""


Route = list[Step]
"""The request can be met if the last step lacks nothing."""


@dataclass(frozen=True)
class _Reservation:
    count: int
    until_ms: float | None
    """A job that is sure to end by then may use the nodes meanwhile."""
    closes: bool
    """The holder of the reservation waits for room under this cluster's maximum, so nobody else may use that up."""


class Supply:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._reserved: dict[tuple[str, str], _Reservation] = {}

    def route(self, cluster_id: str, asker: Party, need: ReplicaSets, ends_ms: int | None = None) -> Route:
        """`ends_ms` is when the nodes would be free again at the latest."""
        cluster, steps = self._board.tree.clusters[cluster_id], []
        while True:
            lacking, closed = {}, False
            for name, count in need.items():
                free, reserved = self._free_count(cluster.id, asker, name), self._reserved.get((cluster.id, name))
                if reserved and (ends_ms is None or reserved.until_ms is None or ends_ms > reserved.until_ms):
                    free, closed = (
                        max(free - reserved.count, 0),
                        closed or (reserved.closes and count > free - reserved.count),
                    )
                if count > free:
                    lacking[name] = count - free
            steps.append(Step(cluster, asker, need, lacking))
            if closed or not (lacking and cluster.policy.elastic and self._board.capacity.has_room(cluster, lacking)):
                return steps
            cluster, asker, need = self._board.tree.clusters[cluster.above], Party(cluster.id, Part.WHOLE), lacking

    def free_within_reach(self, party: Party, node_type: str) -> int:
        """Whether or not they are spoken for."""
        count, asker = 0, party
        for cluster in self._board.tree.path(party.cluster_id):
            count, asker = count + self._free_count(cluster.id, asker, node_type), Party(cluster.id, Part.WHOLE)
            if not cluster.policy.elastic:
                break
        return count

    def nodes(self, route: Route) -> list[Node]:
        return [
            node
            for step in route
            for name, count in step.need.items()
            for node in islice(self.free(step.cluster.id, step.asker, name), count - step.lacking.get(name, 0))
        ]

    def reserve(self, route: Route, until_ms: float | None) -> None:
        """Only the first to wait for a node type gets a reservation."""
        for step in route:
            closes = step is route[-1] and step.cluster.policy.elastic
            room = self._board.capacity.room_in_all(step.cluster)
            any_type = closes and room is not None and room < sum(step.lacking.values())
            for name in self._board.capacity.types if any_type else step.need:
                count = step.need.get(name, 0) - (0 if step is route[-1] else step.lacking.get(name, 0))
                if count or any_type:
                    self._reserved.setdefault((step.cluster.id, name), _Reservation(count, until_ms, closes))

    def free(self, cluster_id: str, asker: Party, node_type: str) -> Iterator[Node]:
        nodes = self._board.nodes
        ready = nodes.ready[node_type].values() if cluster_id == PRIMARY else ()
        return chain(ready, nodes.to_take(cluster_id, node_type) if self._idle_are_free(cluster_id, asker) else ())

    def _free_count(self, cluster_id: str, asker: Party, node_type: str) -> int:
        nodes = self._board.nodes
        ready = len(nodes.ready[node_type]) if cluster_id == PRIMARY else 0
        return ready + (len(nodes.idle(cluster_id, node_type)) if self._idle_are_free(cluster_id, asker) else 0)

    def _idle_are_free(self, cluster_id: str, asker: Party) -> bool:
        """Jobs that share a cluster's nodes have its idle ones already."""
        return asker.part is not Part.SHARED and self._board.is_quiet(cluster_id)
