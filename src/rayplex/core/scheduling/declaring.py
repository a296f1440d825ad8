"""Changes to virtual clusters that are accepted at once and carried out as nodes drain."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from rayplex.core import wording
from rayplex.core.errors import BusyError, ConflictError
from rayplex.core.names import PRIMARY, own_name
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import lacking
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.donors import Donors
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.scheduling.standings import Standings
from rayplex.core.tree import Change, Drain, DrainCause, Kind, Node, VirtualCluster


def check_guarantees(board: Board, changed: Sequence[VirtualCluster], removed: Sequence[str] = ()) -> None:
    """Every minimum must be one that the parent can always honour. An error's `details` name the cluster at fault."""
    tree, new = board.tree, {cluster.id: cluster for cluster in changed}
    known = board.capacity.known_types()
    more: dict[str, Counter[str]] = {}
    for cluster in changed:
        old = tree.clusters.get(cluster.id)
        if old is None and (job := board.jobs.get(own_name(cluster.id))) and job.virtual_cluster_id == cluster.id:
            raise ConflictError(f"The id {cluster.id} is that of a job's cluster.", {"virtual_cluster_id": cluster.id})
        for setting in ("min_replica_sets", "max_replica_sets", "default_replica_sets"):
            named = set(getattr(cluster.policy, setting) or ()) - set(getattr(old.policy, setting) or () if old else ())
            if unknown := sorted(named - set(known)):
                raise BusyError(
                    f"No enough nodes to add to the virtual cluster. {wording.no_such_type(unknown[0], known)}",
                    {"virtual_cluster_id": cluster.id, "setting": setting},
                )
        more.setdefault(cluster.above, Counter()).update(cluster.policy.min_replica_sets)
        more.setdefault(cluster.id, Counter())
    for old in (tree.clusters[each] for each in (*new, *removed) if each in tree.clusters):
        more.setdefault(old.above, Counter()).subtract(old.policy.min_replica_sets)

    for parent_id, change in more.items():
        before = tree.counts[parent_id].guaranteed if parent_id in tree.clusters else Counter()
        promised = {name: before[name] + change[name] for name in {*before, *change}}
        had, has = (_bound(board, each, parent_id, promised) for each in (tree.clusters, {**tree.clusters, **new}))
        worse = {
            name: count for name, count in lacking(promised, has).items() if count > before[name] - had.get(name, 0)
        }
        if worse and parent_id not in removed:
            culprits = (
                each for each in reversed(changed) if each.parent_id == parent_id and any(change[t] > 0 for t in worse)
            )
            culprit = next(
                (each.id for each in culprits if worse.keys() & each.policy.min_replica_sets.keys()), parent_id
            )
            raise BusyError(
                f"No enough nodes to {'remove from' if culprit == parent_id else 'add to'} the virtual cluster. "
                f"{parent_id} can guarantee {wording.nodes({name: has.get(name, 0) for name in worse})}, and its "
                f"children's minimums would come to {wording.nodes({name: promised[name] for name in worse})}.",
                {"virtual_cluster_id": culprit, "setting": "min_replica_sets"},
            )


def _bound(board: Board, clusters: Mapping[str, VirtualCluster], cluster_id: str, types: Iterable[str]) -> ReplicaSets:
    if cluster_id == PRIMARY:
        return {name: board.capacity.whole(name) for name in types}
    return clusters[cluster_id].policy.min_replica_sets if cluster_id in clusters else {}


def shed(
    board: Board, standings: Standings, cluster_id: str, keep: ReplicaSets | None, deadline_ms: int | None
) -> None:
    """Drain what it holds above its maximum, or above `keep`. Nodes that were leaving it stay if it is now short."""
    tree, policy = board.tree, board.tree.clusters[cluster_id].policy
    leaving = [
        node
        for node in board.nodes.draining.values()
        if node.drain and node.drain.leaves == cluster_id and node.drain.cause is DrainCause.RESIZE
    ]
    shortfall = Counter(tree.shortfall(cluster_id))
    for node in leaving:
        shortfall[node.type] -= 1
        if shortfall[node.type] >= 0:
            call_off(board, [node])
        elif deadline_ms is not None:
            hurry(board, node, deadline_ms)

    size = tree.counts[cluster_id].size
    excess = Counter(
        {name: count - (policy.most(name) if keep is None else keep.get(name, 0)) for name, count in size.items()}
    )
    excess = +excess
    for name in sorted(size, key=lambda name: -len(board.nodes.idle(cluster_id, name))):
        over = size.total() - excess.total() - (size.total() if policy.max_nodes is None else policy.max_nodes)
        excess[name] += max(min(over, tree.borrowed(cluster_id, name) - excess[name]), 0)
    # A node that is on its way out of a child, and would stay in this cluster, costs the least.
    inside = {each.id for each in tree.walk(cluster_id)} - {cluster_id}
    for node in list(board.nodes.draining.values()):
        if node.drain and node.drain.leaves in inside and excess[node.type] > 0:
            excess[node.type] -= 1
            soonest_ms = min(filter(None, (node.drain.deadline_ms, deadline_ms)), default=None)
            drain_out(board, [node], DrainCause.RESIZE, cluster_id, soonest_ms)
    donors, whole = Donors(board, standings), Party(cluster_id, Part.WHOLE)
    nodes = [node for name, count in excess.items() for node in islice(donors.any(whole, name), count)]
    drain_out(board, nodes, DrainCause.RESIZE, cluster_id, deadline_ms)


def drain_out(board: Board, nodes: Sequence[Node], cause: DrainCause, leaves: str, deadline_ms: int | None) -> None:
    why = "its machine is cordoned" if cause is DrainCause.CORDON else f"{leaves} is shrinking"
    for node in nodes:
        board.note_node(node, f"is to be drained{wording.within(deadline_ms, board.now_ms)}: {why}.")
    board.drain(nodes, cause, leaves, deadline_ms)


def call_off(board: Board, nodes: Iterable[Node]) -> None:
    """A node that has been replaced meanwhile, and would be one too many, goes on leaving, but with no deadline."""
    for node in nodes:
        drain = None
        for cluster in board.tree.path(node.holder) if node.drain else ():
            if cluster.kind is Kind.LOGICAL and not board.capacity.has_room(cluster, {node.type: 1}):
                drain = Drain(DrainCause.RESIZE, cluster.id, board.now_ms)
            if node.drain and cluster.id == node.drain.leaves:
                break
        if node.drain and node.drain.cause is DrainCause.RECLAIM and not drain:
            board.note_node(node, "is no longer being reclaimed.")
        board.apply(Change("no longer draining", put_nodes=(replace(node, drain=drain),)))


def hurry(board: Board, node: Node, deadline_ms: int) -> None:
    """An earlier deadline stands."""
    drain = node.drain
    if drain and not drain.cause.if_idle and (drain.deadline_ms is None or deadline_ms < drain.deadline_ms):
        board.note_node(node, f"is now to be drained{wording.within(deadline_ms, board.now_ms)}.")
        board.apply(Change("hurried", put_nodes=(replace(node, drain=replace(drain, deadline_ms=deadline_ms)),)))
