"""One Ray cluster under the server's control: starting it, stopping it and staying connected to it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rayplex.backends.contract import Backend
from rayplex.control.aftermath import Aftermath
from rayplex.control.agent_link import AgentLink, Connected, Connection
from rayplex.control.jobs import Jobs
from rayplex.control.partition import Partition
from rayplex.control.supervision import Stores
from rayplex.core.clusters import AgentAddress, Cluster, ClusterStatus, WorkerGroup, check_groups
from rayplex.core.errors import ConflictError, RayplexError, UnavailableError
from rayplex.core.names import PRIMARY, invalid
from rayplex.core.tree import Kind, Tree
from rayplex.signals import Signal
from rayplex.store import clusters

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
    def __init__(self, record: Cluster, tree: Tree, backend: Backend, stores: Stores, epoch: int) -> None:
        self.record = record
        self.connection = Connection()
        self.partition = Partition(record, tree, stores.database, self.connection)
        self.jobs = Jobs(record, stores, self.connection, self.partition)
        self.aftermath = Aftermath(record.uid, stores.database, self.connection, self.jobs)
        self._backend = backend
        self._database = stores.database
        self._epoch = epoch
        self._lifecycle = asyncio.Lock()
        self._starts = 0
        """How many requests to start are under way."""
        self._start_failure: str | None = None
        self._wake = Signal()
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        await self.jobs.adopt()
        self._spawn(_forever(self._stay_connected))
        self._spawn(_forever(self.partition.reconcile))

    async def close(self) -> None:
        """Let go of the cluster, which keeps running."""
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
            message = f"{desired - ready} down; `rayplex up` revives them."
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
            if jobs := self.jobs.unfinished():
                raise ConflictError(
                    f"Stop its unfinished jobs first: {', '.join(job.submission_id for job in jobs[:5])}."
                )
            agent = (await self.connection.require()).agent
            await agent.clear_tags()
            await self._save(replace(self.record, suspended=True))
            self.connection.set(None, self._why_no_link())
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
            await self.jobs.interrupt_all()
            await self._save(replace(self.record, suspended=True))
            await self._backend.stop(self.record)
            await self._note_ray_ended()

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

    async def _start_processes(self) -> None:
        partition = self.partition

        def deaths_are_known() -> bool:
            alive = {node.id for node in partition.tree.nodes.values() if node.alive}
            return alive <= (self._backend.running_workers(self.record) or set())

        # A new node takes a dead one's place in its virtual cluster only if the death is known by then.
        await partition.changed.until(deaths_are_known, timeout=15)
        self._wake.notify()
        await self._backend.start(self.record)
        await self._until_ready()

    async def _until_ready(self) -> None:
        def ready() -> bool:
            return self.connection.now is not None and len(self._ready_workers()) >= self._desired_workers()

        if not await self.partition.changed.until(ready, NODES_TIMEOUT_S):
            raise UnavailableError(f"Not all workers joined the cluster within {NODES_TIMEOUT_S} s.")

    def _ready_workers(self) -> set[str]:
        running = self._backend.running_workers(self.record)
        return self.partition.ready_nodes() if running is None else self.partition.ready_nodes() & running

    def _desired_workers(self) -> int:
        if self.record.attached:
            return sum(node.alive for node in self.partition.tree.nodes.values())
        return self.record.desired_workers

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
                self.connection.set(None, self._why_no_link() if self.record.suspended else None)
                await link.close()
            await self._wake.wait(ATTACHED_REDIAL_S if self.record.attached else REDIAL_S)

    async def _listen(self, link: AgentLink) -> None:
        first = True
        async for ray, reports in link.nodes():
            if first or reports:
                await self.partition.observe(reports, complete=first)
            if first:
                self.connection.set(Connected(link, ray))
                self.partition.wake()
            first = False

    def _why_no_link(self) -> str:
        if self.record.attached:
            return f"The cluster {self.record.name} is detached. `rayplex cluster attach` brings it back."
        why = "is stopped" if self.record.suspended else "is starting" if self._starts else "has lost its head"
        return f"The cluster {self.record.name} {why}. `rayplex up` returns when it is ready."

    async def _note_ray_ended(self) -> None:
        self.connection.set(None, self._why_no_link())
        await self.partition.observe([], complete=True)
        await self.jobs.fail_all()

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
