"""What a home has gathered in a month, made from a seed and written straight to its database."""

import random
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert

from rayplex.control.clock import now_ms
from rayplex.core.access import Role, User
from rayplex.core.clusters import AgentAddress, ClusterStatus
from rayplex.core.jobs import Job, JobRequest, JobStatus, Progress, Terms, advance, start
from rayplex.core.metering import HOUR_MS, Account, Amounts
from rayplex.core.runs import Phase, new_run
from rayplex.core.scheduling.outcome import Event
from rayplex.core.secrets import Secret
from rayplex.core.tree import primary_cluster
from rayplex.core.workspaces import Workspace
from rayplex.store import accounts, clusters, jobs, schema, tasks, trees, usage
from rayplex.store.secrets import SecretStore

_MONTH_MS = 30 * 24 * HOUR_MS


class Size(NamedTuple):
    """The usual one. Every other team is busy: it runs two jobs or more, and has an uneven share of the queue."""

    workspaces: int = 10
    users: int = 100
    tokens: int = 300
    secrets: int = 100
    clusters: int = 100
    nodes: int = 300
    teams: int = 100
    queued_jobs: int = 500
    finished_jobs: int = 3000
    tasks: int = 100
    runs: int = 3000
    usage_rows: int = 20_000

    def times(self, factor: int) -> "Size":
        return Size(*(factor * each for each in self))


