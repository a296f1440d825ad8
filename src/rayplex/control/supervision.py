"""Sees one attempt through: hands it to Ray, copies its log out, and tells the scheduler of each step."""

import asyncio
import contextlib
import logging
from typing import Any

from rayplex.control.agent_link import Connected, Connection
from rayplex.control.desk import Desk
from rayplex.control.partition import Partition
from rayplex.control.services import Services
from rayplex.core import jobs, runtime_envs
from rayplex.core.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError, UnavailableError
from rayplex.core.jobs import Attempt, Job, JobStatus, Progress, StopCause
from rayplex.core.scheduling import wishes
from rayplex.signals import Signal

RETRY_S = 0.5
TAGS_TIMEOUT_S = 10
DEATH_NOTICE_S = 1.5
"""How long after a job has failed we may still learn that a node had died under it."""
RAY_ENDED = "The Ray cluster ended while the job ran."

logger = logging.getLogger(__name__)


class Supervision:
    """Everything here can be repeated, so a new server simply starts it again for each running job."""

    def __init__(
        self,
        job: Job,
        attempt: Attempt,
        workspace: str,
        services: Services,
        connection: Connection,
        desk: Desk,
        partition: Partition,
        logged: Signal,
    ) -> None:
        self.attempt = attempt
        self._job = job
        self._workspace = workspace
        self._services = services
        self._connection = connection
        self._desk = desk
        self._partition = partition
        self._logged = logged
        self._stop_taken = False

    @property
    def job(self) -> Job | None:
        """None once the attempt is over."""
        job = self._desk.board.jobs.get(self._job.submission_id)
        return (
            job
            if job and job.uid == self._job.uid and job.running and job.running.number == self.attempt.number
            else None
        )

    async def run(self) -> None:
        while job := self.job:
            try:
                if connected := self._connection.now:
                    await self._follow(job, connected)
            except (InvalidError, NotFoundError, ConflictError, ForbiddenError) as error:
                self.fail(str(error))
            except UnavailableError as error:
                logger.warning("Job %s: %s", job.submission_id, error)
            if self.job:
                await self._connection.changed.wait(RETRY_S)

    def fail(self, reason: str) -> None:
        if job := self.job:
            self._advance(jobs.failure(job, reason), lost=reason if reason == RAY_ENDED else None)

    async def pass_on_stop(self) -> None:
        """Tried at every sign of life from the job, until Ray has taken it."""
        job, connected = self.job, self._connection.now
        if job and job.stop and connected and not self._stop_taken:
            with contextlib.suppress(UnavailableError):
                self._stop_taken = await connected.agent.stop(self.attempt, self._grace_s(job))

    async def _follow(self, job: Job, connected: Connected) -> None:
        agent, logs, tagging = connected.agent, self._services.logs, self._partition.tagging
        if self.attempt.ray_session != connected.ray.session:
            raise ConflictError(RAY_ENDED)
        if job.stop and not await agent.stop(self.attempt, self._grace_s(job)):
            raise ConflictError("The job was stopped before it reached Ray.")
        request, secrets = None, {}
        if job.progress.status is JobStatus.PENDING:
            await tagging.changed.until(
                lambda: not self.job or tagging.is_tagged(job.virtual_cluster_id), TAGS_TIMEOUT_S
            )
            request = await self._prepare(job, connected)
            user = self._services.people.named(job.request.secrets_of or job.user)
            secrets = await self._services.secrets.values(
                user, self._workspace, job.request.secrets, job.request.secret_owners
            )
        tenant = self._partition.tenant(job.virtual_cluster_id)
        may_get = wishes.within_reach(self._desk.board, job.virtual_cluster_id)
        async for item in agent.run(
            self.attempt, tenant, request, secrets, logs.size(job.uid) - job.log_start, may_get
        ):
            await self.pass_on_stop()
            if not self.job:
                return
            if isinstance(item, bytes):
                logs.append(job.uid, item)
                self._logged.notify()
                continue
            if item.status.finished:
                await self._wind_up(item, connected)
            self._advance(item)

    async def _wind_up(self, end: Progress, connected: Connected) -> None:
        scheduler = self._desk.scheduler
        if self._services.logs.size(self._job.uid):
            await asyncio.to_thread(self._services.logs.flush, self._job.uid)
        if (failed := self.job) and end.status is JobStatus.FAILED and failed.may_retry and not failed.stop:
            await self._desk.changed.until(lambda: scheduler.loss_under(failed), DEATH_NOTICE_S)
        # What the attempt left behind would keep its nodes, and its names, from the next.
        if (job := self.job) and scheduler.after(job, end, 0).queued:
            await connected.agent.reap([self.attempt.ray_submission_id])

    def _advance(self, progress: Progress, lost: str | None = None) -> None:
        if (job := self.job) and progress != job.progress:
            log_size = self._services.logs.size(job.uid) if progress.status.finished else 0
            self._desk.now().advance(job.submission_id, progress, log_size, lost)

    async def _prepare(self, job: Job, connected: Connected) -> dict[str, Any]:
        """Deliver its packages, and return what Ray is to be given."""
        for name, digest in job.packages.items():
            await connected.agent.deliver_package(
                runtime_envs.delivered_name(name, digest), self._services.packages.path(digest)
            )
        return {
            **job.request.entrypoint_fields(),
            "runtime_env": runtime_envs.as_delivered(job.request.runtime_env, job.packages),
            "metadata": {"job_name": job.submission_id, **job.request.metadata},
        }

    def _grace_s(self, job: Job) -> float | None:
        """None leaves it at Ray's three seconds. A job cannot choose for how long it keeps others waiting."""
        cause, own = job.stop and job.stop.cause, job.terms.grace_period_s
        if cause is StopCause.DISPLACED:
            return min(own, self._partition.tree.get(job.submitted_to).policy.grace_period_s)
        return own if cause is StopCause.TIME_LIMIT else None
