"""One Ray cluster under the server's control: starting it, stopping it and staying connected to it."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rayplex.backends.contract import Backend
from rayplex.control.accounting import Accounting
from rayplex.control.aftermath import Aftermath
from rayplex.control.agent_link import AgentLink, Connected, Connection
from rayplex.control.desk import Desk
from rayplex.control.fleet import Fleet
from rayplex.control.jobs import Jobs
from rayplex.control.partition import Partition
from rayplex.control.supervision import Stores
from rayplex.core.clusters import AgentAddress, Cluster, ClusterStatus, WorkerGroup, check_groups
from rayplex.core.errors import ConflictError, RayplexError, UnavailableError
from rayplex.core.names import PRIMARY, invalid
from rayplex.core.policy import check_range
from rayplex.core.tree import Kind
from rayplex.signals import Signal
from rayplex.store import clusters
from rayplex.store.schedules import Stored

REDIAL_S, ATTACHED_REDIAL_S = 0.1, 1.0
SAFETY_NET_S = 30
NODES_TIMEOUT_S = 60

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Health:
    status: ClusterStatus
    message: str | None
    ready_workers: int
    desired_workers: int


class ManagedCluster:
    def __init__(self, record: Cluster, stored: Stored, backend: Backend, stores: Stores, epoch: int) -> None:
        self.record = record
        self.connection = Connection()
        self.desk = Desk(record.uid, stored, stores.database)
        self.partition = Partition(record, self.desk, self.connection)
        self.jobs = Jobs(record, stores, self.connection, self.desk, self.partition)
        self.aftermath = Aftermath(record.uid, stores.database, self.connection, self.jobs)
        self.accounting = Accounting(record.uid, stores.database, self.desk, lambda: self.record.prices)
        self._fleet = Fleet(backend, self.desk, lambda: self.record if self._is_up() else None)
        self._backend = backend
        self._database = stores.database
        self._epoch = epoch
        self._lifecycle = asyncio.Lock()
        self._starts = 0
        """How many requests to start are under way."""
        self._start_failure: str | None = None
        self._wake = Signal()
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self) -> None:
        self._tell_shape()
        self.jobs.adopt()
        loops = (self.desk.run, self._stay_connected, self.partition.tagging.run, self.partition.releases.run)
        for loop in (*loops, *(() if self.record.attached else [self._fleet.run])):
            self._spawn(_forever(loop))

    async def close(self) -> None:
        """Let go of the cluster, which keeps running."""
        with contextlib.suppress(UnavailableError):
            await self.desk.store_usage()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.jobs.close()

    def health(self) -> Health:
        connected = self.connection.now is not None
        ready, desired = len(self._ready_workers()) if connected else 0, self._desired_workers()
        status, message = ClusterStatus.READY, None
        if self.record.suspended:
            status = ClusterStatus.SUSPENDED
        elif self._starts:
            status, message = ClusterStatus.STARTING, "Starting the workers." if connected else "Starting the head."
        elif self._start_failure or not connected:
            status = ClusterStatus.UNHEALTHY
            message = self._start_failure or self.connection.problem or "The agent is not answering."
        elif ready < desired and not self.record.attached:
            message = self._fleet.problem or f"Starting {desired - ready} more."
        return Health(status, message, ready, desired)

    async def start(self, groups: Sequence[WorkerGroup]) -> None:
        """Store the shape, and start in the background whatever does not run."""
        async with self._lifecycle:
            if self.record.attached:
                raise ConflictError(
                    f"The cluster {self.record.name} is an attached one, whose nodes Rayplex does not start."
                )
            running = not self.record.suspended and await self._backend.reach_agent(self.record) is not None
            check_groups(groups, self.record.worker_groups if running else ())
            await self._save(replace(self.record, worker_groups=tuple(groups), suspended=False))
            self._tell_shape()
            self._starts += 1
            self._spawn(self._start())

    async def attach(self, agent: AgentAddress) -> None:
        """Returns once every node has its tag."""
        async with self._lifecycle:
            await self._save(replace(self.record, attached=agent, suspended=False))
            self._wake.notify()
            await self._until_ready()

    async def detach(self) -> None:
        """Take our tags off and let go. Its virtual clusters and job records are kept for when it is attached again."""

        async def let_go() -> None:
            if jobs := self.jobs.running():
                raise ConflictError(f"Stop its running jobs first: {', '.join(job.submission_id for job in jobs[:5])}.")
            agent = (await self.connection.require()).agent
            await agent.clear_tags()
            await self._save(replace(self.record, suspended=True))
            self._disconnect(self._why_no_link())
            await agent.close()

        if not self.record.attached:
            raise ConflictError(f"The cluster {self.record.name} was started by Rayplex, not attached.")
        async with self._lifecycle:
            if not self.record.suspended:
                await self.partition.exclusively(let_go)
                await self._note_ray_ended()

    async def stop(self) -> None:
        if self.record.attached:
            raise ConflictError(f"The cluster {self.record.name} is an attached one: detach it instead.")
        async with self._lifecycle:
            # A server that has only just started must first learn how its jobs have fared.
            with contextlib.suppress(UnavailableError):
                await self.connection.require()
            # Queued jobs stay queued.
            self.desk.now().board.ray_session = None
            await self.jobs.interrupt_all()
            await self._save(replace(self.record, suspended=True))
            await self._backend.stop(self.record)
            await self._note_ray_ended()

    async def set_prices(self, changes: Mapping[str, float | None]) -> None:
        """None removes a price."""
        for node_type, price in changes.items():
            if node_type not in {*self.desk.board.capacity.known_types(), *self.record.prices}:
                raise invalid(f"there is no node type {node_type}.")
            check_range(f"the price of {node_type}", price or 0, 0, 10**9)
        async with self._lifecycle:
            prices = {name: price for name, price in {**self.record.prices, **changes}.items() if price is not None}
            await self._save(replace(self.record, prices=prices))

    async def call_serve(self, scope: str | None, method: str, query: Mapping[str, str], config: object) -> Any:
        """One call of Serve's REST API, on the instance of the virtual cluster `scope`, or else the primary's."""
        agent = (await self.connection.require()).agent
        cluster = self.partition.tree.get(scope or PRIMARY)
        if method == "PUT" and scope and (cluster.divisible or cluster.kind is Kind.JOB):
            raise invalid(
                f"{cluster.id} is not an indivisible logical cluster, so applications cannot be deployed to it."
            )
        # Like a job, the call keeps its virtual cluster from being removed under it.
        with self.partition.in_use(cluster.id):
            return await agent.call_serve(
                self.partition.tenant(cluster.id), {"method": method, "query": query, "body": config}
            )

    async def _start(self) -> None:
        try:
            async with self._lifecycle:
                if not self.record.suspended:
                    await self._start_processes()
            self._start_failure = None
        except (RayplexError, OSError) as error:
            self._start_failure = str(error)
        finally:
            self._starts -= 1
            self.desk.now()

    async def _start_processes(self) -> None:
        self._fleet.note_deaths(self.record)
        self._wake.notify()
        await self._backend.start(self.record)
        await self._until_ready()

    async def _until_ready(self) -> None:
        def ready() -> bool:
            if self.connection.now is None:
                return False
            found = Counter(self.partition.tree.nodes[each].type for each in self._ready_workers())
            if self.record.attached:
                return found.total() >= self._desired_workers()
            return all(found[group.name] >= group.count for group in self.record.worker_groups)

        deadline = time.monotonic() + NODES_TIMEOUT_S
        while not ready():
            if time.monotonic() > deadline:
                raise UnavailableError(f"Not all workers joined the cluster within {NODES_TIMEOUT_S} s.")
            await self.partition.tagging.changed.wait(REDIAL_S)

    def _is_up(self) -> bool:
        return bool(self.desk.board.ray_session and not self.record.suspended and not self._starts)

    def _tell_shape(self) -> None:
        scheduler = self.desk.now()
        if not self.record.attached:
            scheduler.board.capacity.set_groups(self.record.worker_groups, self._backend.worker_memory(self.record))
            for report in scheduler.board.reports.values():
                scheduler.board.capacity.learn(report)
        scheduler.board.reshaped()

    def _ready_workers(self) -> set[str]:
        tagging, ended = self.partition.tagging, self._backend.ended_workers(self.record)
        return {each for each in self.desk.board.reports if each not in ended and tagging.is_right(each)}

    def _desired_workers(self) -> int:
        if self.record.attached:
            return self.partition.tree.alive.total()
        return 0 if self.record.suspended else sum(self.desk.scheduler.desired_workers().values())

    async def _stay_connected(self) -> None:
        while True:
            address = None if self.record.suspended else await self._backend.reach_agent(self.record)
            if address is None:
                await self._note_ray_ended()
                await self._wake.wait(REDIAL_S if self._starts else SAFETY_NET_S)
                continue
            link = AgentLink(address, self._epoch)
            try:
                await self._listen(link)
            except UnavailableError as error:
                if not self.record.suspended:
                    logger.warning("Cluster %s: %s", self.record.name, error)
            finally:
                self._disconnect(self._why_no_link() if self.record.suspended else None)
                await link.close()
            await self._wake.wait(ATTACHED_REDIAL_S if self.record.attached else REDIAL_S)

    async def _listen(self, link: AgentLink) -> None:
        first = True
        async for ray, reports, demand in link.nodes():
            if first or reports or demand:
                known = set(self.partition.tree.nodes) if first else set()
                scheduler = self.desk.now()
                scheduler.observe(reports, complete=first)
                scheduler.observe_demand(demand, complete=first)
            if first:
                self.desk.account_for_downtime(known)
                self.desk.board.ray_session = ray.session
                self.connection.set(Connected(link, ray))
            first = False

    def _disconnect(self, problem: str | None) -> None:
        self.desk.now().board.ray_session = None
        self.connection.set(None, problem)

    def _why_no_link(self) -> str:
        if self.record.attached:
            return f"The cluster {self.record.name} is detached. `rayplex cluster attach` brings it back."
        why = "is stopped" if self.record.suspended else "is starting" if self._starts else "has lost its head"
        return f"The cluster {self.record.name} {why}. `rayplex up` returns when it is ready."

    async def _note_ray_ended(self) -> None:
        self._disconnect(self._why_no_link())
        await self.desk.stored()
        self.jobs.fail_running()
        self.desk.now().observe([], complete=True)
        await self.desk.stored()

    async def _save(self, record: Cluster) -> None:
        await self._database.run(clusters.save, record)
        self.record = record

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _forever(loop: Callable[[], Coroutine[None, None, None]]) -> None:
    """Our loops can be cut off at any line, so after a failure, such as a full disk, they simply start again."""
    while True:
        try:
            await loop()
        except Exception:
            logger.exception("%s failed; starting it again", loop.__qualname__)
            await asyncio.sleep(1)
