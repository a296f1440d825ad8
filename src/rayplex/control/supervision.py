"""Sees one job through: hands it to Ray, copies its log out, and stores each step."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from rayplex.control.agent_link import Connected, Connection
from rayplex.control.clock import now_ms
from rayplex.control.partition import Partition
from rayplex.core import jobs, runtime_envs
from rayplex.core.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from rayplex.core.jobs import Job, JobStatus, StopCause
from rayplex.signals import Signal
from rayplex.store import jobs as stored_jobs
from rayplex.store.database import Database
from rayplex.store.logs import LogStore
from rayplex.store.packages import PackageStore

RETRY_S = 0.5
RAY_ENDED = "The Ray cluster ended while the job ran."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stores:
    database: Database
    packages: PackageStore
    logs: LogStore


class Supervision:
    """Everything here can be repeated, so a new server simply starts it again for each unfinished job."""

    def __init__(self, job: Job, stores: Stores, connection: Connection, partition: Partition) -> None:
        self.job = job
        self.changed = Signal()
        """The job or its log."""
        self._stores = stores
        self._connection = connection
        self._partition = partition
        self._lock = asyncio.Lock()
        self._stop_taken = False
        partition.job_began(job.virtual_cluster_id)

    async def run(self) -> None:
        while not self.job.finished:
            try:
                if connected := self._connection.now:
                    await self._follow(connected)
            except (InvalidError, NotFoundError, ConflictError) as error:
                await self.fail(str(error))
            except UnavailableError as error:
                logger.warning("Job %s: %s", self.job.submission_id, error)
            except Exception:
                logger.exception("Job %s could not be followed; trying again", self.job.submission_id)
            if not self.job.finished:
                await self._connection.changed.wait(RETRY_S)

    async def stop(self, cause: StopCause) -> None:
        await self._save(lambda job: job if job.finished or job.stop_cause else replace(job, stop_cause=cause))
        if connected := self._connection.now:
            with contextlib.suppress(UnavailableError):
                await self._pass_on_stop(connected)

    async def fail(self, reason: str) -> None:
        await self._save(lambda job: jobs.fail(job, reason, now_ms()))

    async def _follow(self, connected: Connected) -> None:
        agent, attempt, logs = connected.agent, self.job.attempt, self._stores.logs
        if attempt.ray_session != connected.ray.session:
            raise ConflictError(RAY_ENDED)
        if self.job.stop_cause and not await agent.stop(attempt):
            raise ConflictError("The job was stopped before it reached Ray.")
        if self.job.progress.status is JobStatus.PENDING:
            await self._submit(connected)
        tenant = self._partition.tenant(self.job.virtual_cluster_id)
        async for item in agent.follow(attempt, tenant, logs.size(self.job.uid)):
            await self._pass_on_stop(connected)
            if isinstance(item, bytes):
                logs.append(self.job.uid, item)
                self.changed.notify()
                continue
            if item.status.finished:
                await asyncio.to_thread(logs.flush, self.job.uid)
            await self._advance(item)

    async def _pass_on_stop(self, connected: Connected) -> None:
        """Tried at every sign of life from the job, until Ray has taken it."""
        if self.job.stop_cause and not self._stop_taken:
            self._stop_taken = await connected.agent.stop(self.job.attempt)

    async def _advance(self, progress: jobs.Progress) -> None:
        await self._save(lambda job: jobs.advance(job, progress, now_ms()))

    async def _submit(self, connected: Connected) -> None:
        job = self.job
        for name, digest in job.packages.items():
            await connected.agent.deliver_package(
                runtime_envs.delivered_name(name, digest), self._stores.packages.path(digest)
            )
        request = {
            **{name: value for name, value in vars(job.request).items() if name.startswith("entrypoint") and value},
            "runtime_env": runtime_envs.as_delivered(job.request.runtime_env, job.packages),
            "metadata": {"job_name": job.submission_id, **job.request.metadata},
        }
        await connected.agent.submit(job.attempt, self._partition.tenant(job.virtual_cluster_id), request)

    async def _save(self, step: Callable[[Job], Job]) -> None:
        async with self._lock:
            job = step(self.job)
            if job == self.job:
                return
            await self._stores.database.run(stored_jobs.save, job)
            self.job = job
            if job.finished:
                self._partition.job_ended(job.virtual_cluster_id)
            self.changed.notify()
