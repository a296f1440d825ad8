"""One pass over a pool: minimums first, then each waiting lane in its order, until something is given out."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, islice

from rayplex.core import wording
from rayplex.core.jobs import Job, Stop, StopCause
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import Resources, lacking, less
from rayplex.core.scheduling import forecast, wishes
from rayplex.core.scheduling.board import WIND_DOWN_MS, Alarm, Board
from rayplex.core.scheduling.gathering import Claim, Gathering
from rayplex.core.scheduling.lanes import Lane, Part, Party
from rayplex.core.scheduling.standings import Standings
from rayplex.core.scheduling.supply import Route, Supply
from rayplex.core.tree import Kind, VirtualCluster

BACKFILL_DEPTH = 32
"""How many jobs behind a lane's first are tried."""
SETTLE_MS = 3000
"""How long Ray may take to put work on a new node, and to stop reporting that work as waiting."""
STALEMATE_MS = 30_000
_PORTIONS = 64

Queue = Iterator[tuple[Job, int]]


class Turn:
    def __init__(self, board: Board, standings: Standings, pool: str, deadlines: Mapping[str, int]) -> None:
        """`deadlines` says by when some virtual clusters were asked to have their new minimum."""
        self._board = board
        self._tree = board.tree
        self._standings = standings
        self._pool = pool
        self._deadlines = deadlines
        self._supply = Supply(board)
        self._gathering = Gathering(board, standings, self._supply, pool)

    def take(self, changed: dict[Lane, None]) -> bool:
        """Whether anything was given out, after which the order may be another and a new turn is due.

        The `changed` lanes are looked at wherever they are in line, and are taken out if they can do nothing.
        """
        short = sorted((self._tree.clusters[each] for each in self._standings.short[self._pool]), key=_healing_order)
        if any(map(self._fill, short)):
            return True
        in_line = dict.fromkeys(self._standings.lanes_in_order(self._pool))
        for lane in in_line:
            if self._serve(lane, may_gather=True) or self._gathering.freed_any:
                return True
        while changed:
            lane = next(reversed(changed))
            if lane not in in_line and self._serve(lane, may_gather=False):
                return True
            del changed[lane]
        self._gathering.call_off_the_rest()
        return False

    def _fill(self, cluster: VirtualCluster) -> bool:
        asker, shortfall = Party(cluster.id, Part.WHOLE), self._tree.shortfall(cluster.id)
        if cluster.kind is Kind.JOB:
            asker = Party(cluster.above, Part.GANGS)
        for name, count in shortfall.items():
            route = self._supply.route(cluster.above, asker, {name: count})
            found = count - route[-1].lacking.get(name, 0)
            if found and not (route := self._supply.route(cluster.above, asker, {name: found}))[-1].lacking:
                self._board.move(self._supply.nodes(route), cluster.id, f"{cluster.id} was short")
                message = f"Got {wording.nodes({name: found})} that it was short of."
                self._board.note(self._tree.named(cluster.id), message, self._board.job_in(cluster.id))
                return True
        claim = Claim(guaranteed=cluster.kind is not Kind.JOB, deadline_ms=self._deadlines.get(cluster.id))
        coming = True
        for name, count in shortfall.items():
            route = self._supply.route(cluster.above, asker, {name: count})
            coming &= self._gathering.gather(route, claim)
            self._supply.reserve(route, None)
        if cluster.kind is Kind.JOB and not coming:
            self._break_stalemate(cluster, shortfall)
        return self._gathering.freed_any

    def _break_stalemate(self, cluster: VirtualCluster, shortfall: ReplicaSets) -> None:
        """Jobs that have each lost a node might wait for each other's for ever, so the younger gives way."""
        board = self._board
        due_ms = board.lost_node_ms.get(cluster.id, 0) + STALEMATE_MS
        if board.now_ms < due_ms:
            return board.wake(Alarm.LOOK_AGAIN, cluster.id, due_ms)
        rivals = [self._tree.clusters[each] for each in self._standings.short[self._pool]]
        rivals = [each for each in rivals if each.kind is Kind.JOB and _healing_order(each) > _healing_order(cluster)]
        for rival in sorted(rivals, key=_healing_order, reverse=True):
            if (job := board.job_in(rival.id)) and any(self._tree.counts[rival.id].size[name] for name in shortfall):
                reason = (
                    f"It lost a node that nothing could replace, and gave way to {cluster.id}, which had lost one too."
                )
                return board.stop(job, Stop(StopCause.DISPLACED, reason))
        return None

    def _serve(self, lane: Lane, may_gather: bool) -> bool:
        board = self._board
        queue = board.in_order(lane) if board.free_slots(lane.cluster_id) > 0 else iter(())
        if first := next(queue, None):
            if (self._start_gang if lane.gangs else self._start_shared)(lane, *first, queue, may_gather):
                return True
        elif first := next(board.in_order(lane), None):
            self._preempt(lane, first[0], {})
        return self._grow(lane, may_gather)

    def _start_gang(self, lane: Lane, first: Job, rank: int, queue: Queue, may_gather: bool) -> bool:
        board, route = self._board, self._route_for(lane, first, first.terms.nodes)
        gives_way = lane.must_let_one_return(rank)
        if not (route[-1].lacking or gives_way):
            lane.since_ms = None
            board.start(first, rank, self._supply.nodes(route))
            return True
        self._wait(lane, first, route, may_gather, preempt=not gives_way)
        if self._gathering.freed_any:
            return True
        has_free = any(self._supply.free_within_reach(lane.party, name) for name in +lane.queued_nodes)
        return has_free and self._backfill(lane, self._behind(lane, first, queue))

    def _behind(self, lane: Lane, first: Job, queue: Queue) -> Queue:
        """The jobs that may start before the first. It would at once preempt one that took what it needs."""
        policy = self._tree.clusters[lane.cluster_id].policy
        for job, rank in islice(queue, BACKFILL_DEPTH):
            in_its_way = policy.max_running_jobs is not None or job.terms.need.keys() & first.terms.need.keys()
            if not (
                lane.must_let_one_return(rank) or (policy.preemption and rank < first.terms.priority and in_its_way)
            ):
                yield job, rank

    def _backfill(self, lane: Lane, queue: Queue) -> bool:
        too_long: dict[object, float] = {}
        for job, rank in queue:
            size, length = tuple(job.terms.nodes.items()), job.terms.latest_end_ms(0) or math.inf
            if size not in too_long or length < too_long[size]:
                route = self._route_for(lane, job, job.terms.nodes)
                if route[-1].lacking:
                    too_long[size] = length
                elif not self._board.is_unfit(job):
                    self._board.start(job, rank, self._supply.nodes(route))
                    return True
        return False

    def _start_shared(self, lane: Lane, first: Job, rank: int, queue: Queue, may_gather: bool) -> bool:
        board, unclaimed = self._board, self._board.unclaimed(lane)
        short, homeless = wishes.lacks(board, lane, first, unclaimed)
        if more := (short or homeless) and wishes.for_job(board, lane, first):
            # Its nodes stay with the cluster after it has ended, so it gets none that are spoken for.
            route = self._supply.route(lane.cluster_id, lane.party, more)
            if not route[-1].lacking:
                self._add_nodes(lane, route, f"job {first.submission_id}")
                short, homeless = {}, None
            else:
                self._wait(lane, first, route, may_gather, preempt=False)
        if not (short or homeless):
            board.start(first, rank)
            return True
        self._preempt(lane, first, short)
        until_ms = forecast.covered_at(short, forecast.releases_in(board, lane)) if short and not more else None
        for job, rank in self._behind(lane, first, queue):
            ends_ms = job.terms.latest_end_ms(board.now_ms)
            in_time = until_ms is not None and ends_ms is not None and ends_ms <= until_ms
            room = unclaimed if in_time else less(unclaimed, first.terms.claim)
            leaves_a_slot = in_time or board.free_slots(lane.cluster_id) > 1
            if leaves_a_slot and not any(wishes.lacks(board, lane, job, room)):
                board.start(job, rank)
                return True
        return False

    def _grow(self, lane: Lane, may_gather: bool) -> bool:
        for index, portion in enumerate(lane.growth[:_PORTIONS]):
            route = self._supply.route(lane.cluster_id, lane.party, portion)
            if not route[-1].lacking:
                del lane.growth[index]
                self._add_nodes(lane, route, "waiting work")
                return True
            if route[-1].cluster.id == lane.cluster_id and lane.cluster_id != self._pool:
                continue
            coming = may_gather and self._gathering.gather(route, Claim(by_share=True))
            self._supply.reserve(route, None)
            if not coming:
                break
        return False

    def _add_nodes(self, lane: Lane, route: Route, purpose: str) -> None:
        board, nodes = self._board, self._supply.nodes(route)
        board.keep((node.id for node in nodes), SETTLE_MS)
        board.move(nodes, lane.cluster_id, f"{lane.cluster_id} grew")
        board.note(lane.cluster_id, f"Borrowed {wording.nodes(route[0].need)} for {purpose}.")
        lane.since_ms, lane.growth_due_ms = None, board.now_ms + SETTLE_MS

    def _route_for(self, lane: Lane, job: Job, nodes: ReplicaSets) -> Route:
        return self._supply.route(lane.cluster_id, lane.party, nodes, job.terms.latest_end_ms(self._board.now_ms))

    def _wait(self, lane: Lane, job: Job, route: Route, may_gather: bool, preempt: bool = True) -> None:
        board, top = self._board, route[-1]
        claim = Claim(by_share=True, waited_ms=board.now_ms - (lane.since_ms or board.now_ms))
        if may_gather and self._gathering.gather(route, claim):
            return self._supply.reserve(route, None)
        self._supply.reserve(
            route, forecast.covered_at(top.lacking, forecast.releases_for(board, lane.cluster_id, top.cluster.id))
        )
        return self._preempt(lane, job, top.lacking) if preempt else None

    def _preempt(self, lane: Lane, job: Job, short: Resources) -> None:
        """Stop the fewest jobs of a lower priority that make room for `job`, if any do."""
        board = self._board
        if not self._tree.clusters[lane.cluster_id].policy.preemption:
            return
        running = [board.jobs[each] for each in lane.running]
        leaving = [each.terms.need for each in running if each.stop]
        for cluster_id, ended_ms in board.ending.items():
            if self._tree.clusters[cluster_id].above == lane.cluster_id and board.now_ms < ended_ms + WIND_DOWN_MS:
                leaving.append(self._tree.clusters[cluster_id].policy.min_replica_sets)
                board.wake(Alarm.LOOK_AGAIN, lane.cluster_id, ended_ms + WIND_DOWN_MS)
        slots = board.free_slots(lane.cluster_id) + sum(bool(each.stop) for each in running)
        lower = [each for each in running if not each.stop and each.attempt and each.attempt.rank < job.terms.priority]
        lower.sort(key=lambda each: (each.attempt.rank, -each.attempt.started_ms) if each.attempt else ())

        def make_room(victims: list[Job]) -> bool:
            left = short
            for given_back in chain(leaving, (each.terms.need for each in victims)):
                left = lacking(left, given_back)
            return not left and slots + len(victims) > 0

        victims = next((lower[:count] for count in range(len(lower) + 1) if make_room(lower[:count])), [])
        for each in victims[::-1]:
            if make_room(without := [other for other in victims if other is not each]):
                victims = without
        for each in victims:
            reason = f"It was preempted by job {job.submission_id}, of priority {job.terms.priority}."
            board.stop(each, Stop(StopCause.DISPLACED, reason))


def _healing_order(cluster: VirtualCluster) -> tuple[bool, int, str]:
    return cluster.kind is Kind.JOB, cluster.revision, cluster.id
