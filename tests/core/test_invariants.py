"""Invariants 1 and 2 over random sequences of operations, and that the store keeps exactly the same tree."""

import contextlib
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from sqlalchemy import create_engine, select

from rayplex.core.clusters import Cluster
from rayplex.core.errors import RayplexError
from rayplex.core.names import PRIMARY
from rayplex.core.tree import Kind
from rayplex.store import accounts, clusters, schema, trees
from tests.support.model import Model

TYPES = st.sampled_from("ab")
SETS = st.dictionaries(TYPES, st.integers(0, 3))
NAMES = st.sampled_from("wxyz")
PICK = st.integers(0, 10**6)


class Operations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model = Model(a=5, b=4)
        self.tree = self.model.tree
        self.work = {}
        """The virtual cluster whose work is on each busy node."""

    def pick_cluster(self, pick, wanted=lambda cluster: cluster.kind is not Kind.PRIMARY):
        ids = sorted(cluster.id for cluster in self.tree.clusters.values() if wanted(cluster)) or [PRIMARY]
        return ids[pick % len(ids)]

    def pick_node(self, pick):
        alive = sorted(node.id for node in self.tree.nodes.values() if node.alive)
        return alive[pick % len(alive)] if alive else None

    def members(self):
        return {each: {node.id for node in self.tree.members(each) if node.alive} for each in self.tree.clusters}

    @contextlib.contextmanager
    def all_or_nothing(self, changed):
        """A request either fails and changes nothing, or changes the members of no cluster but `changed()`."""
        before, members = (dict(self.tree.clusters), dict(self.tree.nodes)), self.members()
        had_a_node = {each for each in self.model.with_jobs if self.model.held(each)}
        try:
            yield
        except RayplexError:
            assert (self.tree.clusters, self.tree.nodes) == before
            return
        after = self.members()
        assert {each for each in {*members, *after} if members.get(each) != after.get(each)} <= {changed()}
        assert all(self.model.held(each) for each in had_a_node)

    @rule(name=NAMES, wanted=SETS, divisible=st.booleans(), parent=PICK, for_job=st.booleans())
    def create(self, name, wanted, divisible, parent, for_job):
        parent = self.pick_cluster(parent, lambda cluster: cluster.divisible)
        with self.all_or_nothing(lambda: made.id):
            if for_job:
                made = self.model.create_for_job(name, wanted, parent)
            else:
                made = self.model.create(name, wanted, divisible, parent)
            assert self.model.replica_sets(made.id) == +Counter(wanted)

    @rule(cluster=PICK, wanted=SETS, stale=st.booleans())
    def update(self, cluster, wanted, stale):
        old = self.tree.get(self.pick_cluster(cluster))
        with self.all_or_nothing(lambda: old.id):
            new = self.model.update(old.id, wanted, revision=old.revision - stale)
            assert not stale
            assert new.revision > old.revision
            assert self.model.replica_sets(old.id) == +Counter(wanted)

    @rule(cluster=PICK)
    def remove(self, cluster):
        old = self.tree.get(self.pick_cluster(cluster))
        with self.all_or_nothing(lambda: old.id):
            (self.model.release if old.kind is Kind.JOB else self.model.remove)(old.id)
            assert old.id not in self.tree.clusters
            assert old.id not in self.model.with_jobs

    @rule(cluster=PICK)
    def begin_or_end_a_job(self, cluster):
        self.model.with_jobs ^= {self.pick_cluster(cluster, lambda _: True)}

    @rule(node=PICK)
    def begin_or_end_work(self, node):
        if node_id := self.pick_node(node):
            self.model.busy ^= {node_id}
            self.work[node_id] = self.tree.nodes[node_id].holder

    @rule(node_type=TYPES)
    def join(self, node_type):
        self.model.join(node_type)

    @rule(node=PICK)
    def die(self, node):
        if node_id := self.pick_node(node):
            self.model.kill(node_id)

    @invariant()
    def each_live_node_has_exactly_one_holder(self):
        held = Counter(node_id for cluster in self.tree.walk() for node_id in self.model.held(cluster.id))
        assert held == Counter(report.id for report in self.model.reports.values() if report.alive)

    @invariant()
    def children_hold_no_more_than_their_parent(self):
        for cluster in self.tree.clusters.values():
            children = self.tree.children(cluster.id)
            divided = sum((Counter(self.model.replica_sets(child.id)) for child in children), Counter())
            assert divided <= Counter(self.model.replica_sets(cluster.id))
            assert cluster.divisible or not children

    @invariant()
    def a_busy_node_stays_with_the_holder_of_its_work(self):
        assert all(self.tree.nodes[node_id].holder == self.work[node_id] for node_id in self.model.busy)

    @invariant()
    def no_tag_is_shared(self):
        assert len({cluster.tag for cluster in self.tree.clusters.values()}) == len(self.tree.clusters)

    def teardown(self):
        engine = create_engine("sqlite://")
        with engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA foreign_keys = ON")
            schema.metadata.create_all(connection)
            accounts.begin_epoch(connection, "token")
            clusters.add(connection, Cluster("uid", "default", "c", (), False), self.tree.get(PRIMARY))
            for now_ms, change in enumerate(self.model.changes):
                trees.apply(connection, "uid", change, now_ms)
            stored = trees.load(connection, "uid")
            holding = connection.execute(select(schema.holding).where(schema.holding.c.until_ms.is_(None))).all()
        engine.dispose()
        assert (stored.clusters, stored.nodes) == (self.tree.clusters, self.tree.nodes)
        assert sorted((row.node_id, row.holder) for row in holding) == sorted(
            (node.id, node.holder) for node in self.tree.nodes.values() if node.alive
        )


TestOperations = Operations.TestCase
TestOperations.settings = settings(settings.default, max_examples=150, stateful_step_count=50)
