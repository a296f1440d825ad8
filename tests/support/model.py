"""The pure core on virtual time, driven as the control plane drives it, with plain data in place of Ray.

Nodes have 2 CPUs, and those of type `g` also a GPU. Invariants 1 and 2 are checked after every decision.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

from rayplex.core import admission, plans, tree_file
from rayplex.core.clusters import WorkerGroup
from rayplex.core.demand import Demand, Request
from rayplex.core.jobs import BY_USER, Job, JobRequest, JobStatus, Progress, StopCause
from rayplex.core.resources import MACHINE_LABEL, TYPE_LABEL, DrainOrder, DrainReport, NodeReport, Occupant, Shape
from rayplex.core.scheduling import declaring, reasons, resizing
from rayplex.core.scheduling.scheduler import Scheduler
from rayplex.core.tree import Tree, count_alive, primary_cluster

START_MS = 1_800_000_000_000
NODE_START_S = 2
FOR_EVER = 10**9


@dataclass
class Run:
    job: Job
    ends_ms: float
    nodes: set
    status: JobStatus = JobStatus.SUCCEEDED


class Model:
    def __init__(self, **nodes):
        """A count is of nodes that someone else starts; a pair is the minimum and maximum of a worker group."""
        self.now_ms = START_MS
        self.ids = itertools.count()
        self.groups = [
            WorkerGroup(name, size[0], 2, {"GPU": 1} if name == "g" else {}, size[1])
            for name, size in nodes.items()
            if isinstance(size, tuple)
        ]
        self.reports, self.targets, self.demand = {}, {}, {}
        self.jobs, self.seconds, self.runs = {}, {}, {}
        self.actors = {}
        """Nodes that something other than a job's driver keeps busy, with the virtual cluster that it belongs to."""
        self.backlogs = {}
        self.with_objects, self.starting, self.outcomes, self.events = set(), [], [], []
        self.starts = []
        """The submission id and the second of every attempt."""
        self.use(Scheduler(Tree([primary_cluster(START_MS)]), [], {}, {}, START_MS))
        for node_type, size in nodes.items():
            for _ in range(size[0] if isinstance(size, tuple) else size):
                self._start_node(node_type)
        self.run(5)
        self.zero_ms = self.now_ms

    def use(self, scheduler):
        self._scheduler, self.board, self.tree = scheduler, scheduler.board, scheduler.tree
        self.board.capacity.set_groups(self.groups, 2**30)
        self.board.ray_session = "session"
        self.scheduler.observe([each for each in self.reports.values() if each.alive], complete=True)
        self.scheduler.observe_demand(self.demand, complete=True)

    @property
    def scheduler(self):
        return self._scheduler.at(self.now_ms)

    @property
    def now_ns(self):
        return self.now_ms * 10**6 + next(self.ids)

    def join(self, node_type, machine=None):
        node_id = self._start_node(node_type, machine)
        self.run()
        return node_id

    def kill(self, *node_ids):
        for node_id in node_ids:
            self._die(node_id)
        self.run()

    def occupy(self, *node_ids):
        self.actors.update({each: self.tree.nodes[each].holder for each in node_ids})
        self.run()

    def vacate(self, *node_ids):
        for each in node_ids:
            del self.actors[each]
        self.run()

    def flood(self, cluster_id, nodes, resources=None):
        """Keep short tasks for this many nodes coming."""
        self.backlogs[cluster_id] = nodes, Shape(resources or {"CPU": 2})
        self.run()

    def create(self, name, wanted, divisible=False, parent=None, drain=None, **settings):
        return self._resize(
            resizing.creation(self.board, name, parent, divisible, wanted, settings, self.now_ns), drain
        )

    def update(self, cluster_id, wanted, revision=None, divisible=None, drain=None):
        return self._resize(resizing.update(self.board, cluster_id, divisible, wanted, revision, self.now_ns), drain)

    def remove_nodes(self, cluster_id, node_ids, drain=None):
        return self._resize(resizing.without_nodes(self.board, cluster_id, node_ids, self.now_ns), drain)

    def configure(self, cluster_id, deadline_s=None, **settings):
        self._replace([plans.revised(self.tree.get(cluster_id), None, settings, None, self.now_ns)], [], deadline_s)

    def remove(self, cluster_id):
        self._replace([], [plans.logical(self.tree, cluster_id)], None)

    def apply(self, **children):
        target = tree_file.target(self.tree, tree_file.Wanted({}, True, children), self.now_ns)
        differences = target.differences(self.tree)
        self._replace(target.changed, target.removed, None)
        return differences

    def cordon(self, machine, deadline_s=None):
        self.scheduler.drains.cordon(machine, deadline_s)
        self.run()

    def uncordon(self, machine):
        self.scheduler.drains.uncordon(machine)
        self.run()

    def submit(self, name, to=None, nodes=None, seconds=FOR_EVER, user="ann", **fields):
        request = admission.normalise(JobRequest("true", name, to, nodes, **fields), None)
        terms = admission.terms_for(self.scheduler.board, request)
        self.seconds[name] = seconds
        uid = f"{next(self.ids):08}"
        self.scheduler.submit(Job(uid, name, user, request, terms, {}, self.now_ns, self.now_ms, request.hold))
        self.run()

    def stop(self, name):
        self.scheduler.stop(name, BY_USER)
        self.run()

    def change(self, name, held=None, priority=None):
        self.scheduler.change(name, held, priority)
        self.run()

    def why(self, name):
        return reasons.why(self.scheduler.board, self.scheduler.standings, self.jobs[name])

    def replica_sets(self, cluster_id):
        return count_alive(self.tree.members(cluster_id))

    def held(self, cluster_id):
        return {node.id for node in self.tree.undivided(cluster_id) if node.alive}

    def started(self, name):
        """The second of its latest attempt."""
        return {each: (at_ms - self.zero_ms) / 1000 for each, at_ms in self.starts}.get(name)

    @property
    def order(self):
        return [name for name, _ in self.starts]

    def story(self, name):
        return " ".join(each.message for each in self.events if name in (each.submission_id, each.virtual_cluster_id))

    def run(self, seconds=0):
        end_ms = self.now_ms + round(1000 * seconds)
        while True:
            for _ in range(2000):
                if not self._step():
                    break
            else:
                raise AssertionError("the scheduler does not come to rest")
            assert all(self.targets[each] == self.scheduler.drains.target_for(each) for each in self.board.reports)
            times = [run.ends_ms for run in self.runs.values()] + [at_ms for at_ms, _ in self.starting]
            next_ms = min([*times, self.scheduler.next_alarm_ms or end_ms + 1])
            self.now_ms = round(min(next_ms, end_ms))
            if next_ms > end_ms:
                return

    def work(self):
        """The virtual cluster whose work is on each busy node."""
        work = {node: run.job.virtual_cluster_id for run in self.runs.values() for node in run.nodes}
        for cluster_id, (count, shape) in self.backlogs.items():
            work.update(dict.fromkeys(self._open_to(cluster_id, shape)[:count], cluster_id))
        return {**work, **self.actors}

    def _open_to(self, cluster_id, shape):
        tag = self.tree.clusters[cluster_id].tag
        return [each.id for each in self.reports.values() if each.tag == tag and shape.fits(each.total, each.labels)]

    def _resize(self, resize, drain):
        self.scheduler.refresh()
        try:
            plan = None if drain else resizing.plan(self.board, self.scheduler.standings, resize)
            if plan is None:
                declaring.check_guarantees(self.board, [resize.cluster])
                self.scheduler.declare([resize.cluster], drain and drain.deadline_s, resize.wanted, resize.leaving)
            else:
                self.scheduler.carry_out(plans.settle(self.tree, plan, self._idle(plan)))
        finally:
            self.run()
        return resize.cluster

    def _replace(self, changed, removed, deadline_s):
        going = [each.id for each in removed]
        releases = [plans.plan_release(self.tree, self.board.activity, each, going) for each in removed]
        declaring.check_guarantees(self.board, changed, going)
        for plan in releases:
            plans.require_idle(self.tree, plan, self._idle(plan), plan.cluster.id in self.backlogs)
        for cluster_id in going:
            self.scheduler.release(cluster_id)
        self.scheduler.declare(changed, deadline_s)
        self.run()

    def _idle(self, plan):
        work = self.work()
        return [[each for each in take.candidates if each not in work][: take.count] for take in plan.takes]

    def _report(self, report):
        changed = self.reports.get(report.id) != report
        self.reports[report.id] = report
        if changed:
            self.scheduler.observe([report], complete=False)
        return changed

    def _start_node(self, node_type, machine=None):
        node_id = f"{node_type}{len(self.reports)}"
        total = {"CPU": 2, "memory": 2**30, **({"GPU": 1} if node_type == "g" else {})}
        labels = {TYPE_LABEL: node_type, MACHINE_LABEL: machine or node_id}
        self._report(NodeReport(node_id, node_type, "host", True, total=total, available=total, labels=labels))
        return node_id

    def _die(self, node_id):
        self.actors.pop(node_id, None)
        self._report(replace(self.reports[node_id], alive=False, tag=None, busy=False, drain=None))
        for name, run in self.runs.items():
            run.nodes.discard(node_id)
            if self.board.jobs[name].progress.driver_node_id == node_id:
                run.ends_ms, run.status = self.now_ms, JobStatus.FAILED

    def _step(self):
        more = self.scheduler.decide()
        outcome = self.scheduler.take_outcome()
        self.outcomes.append(outcome)
        self.events += outcome.events
        self.targets.update({each: self.scheduler.drains.target_for(each) for each in outcome.recheck})
        self.jobs.update({job.submission_id: job for job in outcome.jobs.values()})
        self._check()
        acted = [self._act_as_raylets(), self._act_as_jobs(), self._act_as_backend()]
        return more or outcome.has_news or any(acted)

    def _check(self):
        held = Counter(node_id for cluster in self.tree.walk() for node_id in self.held(cluster.id))
        assert held == Counter(report.id for report in self.reports.values() if report.alive)
        assert len({cluster.tag for cluster in self.tree.clusters.values()}) == len(self.tree.clusters)
        for node_id, cluster_id in self.work().items():
            assert self.tree.nodes[node_id].holder == cluster_id, f"{node_id} moved from under work of {cluster_id}"

    def _act_as_raylets(self):
        changed = False
        for report in [each for each in self.reports.values() if each.alive]:
            changed |= self._report(self._answer(report, self.targets.get(report.id)))
            order = self.reports[report.id].drain
            if order and order.done and order.order.terminate:
                self._die(report.id)
        demand = {}
        for cluster_id, (count, shape) in self.backlogs.items():
            waiting = count - len(self._open_to(cluster_id, shape))
            demand[self.tree.clusters[cluster_id].tag] = Demand(((Request((shape,)), waiting),) if waiting > 0 else ())
        if demand != self.demand:
            self.demand, changed = demand, True
            self.scheduler.observe_demand(demand, complete=True)
        return changed

    def _answer(self, report, target):
        if isinstance(target, DrainOrder) and not (target.if_idle and report.id in self.work()):
            report = replace(report, tag=None)
            if target.force:
                self.actors.pop(report.id, None)
        # A backlog goes elsewhere once the node has lost its tag.
        before, self.reports[report.id] = self.reports[report.id], report
        busy, stores = report.id in self.work(), report.id in self.with_objects
        self.reports[report.id] = before
        report = replace(report, busy=busy, available={} if busy else report.total, has_objects=stores)
        if not isinstance(target, DrainOrder):
            return replace(report, tag=target, drain=None)
        if target.if_idle and (busy or (target.terminate and stores)):
            return replace(report, drain=DrainReport(target, refused=True))
        return replace(report, drain=DrainReport(target, not busy, occupants=(Occupant("actor", 1),) if busy else ()))

    def _act_as_jobs(self):
        changed = False
        for name, job in [(name, job) for name, job in self.board.jobs.items() if job.running]:
            if name not in self.runs:
                self.runs[name] = Run(job, self.now_ms + 1000 * self.seconds[name], set())
                self.starts.append((name, self.now_ms))
            run = self.runs[name]
            open_to = self._open_to(job.virtual_cluster_id, job.request.driver)
            if job.terms.nodes and not run.nodes >= set(open_to):
                run.nodes, changed = set(open_to), True
            if job.progress.status is JobStatus.PENDING and open_to:
                run.nodes.add(open_to[0])
                self.scheduler.advance(name, Progress(JobStatus.RUNNING, driver_node_id=open_to[0]))
                changed = True
            if job.stop and run.status is JobStatus.SUCCEEDED:
                killed_ms = self.now_ms + 1000 * job.terms.grace_period_s * (job.stop.cause is not StopCause.USER)
                if killed_ms < run.ends_ms:
                    run.ends_ms, run.status = killed_ms, JobStatus.STOPPED
            if run.ends_ms <= self.now_ms:
                del self.runs[name]
                self.scheduler.advance(name, Progress(run.status))
                changed = True
        for cluster_id in [each for each in self.board.ending if not self.board.nodes.is_busy(each)]:
            self.scheduler.release(cluster_id)
            changed = True
        return changed

    def _act_as_backend(self):
        for name, count in self.scheduler.desired_workers().items():
            missing = count - self.tree.alive[name] - sum(each == name for _, each in self.starting)
            self.starting += [(self.now_ms + 1000 * NODE_START_S, name)] * missing
        due = [each for each in self.starting if each[0] <= self.now_ms]
        self.starting = [each for each in self.starting if each not in due]
        for _, node_type in due:
            self._start_node(node_type)
        return bool(due)
