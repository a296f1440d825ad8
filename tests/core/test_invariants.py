"""Random arrivals, failures and resizes on virtual time. The model itself checks that no node is held twice."""

import contextlib
import math
import random
from collections import Counter

import pytest
from sqlalchemy import create_engine, select

from rayplex.core.access import User
from rayplex.core.clusters import Cluster, ClusterSpec, ClusterStatus
from rayplex.core.errors import RayplexError
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.resizing import Draining
from rayplex.core.scheduling.scheduler import Scheduler
from rayplex.core.tree import Kind
from rayplex.store import accounts, clusters, schedules, schema
from tests.support.model import Model

SEEDS = [*range(80), 242, 297]
NODES = {"a": 5, "b": 3}


class Chaos:
    def __init__(self, seed, connection):
        self.chance = random.Random(seed)
        self.model = Model(**{name: (1, most) if seed % 3 == 0 else most for name, most in NODES.items()})
        self.connection = connection
        connection.exec_driver_sql("PRAGMA foreign_keys = ON")
        schema.metadata.create_all(connection)
        accounts.begin_epoch(connection, "token", 0)
        for name in ("ann", "bob"):
            accounts.put_user(connection, User(name))
        clusters.add(
            connection, Cluster("uid", "default", "c", ClusterSpec(), ClusterStatus.READY), self.model.tree.get(PRIMARY)
        )

    def act(self):
        weights = {
            self.submit: 10,
            self.wait: 8,
            self.create: 4,
            self.update: 2,
            self.configure: 2,
            self.flood: 2,
            **dict.fromkeys((self.remove, self.drain, self.occupy, self.kill, self.cordon, self.change), 1),
            **dict.fromkeys((self.replace_nodes, self.restart), 1),
        }
        (action,) = self.chance.choices(list(weights), list(weights.values()))
        policies = self.policies()
        try:
            action()
        except RayplexError:
            assert self.policies() == policies

    def policies(self):
        return [each for each in self.model.tree.walk() if each.kind is not Kind.JOB]

    def cluster(self, wanted=lambda each: each.kind is Kind.LOGICAL):
        return self.chance.choice([each for each in self.policies() if wanted(each)] or self.policies())

    def node(self):
        return self.chance.choice([None, *sorted(self.model.board.reports)])

    def sets(self, most=2):
        return {name: self.chance.randint(0, most) for name in self.chance.choice(["a", "a", "b", "ab"])}

    def maybe(self, *values):
        return self.chance.choice([None, *values])

    def settings(self):
        return {
            "max_nodes": self.maybe(2, 4, 8),
            "max_replica_sets": self.maybe(None, {"a": 3, "b": 2}, {"a": 5}),
            "weight": self.maybe(3),
            "reclaim_deadline_s": self.maybe(0, 20),
            "max_running_jobs": self.maybe(None, 1, 2),
            "preemption": self.maybe(True),
        }

    def draining(self):
        return self.maybe(Draining(), Draining(10))

    def submit(self):
        cluster = self.cluster(lambda _: True)
        gang = cluster.divisible and (cluster.id != PRIMARY or self.maybe(1, 1))
        self.model.submit(
            f"j{len(self.model.seconds)}",
            None if cluster.id == PRIMARY else cluster.id,
            **({"nodes": self.sets(3)} if gang else {"cpus": self.maybe(1, 3)}),
            seconds=self.chance.choice([1, 20, 200]),
            user=self.chance.choice(["ann", "bob"]),
            priority=self.maybe(None, 1, 2),
            time_limit_s=self.maybe(30, 300),
            max_retries=self.maybe(2),
        )

    def wait(self):
        self.model.run(self.chance.choice([0.5, 3, 30, 100]))

    def create(self):
        parent, divisible = self.cluster(lambda each: each.divisible), self.chance.random() < 0.6
        name = self.chance.choice("wxyz")
        self.model.create(name, self.sets(), divisible, parent.id, self.draining(), **self.settings())

    def update(self):
        cluster, wanted, drain = self.cluster(), self.sets(), self.draining()
        self.model.update(cluster.id, wanted, drain=drain)
        assert self.model.tree.get(cluster.id).policy.min_replica_sets == +Counter(wanted)

    def configure(self):
        self.model.configure(self.cluster().id, self.maybe(10), **self.settings())

    def remove(self):
        self.model.remove(self.cluster().id)

    def drain(self):
        self.model.remove_nodes(self.cluster().id, self.maybe([self.node() or ""]), self.draining())

    def flood(self):
        cluster = self.cluster(lambda each: not each.divisible)
        if not cluster.divisible:
            self.model.flood(cluster.id, self.chance.choice([0, 2, 9]))

    def occupy(self):
        """Only work of the holder, and only while it runs a job, can put an actor on a node."""
        model, node_id = self.model, self.node()
        if node_id in model.actors:
            model.vacate(node_id)
        elif (
            node_id
            and model.reports[node_id].tag is not None
            and model.tree.nodes[node_id].holder in model.board.running_in
        ):
            model.occupy(node_id)

    def kill(self):
        self.model.kill(*filter(None, [self.node()]))

    def replace_nodes(self):
        for name, count in {} if self.model.groups else (Counter(NODES) - self.model.tree.alive).items():
            for _ in range(count):
                self.model.join(name)

    def cordon(self):
        if cordoned := list(self.model.scheduler.drains.cordons):
            self.model.uncordon(cordoned[0])
        else:
            self.model.cordon(self.node() or "", self.maybe(10))

    def change(self):
        if name := self.maybe(*self.model.board.jobs):
            if self.maybe(True):
                self.model.change(name, self.model.jobs[name].queued and self.maybe(True), self.maybe(3))
            else:
                self.model.stop(name)

    def restart(self):
        """Of the server: all that the scheduler goes on with comes from the store."""
        model = self.model
        while model.outcomes:
            schedules.write(self.connection, "uid", model.outcomes.pop(0), model.now_ms)
        stored = schedules.load(self.connection, "uid")
        assert (stored.tree.clusters, stored.tree.nodes) == (model.tree.clusters, model.tree.nodes)
        assert {job.submission_id: job for job in stored.unfinished} == model.board.jobs
        holding = self.connection.execute(select(schema.holding).where(schema.holding.c.until_ms.is_(None)))
        assert sorted((row.node_id, row.holder) for row in holding) == sorted(
            (node.id, node.holder) for node in model.tree.nodes.values() if node.alive
        )
        model.use(Scheduler(stored.tree, stored.unfinished, stored.uses, stored.cordons, model.now_ms))
        model.run()

    def calm_down(self):
        """Backlogs go on: they must not keep anyone waiting who has a right to nodes."""
        model = self.model
        self.replace_nodes()
        model.vacate(*model.actors)
        for machine in list(model.scheduler.drains.cordons):
            model.uncordon(machine)
        for name in [name for name, job in model.board.jobs.items() if job.held]:
            model.change(name, held=False)
        model.run(3000)


