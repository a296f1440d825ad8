"""What more nodes a lane of jobs that share nodes would ask for."""

from collections import Counter

from rayplex.core.demand import Capacity, Demand
from rayplex.core.jobs import Job
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import NodeReport, Resources, Shape, lacking
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.lanes import Lane
from rayplex.core.scheduling.packing import Shopping
from rayplex.core.scheduling.supply import Supply
from rayplex.core.tree import Kind


def members(board: Board, lane: Lane) -> list[NodeReport]:
    return [board.reports[node.id] for node in board.tree.staying(lane.cluster_id) if node.id in board.reports]


def lacks(board: Board, lane: Lane, job: Job, unclaimed: Resources) -> tuple[Resources, Shape | None]:
    """The resources that the job is short of, and its driver if that has no node to run on."""
    driver = job.request.driver
    if driver.resources or driver.label_rules:
        has_node = any(driver.fits(each.total, each.labels) for each in members(board, lane))
    else:
        has_node = board.tree.counts[lane.cluster_id].own.total() > 0
    return lacking(job.terms.claim, unclaimed), None if has_node else driver


def for_job(board: Board, lane: Lane, job: Job) -> ReplicaSets | None:
    """None if it has to wait for the lane's own jobs."""
    return shopping(board, lane).for_job(*lacks(board, lane, job, board.unclaimed(lane)))


def for_running_work(board: Board, lane: Lane) -> list[ReplicaSets]:
    # Data's coordinator outlives its jobs, and may go on asking for a while.
    demand = lane.demand if lane.cluster_id in board.running_in else Demand(lane.demand.pending)
    return shopping(board, lane).for_demand(demand, members(board, lane)) if demand.pending or demand.requested else []


def shopping(board: Board, lane: Lane) -> Shopping:
    """Nodes that are free come before those that can be started, and those before the rest; small ones first."""
    cluster, capacity, supply = board.tree.clusters[lane.cluster_id], board.capacity, Supply(board)
    room = capacity.reach(cluster, at_present=True) - board.tree.counts[cluster.id].own
    names = sorted(
        room, key=lambda name: ([capacity.types[name].resources.get(each, 0) for each in ("GPU", "CPU")], name)
    )
    free = room & Counter({name: supply.free_within_reach(lane.party, name) for name in names})
    new = (room - free) & Counter({name: capacity.startable(name) for name in names})
    offers = [(name, tier[name]) for tier in (free, new, room - free - new) for name in names if tier[name]]
    return Shopping(capacity.types, offers, capacity.room_in_all(cluster))


def within_reach(board: Board, cluster_id: str) -> list[tuple[Capacity, int]]:
    """The kinds of node that a virtual cluster can grow to have by itself, and how many of each."""
    cluster, types = board.tree.clusters[cluster_id], board.capacity.types
    reach = board.capacity.reach(cluster) if cluster.policy.elastic or cluster.kind is Kind.PRIMARY else {}
    return [(types[name].capacity, count) for name, count in reach.items()]


def open_to_a_job(board: Board, cluster_id: str, replica_sets: ReplicaSets | None) -> list[tuple[Capacity, int]]:
    """The most that a job which is sent there can come to have."""
    cluster, types = board.tree.clusters[cluster_id], board.capacity.types
    counts = replica_sets or cluster.policy.default_replica_sets or board.capacity.reach(cluster)
    return [(types[name].capacity, count) for name, count in counts.items() if name in types]
