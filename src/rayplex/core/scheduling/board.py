"""All that the scheduler knows, and the few ways in which it changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from enum import Enum
from functools import partial

from rayplex.core import jobs, wording
from rayplex.core.jobs import Job, Stop
from rayplex.core.names import PRIMARY, own_name
from rayplex.core.plans import Activity
from rayplex.core.policy import Policy
from rayplex.core.resources import NodeReport, Resources, less
from rayplex.core.scheduling.capacity import Capacity
from rayplex.core.scheduling.fair_share import FairShare, Use
from rayplex.core.scheduling.lanes import Lane, Part, Party
from rayplex.core.scheduling.node_index import NodeIndex
from rayplex.core.scheduling.outcome import Event, Move, Outcome
from rayplex.core.scheduling.ranking import Ranked
from rayplex.core.tree import Change, Drain, DrainCause, Kind, Node, Tree, VirtualCluster

WIND_DOWN_MS = 2000
"""How long a finished job's processes may take to leave their nodes, and what it left behind to show in reports."""
_ONCE_EMPTY: dict[DrainCause | None, DrainCause] = {
    DrainCause.CORDON: DrainCause.CORDON,
    DrainCause.SURPLUS: DrainCause.SCALE_IN,
}


class Alarm(str, Enum):
    LOOK_AGAIN = "look again"
    TIME_LIMIT = "time limit"
    DEADLINE = "deadline"
    KEPT = "kept"
    RETURN = "return"


