"""Brings all that is derived from one virtual cluster up to date, and gives back what it no longer needs."""

import math
from collections import Counter
from dataclasses import replace
from itertools import islice

from rayplex.core import wording
from rayplex.core.names import PRIMARY
from rayplex.core.policy import ReplicaSets
from rayplex.core.scheduling import packing, wishes
from rayplex.core.scheduling.board import Alarm, Board
from rayplex.core.scheduling.lanes import Lane
from rayplex.core.scheduling.standings import Standings
from rayplex.core.scheduling.turn import BACKFILL_DEPTH, SETTLE_MS
from rayplex.core.tree import Change, DrainCause, Kind, VirtualCluster

RETURN_WITHIN_MS = 10_000
"""For how long others wait for a job that is queued again. Only work that it has left behind takes longer to go."""
_AGEING_LOOK_MS = 60_000


def refresh(board: Board, standings: Standings, cluster: VirtualCluster) -> None:
    _pass_on_the_dead(board, cluster)
    asks, wanted = {}, Counter[str]()
    for lane in board.lanes_of(cluster.id):
        _sort_out_unfit(board, lane)
        if not lane.gangs:
            _pin(board, lane)
            _review_growth(board, lane)
        ask, could_use = (_gang_asks if lane.gangs else _shared_asks)(board, lane, cluster)
        asks[lane], wanted = ask, wanted + could_use
        lane.since_ms = (lane.since_ms or board.now_ms) if ask or lane.unfit else None
        # Counted from here, since no job cluster can be released while the cluster is out of reach.
        for submission_id in lane.returning:
            board.wake(Alarm.RETURN, submission_id, board.now_ms + RETURN_WITHIN_MS)
        if lane.has_queue:
            step_ms = min(_AGEING_LOOK_MS, 1000 * cluster.policy.ageing_s)
            board.wake(Alarm.LOOK_AGAIN, cluster.id, board.now_ms + step_ms)
    standings.file(cluster, asks, wanted)
    if cluster.policy.elastic:
        for name in board.nodes.idle_types(cluster.id):
            if idle := timed_out(board, cluster, name, board.tree.borrowed(cluster.id, name)):
                board.note(cluster.id, f"Giving back {wording.nodes({name: len(idle)})}, idle.")
                board.drain([board.tree.nodes[each] for each in idle], DrainCause.TIMED_OUT, cluster.id)
    if cluster.id == PRIMARY and board.now_ms < board.quiet_from_ms:
        board.wake(Alarm.LOOK_AGAIN, PRIMARY, board.quiet_from_ms)


def timed_out(
    board: Board, cluster: VirtualCluster, node_type: str, most: int, unless_storing: bool = False
) -> list[str]:
    found: list[str] = []
    for node_id, since_ms in board.nodes.idle(cluster.id, node_type).items():
        due_ms = since_ms + 1000 * cluster.policy.idle_timeout_s
        if len(found) >= most:
            break
        if due_ms > board.now_ms:
            board.wake(Alarm.LOOK_AGAIN, cluster.id, due_ms)
            break
        if not (unless_storing and board.reports[node_id].has_objects):
            found.append(node_id)
    return found


def _pass_on_the_dead(board: Board, cluster: VirtualCluster) -> None:
    if cluster.parent_id is not None and (dead := board.tree.dead(cluster.id)):
        shortfall, replaced = Counter(board.tree.shortfall(cluster.id)), []
        for node in dead:
            shortfall[node.type] -= 1
            if shortfall[node.type] < 0:
                replaced.append(replace(node, holder=cluster.parent_id))
        board.apply(Change("replaced", put_nodes=tuple(replaced)))


def _sort_out_unfit(board: Board, lane: Lane) -> None:
    """A job that cannot fit until the cluster has grown again must not hold up those behind it."""
    for jobs in list(lane.unfit.values()):
        if not board.is_unfit(next(iter(jobs.values()))):
            for job in list(jobs.values()):
                lane.dequeue(job, board.now_ms)
                lane.enqueue(job)
    while (first := next(board.in_order(lane), None)) and board.is_unfit(first[0]):
        lane.set_aside(first[0], board.now_ms)


def _pin(board: Board, lane: Lane) -> None:
    nodes, cluster_id = board.nodes, lane.cluster_id
    old, new = nodes.pinned.pop(cluster_id, set()), set[str]()
    counts_on_more = any(lane.claimed.values()) or lane.demand.requested
    if cluster_id in board.running_in and (counts_on_more or not nodes.is_busy(cluster_id)):
        members = sorted(wishes.members(board, lane), key=lambda each: (not each.busy, each.id not in old))
        new = nodes.pinned[cluster_id] = packing.counted_on(members, lane.claimed, lane.demand.requested)
    for node_id in old ^ new:
        nodes.update(node_id, board.now_ms)


def _review_growth(board: Board, lane: Lane) -> None:
    if board.now_ms >= lane.growth_due_ms:
        lane.growth = wishes.for_running_work(board, lane)
    if lane.growth or board.now_ms < lane.growth_due_ms:
        board.wake(
            Alarm.LOOK_AGAIN, lane.cluster_id, max(lane.growth_due_ms, board.now_ms + SETTLE_MS * bool(lane.growth))
        )


def _gang_asks(board: Board, lane: Lane, cluster: VirtualCluster) -> tuple[ReplicaSets, Counter[str]]:
    slots = board.free_slots(cluster.id)
    if slots <= 0 or not lane.has_queue:
        return {}, Counter()
    queue = board.in_order(lane)
    first, queued = next(queue)[0].terms.nodes, +lane.queued_nodes
    if slots < math.inf:
        queued = sum(
            (Counter(job.terms.nodes) for job, _ in islice(queue, min(int(slots) - 1, BACKFILL_DEPTH))), Counter(first)
        )
    if cluster.kind is Kind.PRIMARY or not cluster.policy.elastic:
        return first, queued
    size, own = board.tree.counts[cluster.id].size, board.tree.counts[cluster.id].own
    room = Counter({name: cluster.policy.most(name) - size[name] for name in queued})
    # One that waits only for its own jobs would take a place in line from those that the pool can help.
    in_line = (
        board.capacity.has_room(cluster, Counter(first) - own)
        or size != own + board.tree.counts[cluster.id].in_job_clusters
    )
    return first if in_line else {}, (queued - own) & room


def _shared_asks(board: Board, lane: Lane, cluster: VirtualCluster) -> tuple[ReplicaSets, Counter[str]]:
    wanted = sum(map(Counter, lane.growth), Counter[str]())
    ask = lane.growth[0] if lane.growth else {}
    if board.free_slots(cluster.id) > 0 and (first := next(board.in_order(lane), None)):
        more = wishes.for_job(board, lane, first[0])
        wanted.update(more or {})
        # The primary's idle nodes are anyone's, so its jobs take their place in line for those too.
        ask = more or (
            dict.fromkeys(board.nodes.idle_types(PRIMARY), 1) if cluster.id == PRIMARY and more is not None else ask
        )
    return ask, wanted
