"""Takes one cluster from phase to phase. Each phase is stored first, so a new server takes it up where it was."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from rayplex.control import diagnostics
from rayplex.control.cluster import LiveCluster
from rayplex.control.contact import Contact
from rayplex.control.loops import Background
from rayplex.control.services import Services
from rayplex.core import wording
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import AgentAddress, ClusterStatus
from rayplex.core.errors import ConflictError, RayplexError, UnavailableError
from rayplex.core.names import PRIMARY
from rayplex.signals import until_any

NODES_TIMEOUT_S = 60

logger = logging.getLogger(__name__)


class Lifecycle:
    def __init__(
        self, cluster: LiveCluster, services: Services, epoch: int, forget: Callable[[LiveCluster], Awaitable[None]]
    ) -> None:
        """`forget` is the last step of a deletion."""
        self.cluster = cluster
        self._services = services
        self._forget = forget
        self._saving = asyncio.Lock()
        self._background = Background()
        self._step: asyncio.Task[None] | None = None
        self._contact = Contact(cluster, epoch)
        self._background.persist(self._contact.follow_backend)
        if cluster.backend.has_agent:
            self._background.persist(self._contact.stay_connected)
            self._background.persist(self._suspend_when_idle)
        else:
            self._background.persist(self._leave_when_gone)
        self._take_up()

    async def close(self) -> None:
        await self._background.close()
        await self.cluster.close()

    async def change(
        self, entry: Entry | None, news: str | None = None, only_in: ClusterStatus | None = None, **fields: Any
    ) -> None:
        """Of its record. A cluster that is being deleted stays so."""
        cluster = self.cluster
        async with self._saving:
            old = cluster.record
            if old.phase is ClusterStatus.DELETING or only_in not in (None, old.phase):
                return
            await cluster.save(replace(old, **fields), entry)
            if news:
                cluster.desk.now().board.note(PRIMARY, f"{news} by {entry.user}." if entry else news)
            if cluster.record.phase is not old.phase:
                self._take_up()

    async def stop(self, entry: Entry | None, keep_queue: bool, news: str = "Stopped") -> None:
        if not self.cluster.record.halting:
            await self.change(entry, news, phase=ClusterStatus.STOPPING)
        if not keep_queue:
            await self.cluster.jobs.cancel_queue()

    async def until_deleted(self) -> None:
        if self._step:
            await asyncio.wait([self._step])

    async def attach(self, agent: AgentAddress, entry: Entry) -> None:
        """Returns once every node has its tag."""
        await self.change(entry, "Attached", attached=agent, phase=ClusterStatus.READY)
        await self._until_it_has_its_workers()

    async def detach(self, entry: Entry) -> None:
        """Take our tags off and let go. Its virtual clusters and job records are kept for when it is attached again."""
        cluster = self.cluster

        async def let_go() -> None:
            if jobs := cluster.jobs.running():
                raise ConflictError(f"Stop its running jobs first: {', '.join(job.submission_id for job in jobs[:5])}.")
            agent = (await cluster.connection.require()).agent
            # Until the link is closed, a node that reports having no tag would otherwise be given it again.
            async with cluster.partition.tagging.leaving_alone(cluster.desk.board.reports):
                await agent.clear_tags()
                await self.change(entry, "Detached", phase=ClusterStatus.SUSPENDED)
                await agent.close()

        if not cluster.record.suspended:
            await cluster.partition.exclusively(let_go)
            await self._contact.note_ray_ended()

    def _take_up(self) -> None:
        record, before = self.cluster.record, self._step
        steps = {ClusterStatus.STOPPING: self._stop, ClusterStatus.DELETING: self._delete}
        if (step := self._start if record.starting else steps.get(record.phase)) is None:
            return
        if before and before is not asyncio.current_task():
            before.cancel()
        self._step = self._background.persist(step)

    async def _start(self) -> None:
        cluster, phase = self.cluster, self.cluster.record.phase
        had_head = not cluster.backend.head_has_ended(cluster.record)
        try:
            cluster.start_failure = None
            if not had_head:
                await self._keep_diagnostics_if_possible()
            cluster.fleet.note_deaths(cluster.record)
            await cluster.backend.start(cluster.record)
            seen = cluster.backend.observe(cluster.record)
            if cluster.backend.has_agent and (seen is None or seen.has_head):
                await self._until_it_has_its_workers()
        except (RayplexError, OSError) as error:
            # A head takes a moment to end, and whoever asked for this start may have been quicker.
            if had_head and cluster.backend.head_has_ended(cluster.record):
                return await self._start()
            cluster.start_failure = str(error)
        event = cluster.start_failure or ("Ready." if cluster.backend.has_agent else "")
        return await self.change(None, event, only_in=phase, phase=ClusterStatus.READY)

    async def _stop(self) -> None:
        await self._end_jobs()
        await self._keep_diagnostics_if_possible()
        await self._end_processes()
        await self.change(None, only_in=ClusterStatus.STOPPING, phase=ClusterStatus.SUSPENDED)

    async def _delete(self) -> None:
        cluster = self.cluster
        if not cluster.record.attached:
            await self._end_jobs()
            await self._keep_diagnostics()
            await self._end_processes()
        await cluster.jobs.cancel_queue()
        await cluster.backend.delete(cluster.record)
        await self._forget(cluster)

    async def _end_jobs(self) -> None:
        # A server that has only just started must first learn how its jobs have fared.
        if self.cluster.jobs.running():
            with contextlib.suppress(UnavailableError):
                await self.cluster.connection.require()
        await self.cluster.jobs.interrupt_all()

    async def _end_processes(self) -> None:
        await self.cluster.backend.stop(self.cluster.record)
        await self._contact.note_ray_ended()

    async def _keep_diagnostics(self) -> None:
        record = self.cluster.record
        await diagnostics.keep(self._services, record.uid, await self.cluster.backend.node_logs(record))

    async def _keep_diagnostics_if_possible(self) -> None:
        try:
            await self._keep_diagnostics()
        except UnavailableError as error:
            logger.warning("The node logs of %s are lost: %s", self.cluster.record.name, error)

    async def _until_it_has_its_workers(self) -> None:
        cluster, deadline = self.cluster, time.monotonic() + NODES_TIMEOUT_S
        while not cluster.has_its_workers():
            if cluster.backend.head_has_ended(cluster.record):
                raise UnavailableError("The head ended while the cluster started.")
            if time.monotonic() > deadline:
                raise UnavailableError(f"Not all workers joined the cluster within {NODES_TIMEOUT_S} s.")
            await cluster.partition.tagging.changed.wait(0.1)

    async def _leave_when_gone(self) -> None:
        cluster = self.cluster
        await cluster.changed.until(lambda: (seen := cluster.backend.observe(cluster.record)) and seen.gone)
        await self.change(None, "Its RayCluster has been deleted.", phase=ClusterStatus.DELETING)

    async def _suspend_when_idle(self) -> None:
        cluster, board = self.cluster, self.cluster.desk.board
        signals = (cluster.changed, cluster.desk.changed)

        def idle_for() -> float | None:
            ready = cluster.record.phase is ClusterStatus.READY and cluster.connection.now
            return (
                cluster.record.spec.idle_suspend_s
                if ready and not (board.jobs or board.running_in or board.nodes.busy)
                else None
            )

        while True:
            await until_any(signals, idle_for)
            seconds = idle_for()
            if seconds and not await until_any(signals, lambda: not idle_for(), seconds) and idle_for():
                await self.stop(
                    None, keep_queue=True, news=f"Suspended after being idle for {wording.duration(seconds)}."
                )