class Board:
    def __init__(self, tree: Tree, uses: Mapping[str, Use], now_ms: int) -> None:
        self.tree = tree
        self.now_ms = now_ms
        self.outcome = Outcome()
        self.ray_session: str | None = None
        """Nothing is decided while this is None."""
        self.reports: dict[str, NodeReport] = {}
        self.nodes = NodeIndex(tree, self.reports)
        self.capacity = Capacity(tree, self.nodes.cordoned)
        self.fair_share = FairShare(uses, self.capacity.resources_of)
        self.jobs: dict[str, Job] = {}
        """The unfinished ones, by submission id."""
        self.lanes: dict[Party, Lane] = {}
        self.running_in: Counter[str] = Counter()
        self.queued_for: Counter[str] = Counter()
        self.ending: dict[str, int] = {}
        """Job clusters whose job has ended, and when it did. Each is released once all its work has gone."""
        self.ends: defaultdict[str, Ranked[str]] = defaultdict(Ranked)
        """For each pool, its job clusters by when they must be released."""
        self.wound_down_ms = now_ms + WIND_DOWN_MS
        self.quiet_from_ms = self.wound_down_ms
        """When the job that ended last has wound down, and the same of those that shared the primary's nodes."""
        self.lost_node_ms: dict[str, int] = {}
        """When a node of each virtual cluster last died."""
        self.alarms: Ranked[tuple[Alarm, str]] = Ranked()
        self.stale: set[str] = set(tree.clusters)
        """Virtual clusters of which something has changed since they were last looked at."""
        self.unmetered: set[str] = set()
        self.sealed: dict[str, int] = {}
        """When each limited virtual cluster was removed, in nanoseconds. Its jobs stay hidden from other users."""
        for node in tree.nodes.values():
            self.reindex(node.id)

    @property
    def activity(self) -> Activity:
        return Activity(self.nodes.busy, self.running_in, self.queued_for)

    def lane(self, cluster_id: str, part: Part) -> Lane:
        party = Party(cluster_id, part)
        return self.lanes.get(party) or self.lanes.setdefault(party, Lane(party))

    def lanes_of(self, cluster_id: str) -> list[Lane]:
        return [lane for part in (Part.GANGS, Part.SHARED) if (lane := self.lanes.get(Party(cluster_id, part)))]

    def in_order(self, lane: Lane) -> Iterator[tuple[Job, int]]:
        uses = partial(self.fair_share.dominant_uses, self.tree.alive, self.now_ms)
        return lane.in_order(self.now_ms, self.tree.clusters[lane.cluster_id].policy.ageing_s, uses)

    def free_slots(self, cluster_id: str) -> float:
        most = self.tree.clusters[cluster_id].policy.max_running_jobs
        return math.inf if most is None else most - sum(len(lane.running) for lane in self.lanes_of(cluster_id))

    def unclaimed(self, lane: Lane) -> Resources:
        return less(self.capacity.resources_of(self.tree.counts[lane.cluster_id].own), lane.claimed)

    def is_unfit(self, job: Job) -> bool:
        return self.why_unfit(job) is not None

    def why_unfit(self, job: Job) -> str | None:
        cluster = self.tree.clusters[job.submitted_to]
        return self.capacity.why_unfit(cluster, job.terms, job.request.driver, at_present=True)

    def job_in(self, cluster_id: str) -> Job | None:
        """The job that runs in a job cluster."""
        job = self.jobs.get(own_name(cluster_id))
        return job if job and job.running and job.terms.nodes and job.virtual_cluster_id == cluster_id else None

    def is_quiet(self, cluster_id: str) -> bool:
        """Whether no work can reach its idle nodes. Of the divisible clusters, only the primary runs any itself."""
        if cluster_id != PRIMARY:
            return self.tree.clusters[cluster_id].divisible
        return not (PRIMARY in self.running_in or self.nodes.is_busy(PRIMARY) or self.now_ms < self.quiet_from_ms)

    def is_at_rest(self, cluster_id: str) -> bool:
        """Whether it has no work at all. What a job leaves behind is reported before the job has wound down."""
        if self.tree.clusters[cluster_id].divisible:
            return self.is_quiet(cluster_id) and not self.nodes.is_busy(cluster_id)
        return not (cluster_id in self.running_in or self.nodes.is_busy(cluster_id) or self.now_ms < self.wound_down_ms)

    def note(self, cluster_id: str, message: str, job: Job | None = None) -> None:
        submission_id, uid = (job.submission_id, job.uid) if job else (None, None)
        self.outcome.events.append(Event(self.now_ms, cluster_id, submission_id, uid, message))

    def note_job(self, job: Job, message: str) -> None:
        self.note(job.submitted_to, message, job)

    def note_node(self, node: Node, news: str) -> None:
        self.note(self.tree.named(node.holder), f"Node {node.id[:8]} {news}", self.job_in(node.holder))

    def wake(self, alarm: Alarm, key: str, at_ms: float) -> None:
        """An earlier alarm for the same thing stands."""
        self.alarms.put((alarm, key), min(math.ceil(at_ms), self.alarms.keys.get((alarm, key), math.inf)))

    def apply(self, change: Change) -> None:
        if not change:
            return
        touched = [*change.drop_nodes, *(node.id for node in change.put_nodes)]
        before = {node_id: self.tree.nodes[node_id] for node_id in touched if node_id in self.tree.nodes}
        for old in before.values():
            self._mark_stale_around(old)
        for cluster_id in change.drop_clusters:
            self.ends[self.tree.pool_of(cluster_id)].discard(cluster_id)
            self.ending.pop(cluster_id, None)
            self.stale.add(self.tree.clusters[cluster_id].above)
        self.tree.apply(change)
        for cluster_id in (*change.drop_clusters, *(cluster.id for cluster in change.put_clusters)):
            self.outcome.clusters[cluster_id] = self.tree.clusters.get(cluster_id)
            self.stale.add(cluster_id)
        self.outcome.recheck.update(touched)
        for node_id in touched:
            node = self.outcome.nodes[node_id] = self.tree.nodes.get(node_id)
            had, has = (each.holder if each and each.alive else None for each in (before.get(node_id), node))
            if had != has:
                self.outcome.moves.append(Move(self.now_ms, node_id, (node or before[node_id]).type, has, change.cause))
            self.reindex(node_id)

    def reindex(self, node_id: str) -> None:
        self.nodes.update(node_id, self.now_ms)
        self.unmetered.add(node_id)
        if node := self.tree.nodes.get(node_id):
            self._mark_stale_around(node)
            if node.drain and node.drain.deadline_ms is not None:
                self.wake(Alarm.DEADLINE, node_id, node.drain.deadline_ms)

    def reshaped(self, changed: Iterable[VirtualCluster] | None = None) -> None:
        """Something has changed in size, so other jobs may fit, and other nodes be asked for.

        If that is only the `changed` virtual clusters, it matters only inside them and in the pools around them.
        """
        waiting = {
            each.cluster_id for each in self.lanes.values() if each.unfit or each.demand.pending or each.has_queue
        }
        if changed is not None:
            pools = set[str]()
            for cluster in changed:
                pools.add(self.tree.pool_of(cluster.above))
                pools.update(
                    each.id for each in (self.tree.walk(cluster.id) if cluster.id in self.tree.clusters else ())
                )
            waiting = {each for each in waiting if self.tree.pool_of(each) in pools}
        self.stale |= waiting
        self.stale.add(PRIMARY)

    def keep(self, node_ids: Iterable[str], for_ms: int) -> None:
        for node_id in node_ids:
            self.nodes.kept.add(node_id)
            self.wake(Alarm.KEPT, node_id, self.now_ms + for_ms)
            self.reindex(node_id)

    def move(self, nodes: Iterable[Node], holder: str, cause: str, new: VirtualCluster | None = None) -> None:
        """The nodes must be empty."""
        moved = tuple(replace(node, holder=holder, drain=None) for node in nodes)
        self.apply(Change(cause, put_clusters=(new,) if new else (), put_nodes=moved))

    def drain(self, nodes: Iterable[Node], cause: DrainCause, leaves: str, deadline_ms: int | None = None) -> None:
        """The nodes of a quiet holder are empty already, and go at once."""
        flagged = [replace(node, drain=Drain(cause, leaves, self.now_ms, deadline_ms)) for node in nodes]
        empty = [
            node
            for node in flagged
            if node.id in self.nodes.vacant or (self.is_quiet(node.holder) and node.id not in self.nodes.busy)
        ]
        self.apply(Change(f"draining: {cause.value}", put_nodes=tuple(flagged)))
        if cause is not DrainCause.SCALE_IN:
            self.hand_up(empty, f"left {leaves}: {cause.value}")

    def hand_up(self, nodes: Iterable[Node], cause: str, drop: str | None = None) -> None:
        """Give empty nodes to the parent of the cluster that they leave.

        In the primary, work could reach them as soon as they had its tag, so they stay vacant until a turn has ended.
        """
        moved = []
        for node in nodes:
            holder = self.tree.clusters[node.drain.leaves if node.drain else node.holder].above
            drain = None
            if node.alive and holder == PRIMARY:
                self.nodes.vacant.add(node.id)
                began_ms = node.drain.began_ms if node.drain else self.now_ms
                cause_now = _ONCE_EMPTY.get(node.drain.cause if node.drain else None, DrainCause.WANTED)
                drain = Drain(cause_now, PRIMARY, began_ms)
            moved.append(replace(node, holder=holder, drain=drain))
        self.apply(Change(cause, put_nodes=tuple(moved), drop_clusters=(drop,) if drop else ()))

    def start(self, job: Job, rank: int, nodes: Iterable[Node] = ()) -> None:
        """`nodes` are its job cluster's."""
        assert self.ray_session is not None
        waited_ms = self.now_ms - (job.queued_ms or 0)
        if job.terms.nodes:
            policy = Policy(min_replica_sets=job.terms.nodes)
            tag, revision = self.tree.free_tag(), self.now_ms * 10**6
            cluster = VirtualCluster(job.virtual_cluster_id, job.submitted_to, Kind.JOB, False, tag, revision, policy)
            self.move(nodes, cluster.id, f"{cluster.id} created", cluster)
        self.save(jobs.start(job, self.ray_session, rank, self.now_ms))
        self.note_job(job, f"Started after {wording.duration(waited_ms / 1000)} in the queue.")
        self.outcome.waits.append((job, waited_ms))

    def stop(self, job: Job, stop: Stop) -> None:
        if (stopping := jobs.ask_to_stop(job, stop, self.now_ms)) != job:
            self.save(stopping)
            self.note_job(job, "Cancelled in the queue." if job.queued else f"Stopping. {stop.reason}")

    def save(self, job: Job) -> None:
        self.outcome.jobs[job.uid] = job
        self.index(job)

    def index(self, job: Job) -> None:
        old = self.jobs.pop(job.submission_id, None)
        if not job.finished:
            self.jobs[job.submission_id] = job
        lane = self.lane(*Party.of(job))
        if old and old.running and job.running:
            if job.stop and not old.stop:
                lane.running.put(job.submission_id, self._latest_end_ms(job) or math.inf)
                if lane.gangs:
                    self._file_end(job.virtual_cluster_id)
            return
        if old and old.queued:
            lane.dequeue(old, self.now_ms)
            self.give_up_place(old)
            _count(self.queued_for, lane.cluster_id, -1)
        elif old:
            self._ended(old, lane)
        if job.queued:
            _count(self.queued_for, lane.cluster_id, 1)
            if not job.held:
                self._line_up(job, lane)
        elif attempt := job.running:
            self._began(job, attempt.started_ms, lane)
        self.stale.add(lane.cluster_id)

    def give_up_place(self, job: Job) -> None:
        if self.lane(*Party.of(job)).returning.pop(job.submission_id, None) is not None:
            self.alarms.discard((Alarm.RETURN, job.submission_id))
            self.stale.add(job.submitted_to)

    def occupy(self, cluster_id: str, change: int) -> None:
        """Count work that may reach a virtual cluster's nodes at any moment."""
        _count(self.running_in, cluster_id, change)
        self.stale.add(cluster_id)
        if change < 0:
            self.wound_down_ms = self.now_ms + WIND_DOWN_MS
            self.quiet_from_ms = self.wound_down_ms if cluster_id == PRIMARY else self.quiet_from_ms

    def file_ends(self) -> None:
        """From scratch, for when pools have changed."""
        self.ends.clear()
        for cluster in self.tree.clusters.values():
            if cluster.kind is Kind.JOB:
                self._file_end(cluster.id)

    def _mark_stale_around(self, node: Node) -> None:
        """A draining node no longer counts for any of the virtual clusters that it leaves, so each may be short."""
        for cluster in self.tree.path(node.holder):
            self.stale.add(cluster.id)
            if node.drain is None or node.drain.leaves == cluster.id:
                return

    def _line_up(self, job: Job, lane: Lane) -> None:
        # Its job cluster's id may still be taken by what an earlier attempt left.
        if lane.gangs and job.virtual_cluster_id in self.tree.clusters:
            lane.returning[job.submission_id] = job.terms.priority
        else:
            lane.enqueue(job)

    def _file_end(self, cluster_id: str) -> None:
        job = self.job_in(cluster_id)
        ends_ms = self._latest_end_ms(job) if job else self.ending.setdefault(cluster_id, self.now_ms)
        if ends_ms is not None:
            self.ends[self.tree.pool_of(cluster_id)].put(cluster_id, ends_ms)

    def _latest_end_ms(self, job: Job) -> int | None:
        by_limit = job.terms.latest_end_ms(job.attempt.started_ms) if job.attempt else None
        by_stop = self.now_ms + round(1000 * job.terms.grace_period_s) if job.stop else None
        return min(filter(None, (by_limit, by_stop)), default=None)

    def _began(self, job: Job, started_ms: int, lane: Lane) -> None:
        lane.run(job, self._latest_end_ms(job))
        if job.terms.time_limit_s is not None:
            self.wake(Alarm.TIME_LIMIT, job.submission_id, started_ms + 1000 * job.terms.time_limit_s)
        self._count_running(job, lane, 1)

    def _ended(self, job: Job, lane: Lane) -> None:
        lane.end(job)
        self.alarms.discard((Alarm.TIME_LIMIT, job.submission_id))
        self._count_running(job, lane, -1)

    def _count_running(self, job: Job, lane: Lane, change: int) -> None:
        self.occupy(job.virtual_cluster_id, change)
        if lane.gangs:
            self._file_end(job.virtual_cluster_id)
        if lane.gangs or lane.users[job.user] == (change > 0):
            own = self.tree.undivided(job.virtual_cluster_id)
            self.unmetered.update(node.id for node in own if node.holder != PRIMARY or node.id in self.nodes.busy)
            self.outcome.recheck.update(node.id for node in own if node.drain)
        self.outcome.uses[job.user] = self.fair_share.count(job.user, job.terms, change, self.now_ms)


def _count(counter: Counter[str], key: str, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]
