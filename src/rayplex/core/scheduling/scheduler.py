"""The events that the scheduler takes, and the decisions that follow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rayplex.core import arrivals, jobs, wording
from rayplex.core.demand import Demand
from rayplex.core.jobs import Job, JobStatus, Progress, Stop
from rayplex.core.names import own_name
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import NodeReport
from rayplex.core.scheduling import declaring, upkeep, workers
from rayplex.core.scheduling.board import Alarm, Board
from rayplex.core.scheduling.drains import Drains
from rayplex.core.scheduling.fair_share import Use
from rayplex.core.scheduling.lanes import Lane, Part
from rayplex.core.scheduling.outcome import Outcome
from rayplex.core.scheduling.standings import Standings
from rayplex.core.scheduling.turn import Turn
from rayplex.core.tree import Change, DrainCause, Kind, Node, Tree, VirtualCluster

STEPS = 40
"""How many turns one call of `decide` takes at most, so that a burst of admissions does not hold up requests."""


class Scheduler:
    """Set the time with `at` before each event."""

    def __init__(
        self,
        tree: Tree,
        unfinished: Iterable[Job],
        uses: Mapping[str, Use],
        cordons: Mapping[str, int | None],
        now_ms: int,
    ) -> None:
        self.board = Board(tree, uses, now_ms)
        self.tree = tree
        self.standings = Standings(self.board)
        self.drains = Drains(self.board, cordons)
        self._due: dict[str, dict[Lane, None]] = {}
        """The pools that are due a turn, each with its lanes that have changed."""
        self._deadlines: dict[str, int] = {}
        for job in unfinished:
            self.board.index(job)
        self.board.file_ends()

    def at(self, now_ms: int) -> "Scheduler":
        self.board.now_ms = max(now_ms, self.board.now_ms)
        return self

    def take_outcome(self) -> Outcome:
        outcome, self.board.outcome = self.board.outcome, Outcome()
        return outcome

    @property
    def next_alarm_ms(self) -> int | None:
        entries = self.board.alarms.entries
        return entries[0][0] if entries else None

    def decide(self) -> bool:
        """Whether there is more to decide at once."""
        board = self.board
        if board.ray_session is None:
            return False
        while (at_ms := self.next_alarm_ms) is not None and at_ms <= board.now_ms:
            self._ring(*board.alarms.entries[0][1])
        for _ in range(STEPS):
            self.refresh()
            if not self._due:
                workers.scale_in(board, self.standings)
                self._deadlines.clear()
                return bool(board.stale)
            pool = next(iter(self._due))
            changed = self._due.pop(pool)
            if pool in self.tree.clusters and Turn(board, self.standings, pool, self._deadlines).take(changed):
                self._due[pool] = changed
        return True

    def refresh(self) -> None:
        board = self.board
        while board.stale:
            cluster = self.tree.clusters.get(cluster_id := board.stale.pop())
            if cluster is None:
                self._forget(cluster_id)
                continue
            upkeep.refresh(board, self.standings, cluster)
            self._due.setdefault(self.tree.pool_of(cluster.id), {}).update(dict.fromkeys(board.lanes_of(cluster.id)))
            if cluster.id in self.standings.short[above := self.tree.pool_of(cluster.above)]:
                self._due.setdefault(above, {})

    def desired_workers(self) -> dict[str, int]:
        return workers.desired_workers(self.board, self.standings)

    def observe(self, reports: Sequence[NodeReport], complete: bool) -> None:
        board, types = self.board, dict(self.board.capacity.types)
        change = arrivals.observe(self.tree, reports, complete)
        for node_id in {*change.drop_nodes, *(node.id for node in change.put_nodes if not node.alive)}:
            if (old := self.tree.nodes.get(node_id)) and old.alive:
                planned = old.drain is not None and old.drain.cause is DrainCause.SCALE_IN
                board.note_node(old, "was stopped." if planned else "died.")
                if not planned:
                    board.lost_node_ms[old.holder] = board.now_ms
        if complete:
            board.reports.clear()
        for report in reports:
            board.reports[report.id] = report
            board.capacity.learn(report)
        # A new node has no tag yet, so nothing of ours can be on it.
        new = [node for node in change.put_nodes if node.id not in self.tree.nodes]
        board.apply(change)
        board.hand_up([node for node in new if not board.reports[node.id].busy], change.cause)
        for node in new:
            board.note_node(node, f"of type {node.type} joined.")
        for node_id in self.tree.nodes if complete else (each.id for each in reports):
            board.reindex(node_id)
        for report in reports:
            self.drains.observe(report)
            if not (report.id in self.tree.nodes and self.tree.nodes[report.id].alive):
                del board.reports[report.id]
        board.outcome.recheck.update(each.id for each in reports)
        if types != board.capacity.types:
            board.fair_share.revalue(board.now_ms)
        if change or complete:
            self.board.reshaped()

    def observe_demand(self, by_tag: Mapping[int, Demand], complete: bool) -> None:
        for lane in self.board.lanes.values() if complete else ():
            lane.demand = Demand()
        for tag, demand in by_tag.items():
            cluster = self.tree.clusters.get(self.tree.with_tag(tag) or "")
            if cluster and (cluster.kind is Kind.PRIMARY or (cluster.kind is Kind.LOGICAL and not cluster.divisible)):
                self.board.lane(cluster.id, Part.SHARED).demand = demand
                self.board.stale.add(cluster.id)

    def submit(self, job: Job, key: str | None = None) -> None:
        self.board.outcome.new_jobs[job.uid] = key
        self.board.save(job)
        self.board.note_job(job, f"Submitted by {job.user}{', and held' if job.held else ''}.")

    def stop(self, submission_id: str, stop: Stop) -> None:
        self.board.stop(self.board.jobs[submission_id], stop)

    def change(self, submission_id: str, held: bool | None, priority: int | None) -> None:
        board, job = self.board, self.board.jobs[submission_id]
        if held is not None and held != job.held:
            job = replace(job, held=held, queued_ms=job.queued_ms if held else board.now_ms)
            board.note_job(job, "Held." if held else "Released.")
        if priority is not None and priority != job.terms.priority:
            attempt = job.attempt and replace(job.attempt, rank=priority)
            job = replace(job, terms=replace(job.terms, priority=priority), attempt=attempt)
            board.note_job(job, f"Its priority is now {priority}.")
        board.save(job)

    def after(self, job: Job, progress: Progress, log_size: int, lost: str | None = None) -> Job:
        """What `progress` would make of a job."""
        return jobs.advance(job, progress, self.board.now_ms, lost or self.loss_under(job), log_size)

    def loss_under(self, job: Job) -> str | None:
        lost_ms = self.board.lost_node_ms.get(job.virtual_cluster_id)
        during = job.attempt and lost_ms is not None and lost_ms >= job.attempt.started_ms
        return f"A node of {job.virtual_cluster_id} died while the job ran." if during else None

    def advance(self, submission_id: str, progress: Progress, log_size: int = 0, lost: str | None = None) -> None:
        board, old = self.board, self.board.jobs[submission_id]
        if (job := self.after(old, progress, log_size, lost)) == old:
            return
        board.save(job)
        if job.queued:
            board.note_job(job, f"Queued again. {job.requeued_because}")
        elif job.finished:
            why = "" if job.progress.status is JobStatus.SUCCEEDED else jobs.without_log(job.progress.message)
            first_line = why.partition("\n")[0]
            board.note_job(job, f"{job.progress.status.value.capitalize()}. {first_line}".strip())

    def release(self, cluster_id: str) -> None:
        """A job cluster, or a logical one that is being removed, has been found empty."""
        board, cluster = self.board, self.tree.clusters[cluster_id]
        if cluster.kind is Kind.LOGICAL and self.tree.users_of(cluster_id) is not None:
            board.sealed[cluster_id] = (board.now_ms + 1) * 10**6
            board.outcome.sealed = dict(board.sealed)
        board.hand_up(self.tree.undivided(cluster_id), f"{cluster_id} removed", drop=cluster_id)
        if cluster.kind is Kind.LOGICAL:
            board.note(cluster_id, "Removed.")
            self.refresh()
            self.board.reshaped([cluster])
        elif (waiting := board.jobs.get(own_name(cluster_id))) and waiting.queued:
            board.index(waiting)

    def carry_out(self, change: Change) -> None:
        """Of a plan, whose nodes have been found idle."""
        self._note_revisions(change.put_clusters)
        self.board.apply(change)
        self.board.reshaped(change.put_clusters)

    def declare(
        self,
        changed: Sequence[VirtualCluster],
        deadline_s: float | None = None,
        keep: ReplicaSets | None = None,
        leaving: Sequence[Node] = (),
    ) -> None:
        """Check the guarantees first. Parents come before their children.

        For a single cluster, `keep` is a size to shrink to, and `leaving` has the nodes to begin with.
        """
        board = self.board
        deadline_ms = None if deadline_s is None else board.now_ms + round(1000 * deadline_s)
        pools_change = any(
            each.id in self.tree.clusters and each.policy.elastic != self.tree.clusters[each.id].policy.elastic
            for each in changed
        )
        self._note_revisions(changed)
        board.apply(Change("declared", put_clusters=tuple(changed)))
        if leaving:
            declaring.drain_out(
                board, [node for node in leaving if not node.drain], DrainCause.RESIZE, changed[0].id, deadline_ms
            )
        if pools_change:
            board.file_ends()
            board.stale.update(self.tree.clusters)
            self._due.clear()
        for cluster in reversed(changed):
            if cluster.kind is Kind.LOGICAL:
                self.refresh()
                declaring.shed(board, self.standings, cluster.id, keep, deadline_ms)
            if deadline_ms is not None:
                self._deadlines[cluster.id] = deadline_ms
        self.board.reshaped(changed)

    def hurry(self, deadline_s: float) -> None:
        """Have every virtual cluster at its size by then."""
        deadline_ms = self.board.now_ms + round(1000 * deadline_s)
        for node in list(self.board.nodes.draining.values()):
            if node.drain and node.drain.cause is DrainCause.RESIZE:
                declaring.hurry(self.board, node, deadline_ms)
        for short in self.standings.short.values():
            self._deadlines.update(dict.fromkeys(short, deadline_ms))
            self.board.stale.update(short)

    def _note_revisions(self, clusters: Iterable[VirtualCluster]) -> None:
        for cluster in clusters:
            old = self.tree.clusters.get(cluster.id)
            if old is None or cluster.policy.min_replica_sets != old.policy.min_replica_sets:
                size = wording.nodes(cluster.policy.min_replica_sets)
                size = f"{size} guaranteed" if cluster.policy.elastic else size
                self.board.note(cluster.id, f"{'Resized to' if old else 'Created with'} {size}.")
            else:
                changed = [name for name, value in vars(cluster.policy).items() if value != getattr(old.policy, name)]
                self.board.note(cluster.id, f"Updated{': ' if changed else ''}{', '.join(changed)}.")

    def _forget(self, cluster_id: str) -> None:
        self.standings.forget(cluster_id)
        self.board.lost_node_ms.pop(cluster_id, None)
        self.board.ends.pop(cluster_id, None)
        self.board.alarms.discard((Alarm.LOOK_AGAIN, cluster_id))
        for lane in self.board.lanes_of(cluster_id):
            del self.board.lanes[lane.party]
            for changed in self._due.values():
                changed.pop(lane, None)

    def _ring(self, alarm: Alarm, key: str) -> None:
        board = self.board
        board.alarms.discard((alarm, key))
        if alarm is Alarm.LOOK_AGAIN:
            board.stale.add(key)
        elif alarm is Alarm.KEPT:
            board.nodes.kept.discard(key)
            board.reindex(key)
        elif alarm is Alarm.RETURN:
            board.give_up_place(board.jobs[key])
        elif alarm is Alarm.TIME_LIMIT:
            board.stop(board.jobs[key], jobs.over_time(board.jobs[key]))
        else:
            self.drains.deadline_has_come(key)
