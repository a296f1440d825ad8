"""How many workers the cluster should have, and which of them go."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

from rayplex.core import wording
from rayplex.core.clusters import WorkerGroup
from rayplex.core.errors import ConflictError
from rayplex.core.names import PRIMARY
from rayplex.core.resources import lacking
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.declaring import call_off
from rayplex.core.scheduling.donors import Donors
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.scheduling.standings import Standings
from rayplex.core.scheduling.upkeep import timed_out
from rayplex.core.tree import DrainCause, Node


def check_guarantees(board: Board, groups: Sequence[WorkerGroup]) -> None:
    guaranteed = board.tree.counts[PRIMARY].guaranteed
    if short := lacking(guaranteed, {group.name: group.most for group in groups}):
        promised = wording.nodes({name: guaranteed[name] for name in short})
        raise ConflictError(f"Its virtual clusters are guaranteed {promised}. Shrink those first.")


def scale_in(board: Board, standings: Standings) -> None:
    for name, node_type in board.capacity.types.items():
        if node_type.group:
            _shed_surplus(board, standings, node_type.group)
        if node_type.group and node_type.group.most > node_type.group.count and standings.wanted[name] <= 0:
            above = board.tree.counts[PRIMARY].size[name] - node_type.group.count
            if idle := timed_out(board, board.tree.clusters[PRIMARY], name, above, unless_storing=True):
                board.note(PRIMARY, f"Stopping {wording.nodes({name: len(idle)})}, idle.")
                board.drain([board.tree.nodes[each] for each in idle], DrainCause.SCALE_IN, PRIMARY)


def desired_workers(board: Board, standings: Standings) -> dict[str, int]:
    """How many workers of each type the backend should run, less those that are being stopped."""
    leaving = Counter(node.type for node in _going(board))
    desired = {}
    for name, node_type in board.capacity.types.items():
        if group := node_type.group:
            # The primary's own jobs have asked for what they lack beyond its idle nodes, but those may also be lent.
            free = len(board.nodes.ready[name]) + len(board.nodes.idle(PRIMARY, name)) * board.is_quiet(PRIMARY)
            wanted = board.tree.alive[name] - leaving[name] + max(standings.wanted[name] - free, 0)
            desired[name] = min(max(wanted, group.count), group.most)
    return desired


def _shed_surplus(board: Board, standings: Standings, group: WorkerGroup) -> None:
    if (surplus := board.tree.alive[group.name] - group.most) <= 0 and not board.nodes.draining:
        return
    going = [node for node in _going(board) if node.type == group.name]
    if surplus < len(going):
        draining = [node for node in going if node.drain and node.drain.cause is DrainCause.SURPLUS]
        call_off(board, draining[: len(going) - max(surplus, 0)])
    elif surplus > len(going):
        vacant = [
            node
            for node in board.nodes.draining.values()
            if node.type == group.name and node.id in board.nodes.vacant and node not in going
        ]
        held = Donors(board, standings).any(Party(PRIMARY, Part.WHOLE), group.name)
        nodes = list(
            islice((node for node in chain(vacant, held) if node.id not in board.nodes.kept), surplus - len(going))
        )
        for node in nodes:
            board.note_node(node, "is to be drained and stopped: the cluster has been scaled down.")
        board.drain(nodes, DrainCause.SURPLUS, PRIMARY)


def _going(board: Board) -> list[Node]:
    causes = (DrainCause.SCALE_IN, DrainCause.SURPLUS)
    return [node for node in board.nodes.draining.values() if node.drain and node.drain.cause in causes]
