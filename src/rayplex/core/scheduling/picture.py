"""The tree with its nodes, for drawing."""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

from rayplex.core.scheduling.board import Board
from rayplex.core.tree import Kind, Node, VirtualCluster


class Look(NamedTuple):
    """All that sets one node apart from another at a glance."""

    type: str
    state: str
    """idle, busy, draining, cordoned or dead."""
    borrowed: bool
    load: int
    """The percentage that is reserved of its CPUs or of its GPUs, whichever is higher."""


@dataclass(frozen=True)
class Branch:
    cluster: VirtualCluster
    nodes: list[tuple[Node, Look]]
    """Those that it holds itself."""
    children: list["Branch"]

    def members(self) -> list[tuple[Node, Look]]:
        return [*self.nodes, *(each for child in self.children for each in child.members())]


def picture(board: Board, cluster_id: str, hidden: Container[str]) -> Branch:
    """The job clusters of the `hidden` name jobs, so their nodes are drawn as their parent's."""
    tree, borrowed = board.tree, _borrowed(board)

    def branch(cluster: VirtualCluster) -> Branch:
        nodes, children = tree.undivided(cluster.id), []
        for child in tree.children(cluster.id):
            if child.kind is Kind.JOB and cluster.id in hidden:
                nodes += tree.undivided(child.id)
            else:
                children.append(branch(child))
        nodes.sort(key=lambda node: (node.type, node.id))
        return Branch(cluster, [(node, _look(board, node, node.id in borrowed)) for node in nodes], children)

    return branch(tree.get(cluster_id))


def _borrowed(board: Board) -> set[str]:
    """A virtual cluster borrows a number of nodes, not particular ones. These are the ones it would miss least."""
    tree, found = board.tree, set[str]()
    for cluster in tree.clusters.values():
        for node_type in tree.counts[cluster.id].size if cluster.policy.elastic else ():
            if (count := tree.borrowed(cluster.id, node_type)) > 0:
                nodes = [each for each in tree.members(cluster.id) if each.type == node_type and each.alive]
                nodes.sort(key=lambda each: (bool(each.drain), each.id in board.nodes.busy, each.id))
                found.update(each.id for each in nodes[:count])
    return found


def _look(board: Board, node: Node, borrowed: bool) -> Look:
    if not node.alive:
        return Look(node.type, "dead", False, 0)
    state, load = "busy" if node.id in board.nodes.busy else "idle", 0.0
    if node.drain and not node.drain.cause.if_idle:
        state = "cordoned" if node.id in board.nodes.vacant else "draining"
    if state != "idle" and (report := board.reports.get(node.id)):
        shares = (
            1 - report.available.get(name, 0) / total for name in ("CPU", "GPU") if (total := report.total.get(name))
        )
        load = max(shares, default=0)
    return Look(node.type, state, borrowed, round(100 * min(max(load, 0), 1)))