@contextlib.contextmanager
def after_chaos(seed):
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        chaos = Chaos(seed, connection)
        for _ in range(80):
            chaos.act()
        chaos.restart()
        chaos.calm_down()
        yield chaos.model
    engine.dispose()


@pytest.mark.parametrize("seed", SEEDS)
def test_minimums_are_honoured_and_every_job_that_fits_finishes(seed):
    with after_chaos(seed) as model:
        for cluster in model.tree.clusters.values():
            if cluster.kind is Kind.LOGICAL:
                size = Counter(model.replica_sets(cluster.id))
                assert size >= Counter(cluster.policy.min_replica_sets), cluster
                assert all(count <= cluster.policy.most(name) for name, count in size.items()), cluster
                assert size.total() <= (cluster.policy.max_nodes or size.total()), cluster

        for cluster_id in model.backlogs:
            model.flood(cluster_id, 0)
        model.run(3000)
        assert {name: model.why(name) for name, job in model.board.jobs.items() if not model.board.is_unfit(job)} == {}
        for cluster in model.tree.clusters.values():
            assert cluster.kind is Kind.PRIMARY or model.replica_sets(cluster.id) == cluster.policy.min_replica_sets
        assert not model.board.nodes.draining


def random_jobs(chance, sharing, count, limits=(1, 1, 2, None)):
    """`limits` are as multiples of the time that a job takes."""
    for number in range(count):
        size, seconds, limit = chance.choice([1, 1, 1, 2, 3, 6]), chance.choice([5, 40, 100]), chance.choice(limits)
        where = {"cpus": 2 * size} if sharing else {"nodes": {"a": size}}
        yield f"j{number}", {**where, "seconds": seconds, "time_limit_s": limit and limit * seconds}


@pytest.mark.parametrize("sharing", [False, True])
@pytest.mark.parametrize("size", [{"wanted": {"a": 6}}, {"wanted": {}, "max_nodes": 6}])
@pytest.mark.parametrize("limits", [(1,), (1, 1, 2, None)])
def test_backfill_never_delays_the_first_waiting_job(sharing, size, limits):
    """A job that comes to be first starts no later than the limits of the jobs that ran at that moment allow."""
    backfilled = 0
    for seed in range(8):
        model, jobs = Model(a=6), dict(random_jobs(random.Random(seed), sharing, 25, limits))
        model.create("team", divisible=not sharing, grace_period_s=0, **size)
        for name, fields in jobs.items():
            model.submit(name, "team", **fields)
        model.run(10_000)
        nodes = {name: job["cpus"] / 2 if sharing else job["nodes"]["a"] for name, job in jobs.items()}
        turn = 0
        for name in list(jobs)[1:]:
            if model.order.index(name) < turn:
                backfilled += 1
                continue
            first_at = model.started(model.order[turn])
            running = [
                each for each in model.order[: turn + 1] if model.started(each) + jobs[each]["seconds"] > first_at
            ]
            ends = {each: model.started(each) + (jobs[each]["time_limit_s"] or math.inf) for each in running}
            moments = sorted({first_at, *ends.values()})
            room_at = next(
                at for at in moments if sum(nodes[each] for each in ends if ends[each] > at) + nodes[name] <= 6
            )
            assert model.started(name) <= room_at, (seed, name)
            turn = model.order.index(name)
    assert backfilled


@pytest.mark.parametrize("seed", range(30))
def test_no_job_starves_under_an_endless_stream_of_others(seed):
    chance, model = random.Random(seed), Model(a=6)
    model.configure(PRIMARY, ageing_s=100)
    model.create("mine", {}, divisible=True, max_nodes=6, ageing_s=100)
    model.create("theirs", {}, divisible=True, max_nodes=6, weight=chance.choice([1, 4]))
    for number, (name, fields) in enumerate(random_jobs(chance, False, 600)):
        if number == 20:
            model.submit("victim", chance.choice([None, "mine"]), {"a": chance.choice([1, 4, 6])}, 10, priority=-1)
        if len(model.board.jobs) < 20:
            model.submit(name, chance.choice([None, "mine", "theirs"]), **fields, priority=2, user="bob")
        model.run(20)
        if model.started("victim"):
            break
    assert model.started("victim")