class History:
    """Each job also leaves three events, a line in the audit log and two changes of a node's holder."""

    def __init__(self, size: Size, seed: int) -> None:
        self.size = size
        self.users = [f"user-{number}" for number in range(size.users)]
        self.teams = [f"team-{number}" for number in range(size.teams)]
        self._chance = random.Random(seed)
        self._now_ms = now_ms()

    def tree(self) -> dict[str, dict[str, Any]]:
        """A fifth of the teams borrow, and a fifth are limited to some users. The first two are open to all."""
        found: dict[str, dict[str, object]] = {team: {"min_replica_sets": {"a": 2}} for team in self.teams}
        for team in self._chance.sample(self.teams, len(self.teams) // 5):
            found[team]["max_nodes"] = 3
        for team in self._chance.sample(self.teams[2:], len(self.teams) // 5):
            found[team]["users"] = sorted(self._chance.sample(self.users, 5))
        return {team: {"divisible": number % 2 == 0, "policy": found[team]} for number, team in enumerate(self.teams)}

    def write_people(self, connection: Connection, secrets: SecretStore) -> None:
        size, chance = self.size, self._chance
        for number in range(size.workspaces):
            accounts.put_workspace(connection, Workspace(f"space-{number}"))
        for name in self.users:
            elsewhere = {f"space-{chance.randrange(size.workspaces)}": chance.choice(list(Role))}
            accounts.put_user(connection, User(name, roles={"default": Role.MEMBER, **elsewhere}))
        for at_ms in self._moments(size.tokens):
            token = accounts.Token(self._uid()[:8], chance.choice(self.users), "", at_ms)
            accounts.put_token(connection, self._uid(), token)
        for number, at_ms in enumerate(self._moments(size.secrets)):
            about = Secret(f"KEY_{number}", chance.choice(self.users), number % 2 == 0, at_ms)
            secrets.put(connection, "default", about, self._uid())

    def write_work(self, connection: Connection, empty_agent: str) -> None:
        """The home has one cluster and one task, of which the others are copies."""
        (cluster,) = clusters.load_all(connection)
        for number in range(1, self.size.clusters):
            site = replace(cluster, uid=self._uid(), name=f"site-{number}", attached=AgentAddress(empty_agent, "token"))
            clusters.add(connection, replace(site, phase=ClusterStatus.READY), primary_cluster(1))
        self._write_jobs(connection, cluster.uid)
        self._write_tasks(connection)
        moments = self._moments(self.size.usage_rows)
        keys = ((at - at % HOUR_MS, Account(self._team(), self._chance.choice(self.users), "a")) for at in moments)
        amounts = Amounts(3600, 3000, 57_600, 48_000, 0, 0, 1, 20)
        usage.add(connection, cluster.uid, dict.fromkeys(keys, amounts), self._now_ms)

    def _write_jobs(self, connection: Connection, cluster_uid: str) -> None:
        size, chance, nodes = self.size, self._chance, list(trees.load(connection, cluster_uid).nodes)
        made, events, entries, holdings = list[Job](), [], [], []
        for number, at_ms in enumerate(self._moments(size.finished_jobs)):
            job, node = (
                self._job(f"done-{number}", self._team() if number else self.teams[0], at_ms),
                chance.choice(nodes),
            )
            status = chance.choices([JobStatus.SUCCEEDED, JobStatus.FAILED], [9, 1])[0]
            made.append(advance(start(job, "simulated", 0, at_ms), Progress(status, "Ended."), at_ms + 30_000))
            for holder, since_ms in ((job.virtual_cluster_id, at_ms), (job.submitted_to, at_ms + 30_000)):
                about = {"node_id": node, "node_type": "a", "holder": holder, "cause": "job"}
                holdings.append({**about, "from_ms": since_ms, "until_ms": since_ms + 30_000})
            for message in ("Queued.", "Started.", "Ended."):
                events.append(Event(at_ms, job.submitted_to, job.submission_id, job.uid, message)._asdict())
            entry = User(job.user).did("job.submit", "default", f"default/{job.submission_id}", to=job.submitted_to)
            entries.append({**entry._asdict(), "at_ms": at_ms})
        teams = [*self.teams[::2] * 2, *(self._team() for _ in range(size.queued_jobs)), self.teams[0]]
        names = [*(f"job-{number}" for number in range(len(teams) - 1)), "last"]
        for number, (name, team) in enumerate(zip(names, teams, strict=True)):
            made.append(self._job(name, team, self._now_ms - len(teams) + number))
        jobs.put(connection, cluster_uid, made, dict.fromkeys(each.uid for each in made))
        for table, rows in ((schema.event, events), (schema.holding, holdings)):
            connection.execute(insert(table).values(cluster_uid=cluster_uid), rows)
        connection.execute(insert(schema.audit_log), entries)

    def _write_tasks(self, connection: Connection) -> None:
        (first,) = tasks.load_all(connection)
        made = [first]
        for number in range(1, self.size.tasks):
            task, definition = replace(first, name=f"task-{number}", versions=()), first.latest.definition
            definition = replace(definition, binding=replace(definition.binding, virtual_cluster_id=self._team()))
            for at_ms in self._moments(self._chance.randint(1, 5)):
                task = task.with_version(definition, first.latest.packages, self._chance.choice(self.users), at_ms, {})
            made.append(task)
        for task in made:
            tasks.put(connection, task)
        for at_ms in self._moments(self.size.runs):
            task = made[index := self._skewed(len(made))]
            run = new_run(self._uid(), task, task.latest, task.latest.user, False, at_ms)
            binding, made[index] = task.latest.definition.binding, replace(task, runs=run.number)
            ran = {"attempt": 1, "cluster": binding.cluster, "cluster_uid": binding.uid, "log_sizes": [0]}
            tasks.put_run(connection, replace(run, phase=Phase.COMPLETE, ended_ms=at_ms, **ran))
        for task in made:
            tasks.put(connection, task)

    def _job(self, name: str, team: str, at_ms: int) -> Job:
        request = JobRequest("sleep 9999", name, team, {"a": 1}, runtime_env={"env_vars": {"STAGE": "production"}})
        terms, user = (
            Terms({"a": 1}, {}, time_limit_s=self._chance.randrange(3600, 9999)),
            self._chance.choice(self.users),
        )
        return Job(self._uid(), name, user, request, terms, {}, at_ms * 10**6, at_ms)

    def _team(self) -> str:
        """A busy one."""
        return self.teams[2 * self._skewed(len(self.teams) // 2)]

    def _skewed(self, count: int) -> int:
        """The first gets a tenth at any size."""
        return 0 if self._chance.random() < 0.1 else int(count * self._chance.random() ** 2)

    def _moments(self, count: int) -> list[int]:
        return sorted(self._now_ms - self._chance.randrange(120_000, _MONTH_MS) for _ in range(count))

    def _uid(self) -> str:
        return self._chance.randbytes(16).hex()
