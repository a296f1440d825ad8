"""One Ray cluster under the server's control: its parts, and its health."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rayplex.backends.contract import Backend, Observed
from rayplex.control.accounting import Accounting
from rayplex.control.aftermath import Aftermath
from rayplex.control.agent_link import Connection
from rayplex.control.desk import Desk
from rayplex.control.fleet import Fleet
from rayplex.control.jobs import Jobs
from rayplex.control.loops import Background
from rayplex.control.partition import Partition
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.core.access import Rights, User
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import Cluster, ClusterStatus
from rayplex.core.errors import UnavailableError
from rayplex.core.names import PRIMARY, invalid
from rayplex.core.tree import Kind
from rayplex.signals import Signal
from rayplex.store import clusters
from rayplex.store.schedules import Stored


@dataclass(frozen=True)
class Health:
    status: ClusterStatus
    message: str | None
    ready_workers: int
    desired_workers: int


class LiveCluster:
    def __init__(self, stored_record: Cluster, stored: Stored, backend: Backend, services: Services) -> None:
        self.record = stored_record
        self.backend = backend
        self.changed = Signal()
        """Of its record, of `head_lost`, or of what its backend observes."""
        self.head_lost = False
        self.start_failure: str | None = None
        self.connection = Connection()
        self.desk = Desk(stored_record.uid, stored, services.database)
        self.partition = Partition(stored_record, self.desk, self.connection, services.people)
        self.jobs = Jobs(stored_record, services, self.connection, self.desk, self.partition)
        self.aftermath = Aftermath(stored_record.uid, services.database, self.connection, self.jobs, self.desk)
        self.accounting = Accounting(stored_record.uid, services.database, self.desk, lambda: self.record.prices)
        self.fleet = Fleet(backend, self.desk, lambda: self.record if self._is_up() else None)
        self._database = services.database
        self.link_failure: str | None = None
        self._background = Background()

    def open(self) -> None:
        self._follow_record()
        self.jobs.adopt()
        loops = [self.desk.run]
        if self.backend.has_agent:
            loops += [self.partition.tagging.run, self.partition.releases.run]
        else:
            self.connection.set(None, f"KubeRay runs the cluster {self.record.name}, which has no virtual clusters.")
        if self.backend.adds_workers:
            loops.append(self.fleet.run)
        for loop in loops:
            self._background.persist(loop)

    async def close(self) -> None:
        """Let go of the cluster, which keeps running."""
        with contextlib.suppress(UnavailableError):
            await self.desk.store_usage()
        await self._background.close()
        await self.jobs.close()

    def rights(self, user: User) -> Rights:
        return Rights(user, self.record.workspace, self.record.name, self.partition.tree, self.desk.board.sealed)

    @property
    def takes_room(self) -> bool:
        """Whether it counts toward its workspace's quotas."""
        waits_suspended = not self.backend.has_agent and self.status is ClusterStatus.SUSPENDED
        return not (self.record.suspended or self.record.attached or waits_suspended)

    @property
    def is_orphaned(self) -> bool:
        """Whether its RayJob has gone."""
        return bool((seen := self.backend.observe(self.record)) and seen.orphaned)

    @property
    def status(self) -> ClusterStatus:
        """That of its health, without the cost of counting its workers."""
        if seen := self.backend.observe(self.record):
            return self._health_as(seen).status
        is_broken = self.record.phase is ClusterStatus.READY and (
            self.connection.now is None
            or self.backend.head_has_ended(self.record)
            or (self.start_failure and not self.has_its_workers())
        )
        return ClusterStatus.UNHEALTHY if is_broken else self.record.phase

    def health(self) -> Health:
        if seen := self.backend.observe(self.record):
            return self._health_as(seen)
        connected, status, message = self.connection.now is not None, self.status, None
        ready, desired = len(self._ready_workers()) if connected else 0, self._desired_workers()
        if self.record.starting:
            message = "Starting the workers." if connected else "Starting the head."
        elif status is ClusterStatus.UNHEALTHY:
            message = self.start_failure or self.connection.problem or "The head or its agent is not answering."
        elif status is ClusterStatus.READY and ready < desired and not self.record.attached:
            message = self.fleet.problem or f"Starting {desired - ready} more."
        return Health(status, message, ready, desired)

    def has_its_workers(self) -> bool:
        if self.connection.now is None:
            return False
        found = Counter(self.partition.tree.nodes[each].type for each in self._ready_workers())
        if self.record.attached:
            return found.total() >= self._desired_workers()
        return all(found[group.name] >= group.count for group in self.record.spec.worker_groups)

    async def save(self, changed: Cluster, entry: Entry | None = None) -> None:
        await record(self._database, entry, clusters.save, changed)
        old, self.record = self.record, changed
        self.head_lost &= not changed.starting
        if replace(changed, prices=old.prices) != old:
            self._follow_record()
        self.changed.notify()

    async def call_serve(
        self, rights: Rights, scope: str | None, method: str, query: Mapping[str, str], config: object
    ) -> Any:
        """One call of Serve's REST API, on the instance of the virtual cluster `scope`, or else the primary's."""
        cluster = self.partition.tree.get(scope or PRIMARY)
        (rights.require_sight if method == "GET" else rights.require_use)(cluster.id)
        if method != "GET":
            self.jobs.require_open_to_users()
        agent = (await self.connection.require()).agent
        if method == "PUT" and scope and (cluster.divisible or cluster.kind is Kind.JOB):
            raise invalid(
                f"{cluster.id} is not an indivisible logical cluster, so applications cannot be deployed to it."
            )
        if method != "GET":
            await self.desk.stored(rights.did("serve.deploy" if method == "PUT" else "serve.shutdown", cluster.id))
        # Like a job, the call keeps its virtual cluster from being removed under it.
        with self.partition.in_use(cluster.id):
            return await agent.call_serve(
                self.partition.tenant(cluster.id), {"method": method, "query": query, "body": config}
            )

    def _health_as(self, seen: Observed) -> Health:
        record, status, message = self.record, seen.status, seen.message
        if record.halting:
            return Health(record.phase, None if record.suspended else message, seen.ready_workers, 0)
        if not self.backend.has_agent:
            return Health(status, message or None, seen.ready_workers, seen.desired_workers)
        if record.starting:
            status, message = record.phase, message or f"Starting the {'workers' if seen.has_head else 'head'}."
        elif status in (ClusterStatus.STOPPING, ClusterStatus.SUSPENDED):
            remedy = f"`rayplex cluster start {record.name}` resumes it."
            status, message = ClusterStatus.UNHEALTHY, f"Someone has suspended its RayCluster. {remedy}"
        elif status is not ClusterStatus.READY:
            status, message = ClusterStatus.UNHEALTHY, self.start_failure or message or "Its pods are not ready."
        elif self.link_failure:
            status, message = ClusterStatus.UNHEALTHY, self.link_failure
        return Health(status, message or self.fleet.problem, seen.ready_workers, seen.desired_workers)

    def _is_up(self) -> bool:
        if self.backend.restarts_head:
            # Pods can be added, and those that cannot start taken back, whether or not the agent answers.
            return not self.record.halting
        return bool(self.desk.board.ray_session and self.record.phase is ClusterStatus.READY)

    def _follow_record(self) -> None:
        board, halting = self.desk.now().board, self.record.halting
        self.jobs.refusal = self.why_no_link() if halting else None
        if halting:
            board.ray_session = None
        if self.backend.adds_workers:
            board.capacity.set_groups(self.record.spec.worker_groups, self.backend.worker_memory(self.record.spec))
            for report in board.reports.values():
                board.capacity.learn(report)
        board.reshaped()

    def _ready_workers(self) -> set[str]:
        tagging, ended = self.partition.tagging, self.backend.ended_workers(self.record)
        return {each for each in self.desk.board.reports if each not in ended and tagging.is_right(each)}

    def _desired_workers(self) -> int:
        if self.record.attached:
            return self.partition.tree.alive.total()
        return 0 if self.record.halting else sum(self.desk.scheduler.desired_workers().values())

    def why_no_link(self) -> str:
        name = self.record.name
        if self.record.attached:
            return f"The cluster {name} is detached. `rayplex cluster attach` brings it back."
        if self.record.starting or self.record.phase is ClusterStatus.DELETING:
            return f"The cluster {name} is {self.record.phase.value}."
        if self.backend.restarts_head and not self.record.halting:
            return f"The cluster {name} has no head at present. See `rayplex cluster logs {name}`."
        why = "is stopped" if self.record.halting else "has lost its head"
        is_made_by_up = self.record.workspace == name == "default" and not self.backend.restarts_head
        remedy = "rayplex up" if is_made_by_up else f"rayplex cluster start {name}"
        return f"The cluster {name} {why}.{'' if self.record.run_uid else f' `{remedy}` starts it.'}"
