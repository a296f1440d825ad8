"""One Ray cluster under the server's control: starting it, stopping it and staying connected to it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace

from rayplex.backends.contract import Backend
from rayplex.control.agent_link import AgentLink, Connected, Connection
from rayplex.control.jobs import Jobs
from rayplex.control.partition import Partition
from rayplex.control.supervision import Stores
from rayplex.core.clusters import Cluster, ClusterStatus, WorkerGroup, check_groups
from rayplex.core.errors import RayplexError, UnavailableError
from rayplex.core.tree import Tree
from rayplex.signals import Signal
from rayplex.store import clusters

REDIAL_S = 0.1
SAFETY_NET_S = 30
NODES_TIMEOUT_S = 60

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Health:
    status: ClusterStatus
    message: str | None
    ready_workers: int


class ManagedCluster:
    def __init__(self, record: Cluster, tree: Tree, backend: Backend, stores: Stores, epoch: int) -> None:
        self.record = record
        self.connection = Connection()
        self.partition = Partition(record.uid, tree, stores.database, self.connection)
        self.jobs = Jobs(record, stores, self.connection, self.partition)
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
        ready = len(self._ready_workers()) if connected else 0
        if self.record.suspended:
            return Health(ClusterStatus.SUSPENDED, None, ready)
        if self._starts:
            return Health(ClusterStatus.STARTING, "Starting the workers." if connected else "Starting the head.", ready)
        if self._start_failure or not connected:
            problem = self._start_failure or self.connection.problem or "The agent is not answering."
            return Health(ClusterStatus.UNHEALTHY, problem, ready)
        missing = self.record.desired_workers - ready
        return Health(
            ClusterStatus.READY, f"{missing} down; `rayplex up` revives them." if missing > 0 else None, ready
        )

    async def start(self, groups: Sequence[WorkerGroup]) -> None:
        """Store the shape, and start in the background whatever does not run."""
        async with self._lifecycle:
            running = not self.record.suspended and await self._backend.reach_agent(self.record) is not None
            check_groups(groups, self.record.worker_groups if running else ())
            await self._save(replace(self.record, worker_groups=tuple(groups), suspended=False))
            self._starts += 1
            self._spawn(self._start())

    async def stop(self) -> None:
        async with self._lifecycle:
            await self.jobs.interrupt_all()
            await self._save(replace(self.record, suspended=True))
            await self._backend.stop(self.record)
            await self._note_ray_ended()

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
            return alive <= self._backend.running_workers(self.record)

        # A new node takes a dead one's place in its virtual cluster only if the death is known by then.
        await partition.changed.until(deaths_are_known, timeout=15)
        self._wake.notify()
        await self._backend.start(self.record)
        if not await partition.changed.until(
            lambda: self.connection.now and len(self._ready_workers()) >= self.record.desired_workers, NODES_TIMEOUT_S
        ):
            raise UnavailableError(f"Not all workers joined the cluster within {NODES_TIMEOUT_S} s.")

    def _ready_workers(self) -> set[str]:
        return self.partition.ready_nodes() & self._backend.running_workers(self.record)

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
                logger.warning("Cluster %s: %s", self.record.name, error)
            finally:
                self.connection.set(None)
                await link.close()
            await asyncio.sleep(REDIAL_S)

    async def _listen(self, link: AgentLink) -> None:
        first = True
        async for ray, reports in link.nodes():
            if first or reports:
                await self.partition.observe(reports, complete=first)
            if first:
                self.connection.set(Connected(link, ray))
                self.partition.wake()
            first = False

    async def _note_ray_ended(self) -> None:
        why = "is stopped" if self.record.suspended else "is starting" if self._starts else "has lost its head"
        self.connection.set(None, f"The cluster {self.record.name} {why}. `rayplex up` returns when it is ready.")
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
