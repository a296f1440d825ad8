"""The pure core, driven as the control plane drives it, with a set of busy nodes in place of raylets."""

import itertools

from rayplex.core import arrivals, plans
from rayplex.core.names import PRIMARY
from rayplex.core.resources import NodeReport
from rayplex.core.tree import Tree, count_alive, primary_cluster


class Model:
    def __init__(self, **nodes):
        self.clock = itertools.count(2**60)
        self.tree = Tree([primary_cluster(next(self.clock))])
        self.reports = {}
        self.busy = set()
        self.with_jobs = set()
        self.changes = []
        for node_type, count in nodes.items():
            for _ in range(count):
                self.join(node_type)

    @property
    def activity(self):
        return plans.Activity(self.busy, self.with_jobs)

    def apply(self, change):
        self.changes.append(change)
        self.tree.apply(change)

    def report(self, *reports, complete=False):
        self.reports.update({report.id: report for report in reports})
        self.apply(arrivals.observe(self.tree, reports, complete))

    def join(self, node_type):
        resources = {"CPU": 2.0, "memory": 2.0**30}
        node = NodeReport(
            f"{node_type}{len(self.reports)}", node_type, "host", True, total=resources, available=resources
        )
        self.report(node)
        return node.id

    def kill(self, node_id):
        self.busy.discard(node_id)
        self.report(NodeReport(node_id, self.reports[node_id].type, "host", alive=False))

    def carry_out(self, plan):
        idle = [[each for each in take.candidates if each not in self.busy][: take.count] for take in plan.takes]
        self.apply(plans.settle(self.tree, plan, idle))
        return plan.cluster

    def create(self, name, wanted, divisible=False, parent=None):
        return self.carry_out(
            plans.plan_create(self.tree, self.activity, name, parent, divisible, wanted, next(self.clock))
        )

    def create_for_job(self, submission_id, wanted, parent=PRIMARY):
        return self.carry_out(
            plans.plan_job_cluster(
                self.tree, self.activity, self.tree.get(parent), submission_id, wanted, next(self.clock)
            )
        )

    def update(self, cluster_id, wanted, revision=None, divisible=None):
        return self.carry_out(
            plans.plan_update(self.tree, self.activity, cluster_id, divisible, wanted, revision, next(self.clock))
        )

    def remove(self, cluster_id):
        self.carry_out(plans.plan_remove(self.tree, self.activity, cluster_id))

    def release(self, cluster_id):
        self.carry_out(plans.plan_release(self.tree, self.activity, self.tree.get(cluster_id)))

    def replica_sets(self, cluster_id):
        return count_alive(self.tree.members(cluster_id))

    def held(self, cluster_id):
        return {node.id for node in self.tree.undivided(cluster_id) if node.alive}
