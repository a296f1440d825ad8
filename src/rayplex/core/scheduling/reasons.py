"""Why a job waits."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rayplex.core import wording
from rayplex.core.jobs import Job
from rayplex.core.names import PRIMARY, own_name
from rayplex.core.resources import Resources, lacking, less
from rayplex.core.scheduling import forecast
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.lanes import Lane, Part, Party
from rayplex.core.scheduling.standings import Standings
from rayplex.core.scheduling.supply import Supply
from rayplex.core.tree import Kind

_MOST_HOLDERS = 10
_MOST_AHEAD = 2000
"""Further back in the queue, a job gets no estimate."""
_SLOT = "(slot)"


@dataclass(frozen=True)
class Holder:
    kind: str
    """job, virtual_cluster, or leftovers: those of a finished job."""
    id: str
    holds: Resources
    until_ms: int | None = None
    """When its time limit and grace period end."""


@dataclass(frozen=True)
class Why:
    summary: str
    place: int | None = None
    queue_length: int | None = None
    lacks: Resources = field(default_factory=dict)
    """Nodes by type, or resources for a job that shares nodes."""
    held_by: Sequence[Holder] = ()
    estimated_start_ms: int | None = None


def status_message(board: Board, job: Job) -> str | None:
    """Cheap enough for every row of a list."""
    if not job.queued:
        return job.progress.message
    again = f" It was queued again: {job.requeued_because}" if job.requeued_because else ""
    return _summary(board, job, board.lane(*Party.of(job))) + again


def why(board: Board, standings: Standings, job: Job) -> Why:
    if not job.queued:
        short = board.tree.shortfall(job.virtual_cluster_id) if board.job_in(job.virtual_cluster_id) else {}
        summary = f"The job is not queued; it is {job.progress.status.value}. {job.progress.message or ''}"
        return Why(summary.strip().partition("\n")[0], lacks=short)
    lane, summary = board.lane(*Party.of(job)), status_message(board, job) or ""
    order = [each for each, _ in board.in_order(lane)]
    place = next((index for index, each in enumerate(order) if each is job), None)
    if place is None:
        return Why(summary)
    lacks = lacking(job.terms.need, _free(board, lane, job.terms.need))
    needed = lacks or job.terms.need
    holders = [
        each
        for each in _holders(board, standings, lane, needed)
        if each.holds or board.free_slots(lane.cluster_id) <= 0
    ]
    estimate = _estimate(board, lane, order[: place + 1]) if place < _MOST_AHEAD else None
    return Why(summary, place + 1, len(order), lacks, holders[:_MOST_HOLDERS], estimate)


def _summary(board: Board, job: Job, lane: Lane) -> str:
    if job.held:
        return "Held. `rayplex job release` puts it back in the queue."
    if board.ray_session is None:
        return "Queued until the cluster is running."
    if lane.gangs and job.virtual_cluster_id in board.tree.clusters:
        return f"Queued until the earlier work in {job.virtual_cluster_id} has gone; see `rayplex job leftovers`."
    if unfit := board.why_unfit(job):
        if shortfall := board.tree.shortfall(lane.cluster_id):
            return f"Queued until {lane.cluster_id} has its minimum: it is short of {wording.nodes(shortfall)}."
        cordons = f" Cordoned: {wording.nodes(board.nodes.cordoned)}." if board.nodes.cordoned.total() else ""
        return f"Queued until the cluster has more nodes. {unfit}{cordons}"
    if board.free_slots(lane.cluster_id) <= 0:
        most = board.tree.clusters[lane.cluster_id].policy.max_running_jobs
        rule = (
            f"runs at most {wording.counted(most, 'job')} at a time" if most else "is paused: its max_running_jobs is 0"
        )
        return f"Queued: {lane.cluster_id} {rule}."
    if short := lacking(job.terms.need, _free(board, lane, job.terms.need)):
        if lane.gangs:
            return f"Queued for nodes: it needs {wording.nodes(job.terms.nodes)}, and lacks {wording.nodes(short)}."
        return f"Queued for room: it needs {wording.amounts(job.terms.claim)}, and lacks {wording.amounts(short)}."
    if not (lane.gangs or board.tree.counts[lane.cluster_id].own.total()):
        return f"Queued until {lane.cluster_id} has an undivided node."
    return "Queued behind others that wait for the same nodes."


def _free(board: Board, lane: Lane, names: Resources) -> Resources:
    if not lane.gangs:
        return {name: max(amount, 0) for name, amount in board.unclaimed(lane).items()}
    supply, cluster = Supply(board), board.tree.clusters[lane.cluster_id]
    counts = board.tree.counts[cluster.id]
    free = {name: supply.free_within_reach(lane.party, name) for name in names}
    if cluster.policy.elastic:
        return {
            name: min(count, cluster.policy.most(name) - counts.size[name] + counts.own[name])
            for name, count in free.items()
        }
    return free


def _holders(board: Board, standings: Standings, lane: Lane, needed: Resources) -> Iterator[Holder]:
    def relevant(held: Resources) -> Resources:
        return {name: amount for name, amount in held.items() if name in needed and amount > 0}

    for ends_ms, each in lane.running.entries:
        yield Holder("job", each, relevant(board.jobs[each].terms.need), None if ends_ms == math.inf else ends_ms)
    for cluster_id in board.ending:
        if (cluster := board.tree.clusters[cluster_id]).above == lane.cluster_id:
            yield Holder("leftovers", own_name(cluster_id), relevant(cluster.policy.min_replica_sets))
    others: dict[str, Counter[str]] = {}
    line = {each.id for each in board.tree.path(lane.cluster_id)}
    for cluster in board.tree.path(lane.cluster_id):
        for name in needed if lane.gangs else board.capacity.types:
            for party in standings.borrowers.first(cluster.id, name, _MOST_HOLDERS):
                if party != lane.party and not (party.part is Part.WHOLE and party.cluster_id in line):
                    others.setdefault(party.cluster_id, Counter())[name] += standings.borrowed(party, name)
        if not cluster.policy.elastic:
            break
    yield from (Holder("virtual_cluster", each, dict(held)) for each, held in others.items())
    if lane.cluster_id == PRIMARY and not lane.gangs and not board.tree.counts[PRIMARY].own.total():
        guaranteed = (
            each for each in board.tree.children(PRIMARY) if each.kind is Kind.LOGICAL and each.id not in others
        )
        yield from (Holder("virtual_cluster", each.id, each.policy.min_replica_sets) for each in guaranteed)


def _estimate(board: Board, lane: Lane, in_line: Sequence[Job]) -> int | None:
    """When the last of `in_line` starts if every job runs to its limit, and nothing arrives or is backfilled."""
    names = {name: 0.0 for job in in_line for name in job.terms.need}
    free, slot = {**_free(board, lane, names), _SLOT: min(board.free_slots(lane.cluster_id), len(in_line))}, {_SLOT: 1}
    if not (lane.gangs or board.tree.counts[lane.cluster_id].own.total()):
        return None
    releases: list[forecast.Release] = [(at_ms, {**need, **slot}) for at_ms, need in forecast.releases_in(board, lane)]
    if lane.gangs:
        top = Supply(board).route(lane.cluster_id, lane.party, in_line[-1].terms.nodes)[-1].cluster.id
        releases = [(at_ms, slot) for at_ms, _ in releases]
        releases += islice(forecast.releases_for(board, lane.cluster_id, top), _MOST_AHEAD)
    coming = [(at_ms, index, given) for index, (at_ms, given) in enumerate(releases)]
    heapq.heapify(coming)
    at_ms: float = board.now_ms
    for index, job in enumerate(in_line, len(releases)):
        need = {**job.terms.need, **slot}
        while lacking(need, free):
            if not coming or coming[0][0] == math.inf:
                return None
            released_ms, _, given = heapq.heappop(coming)
            at_ms, free = max(at_ms, released_ms), dict(less(free, given, -1))
        free = dict(less(free, need))
        heapq.heappush(coming, (job.terms.latest_end_ms(round(at_ms)) or math.inf, index, need))
    return round(at_ms)
