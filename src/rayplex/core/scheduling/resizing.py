"""Requests to give one logical cluster another size."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from rayplex.core import plans
from rayplex.core.errors import BusyError, ConflictError
from rayplex.core.names import PRIMARY, invalid
from rayplex.core.plans import Plan
from rayplex.core.policy import ReplicaSets, check_replica_sets, without_zeros
from rayplex.core.resources import lacking
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.declaring import call_off, check_guarantees
from rayplex.core.scheduling.donors import Donors
from rayplex.core.scheduling.standings import Standings
from rayplex.core.tree import Node, VirtualCluster, count_alive


@dataclass(frozen=True)
class Draining:
    """Busy nodes may be taken too. Work that is still on one after `deadline_s` is ended."""

    deadline_s: float | None = None


@dataclass(frozen=True)
class Resize:
    cluster: VirtualCluster
    """As it will be stored."""
    wanted: ReplicaSets
    leaving: Sequence[Node] = ()
    """The nodes to give up, if they were named."""


def creation(
    board: Board,
    name: str,
    parent_id: str | None,
    divisible: bool,
    wanted: ReplicaSets,
    settings: Mapping[str, Any],
    now_ns: int,
) -> Resize:
    _check(board, wanted)
    parent = board.tree.get(PRIMARY if parent_id is None else parent_id)
    cluster = plans.new_cluster(
        parent, name, divisible, {**settings, "min_replica_sets": wanted}, board.tree.free_tag(), now_ns
    )
    if cluster.id in board.tree.clusters:
        raise (BusyError if cluster.id in board.ending else ConflictError)(
            f"The virtual cluster {cluster.id} already exists."
        )
    return Resize(cluster, wanted)


def update(
    board: Board, cluster_id: str, divisible: bool | None, wanted: ReplicaSets, revision: int | None, now_ns: int
) -> Resize:
    """`wanted` becomes the minimum. An elastic cluster's maximum rises to it where need be."""
    old = plans.logical(board.tree, cluster_id)
    plans.revised(old, divisible, {}, revision, now_ns)
    _check(board, wanted)
    settings: dict[str, Any] = {"min_replica_sets": wanted}
    if old.policy.max_replica_sets is not None:
        settings["max_replica_sets"] = {
            name: max(most, wanted.get(name, 0)) for name, most in old.policy.max_replica_sets.items()
        }
    if old.policy.max_nodes is not None:
        settings["max_nodes"] = max(old.policy.max_nodes, sum(wanted.values()))
    return Resize(plans.revised(old, None, settings, None, now_ns), wanted)


def without_nodes(board: Board, cluster_id: str, node_ids: Sequence[str] | None, now_ns: int) -> Resize:
    """A node may be named by the start of its id."""
    old = plans.logical(board.tree, cluster_id)
    members, leaving = [node for node in board.tree.members(cluster_id) if node.alive], {}
    for given in node_ids or ():
        found = [node for node in members if given and node.id.startswith(given.lower())]
        if len(found) != 1:
            problem = "is the start of several nodes' ids" if found else f"is not a live node of {cluster_id}"
            raise ConflictError(f"{given!r} {problem}.", {"nodes_with_failure": [given]})
        leaving[found[0].id] = found[0]
    counted = count_alive(node for node in leaving.values() if not node.drain)
    wanted = Counter() if node_ids is None else board.tree.counts[cluster_id].size - Counter(counted)
    least = Counter(old.policy.min_replica_sets) & wanted
    return Resize(
        plans.revised(old, None, {"min_replica_sets": dict(least)}, None, now_ns), wanted, list(leaving.values())
    )


def plan(board: Board, standings: Standings, resize: Resize) -> Plan | None:
    """How to do it at once with idle nodes; None if it is to wait for workers that the backend will start."""
    cluster, tree = resize.cluster, board.tree
    held = tree.counts[cluster.id].size if cluster.id in tree.clusters else Counter()
    growth = Counter(resize.wanted) - held
    for name, count in growth.items():
        _recall_idle(board, standings, cluster.above, name, count, unless_of=cluster.id)
    for name, count in (held - Counter(resize.wanted)).items() if cluster.divisible else ():
        _recall_idle(board, standings, cluster.id, name, count)
    short = lacking(growth, {name: len(board.nodes.idle(cluster.above, name)) for name in growth})
    startable = all(count <= board.capacity.startable(name) for name, count in short.items())
    if short and startable and cluster.above == PRIMARY and not held - Counter(resize.wanted):
        return None
    made = plans.plan_resize(tree, board.activity, cluster, resize.wanted)
    check_guarantees(board, [cluster])
    if not resize.leaving:
        return made
    if elsewhere := [node.id for node in resize.leaving if node.holder != cluster.id or node.drain]:
        raise BusyError(f"Node {elsewhere[0][:8]} is draining, or a child has it.", {"nodes_with_failure": elsewhere})
    named = (
        replace(take, candidates=tuple(node.id for node in resize.leaving if node.type == take.node_type))
        for take in made.takes
    )
    return replace(made, takes=tuple(named))


def _recall_idle(
    board: Board, standings: Standings, owner: str, node_type: str, count: int, unless_of: str = ""
) -> None:
    """A request comes before a waiting job's reservation, and before what others have borrowed and do not use."""
    donors, count = Donors(board, standings), max(count - len(board.nodes.idle(owner, node_type)), 0)
    for lender in standings.lenders.first(owner, node_type, None) if count else ():
        if lender.cluster_id != unless_of:
            idle = donors.idle_above_minimum(lender.cluster_id, node_type)
            nodes = list(islice((node for node in idle if board.is_at_rest(node.holder)), count))
            board.move(nodes, owner, f"{lender.cluster_id} gave back idle nodes")
            count -= len(nodes)
    if owner == PRIMARY:
        call_off(board, list(board.nodes.ready[node_type].values())[:count])


def _check(board: Board, wanted: ReplicaSets) -> None:
    check_replica_sets(wanted)
    for name in wanted.keys() - without_zeros(wanted).keys():
        if name not in board.capacity.known_types():
            raise invalid(f"there is no node type {name}.")
