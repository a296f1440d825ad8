"""The tree with its nodes, for drawing."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from rayplex.core.names import own_name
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


class Tile(NamedTuple):
    job: str
    """The one whose job cluster holds the node, if it may be named."""
    look: Look
    node: Node


@dataclass(frozen=True)
class Branch:
    cluster: VirtualCluster
    tiles: list[Tile]
    """Of the nodes that it and its job clusters hold."""
    children: list["Branch"]
    """The logical ones."""

    def looks(self) -> Counter[Look]:
        """Of all the nodes in it."""
        found = Counter(each.look for each in self.tiles)
        for child in self.children:
            found.update(child.looks())
        return found


def picture(board: Board, cluster_id: str, hidden: Container[str], with_the_dead: bool = True) -> Branch:
    """The jobs of the `hidden` are not named."""
    tree, borrowed = board.tree, _borrowed(board, cluster_id)

    def tiles(holder: str, job: str) -> list[Tile]:
        nodes = tree.undivided(holder)
        return [
            Tile(job, _look(board, each, each.id in borrowed), each) for each in nodes if each.alive or with_the_dead
        ]

    def branch(cluster: VirtualCluster) -> Branch:
        drawn = Branch(cluster, tiles(cluster.id, ""), [])
        for child in tree.children(cluster.id):
            if child.kind is Kind.JOB:
                drawn.tiles.extend(tiles(child.id, "" if cluster.id in hidden else own_name(child.id)))
            else:
                drawn.children.append(branch(child))
        return drawn

    return branch(tree.get(cluster_id))


def _borrowed(board: Board, cluster_id: str) -> set[str]:
    """A virtual cluster borrows a number of nodes, not particular ones. These are the ones it would miss least."""
    tree, found = board.tree, set[str]()
    for cluster in chain(tree.path(tree.get(cluster_id).above), tree.walk(cluster_id)):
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
        for name in ("CPU", "GPU"):
            if total := report.total.get(name):
                load = max(load, 1 - report.available.get(name, 0) / total)
    return Look(node.type, state, borrowed, round(100 * min(load, 1)))
