"""Sees a run through as jobs in our queue: on a Standalone cluster, or on local ones that are made for it."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rayplex.control.clock import now_ms
from rayplex.control.cluster import LiveCluster
from rayplex.control.run_driver import RunDriver, log_key
from rayplex.core import runs
from rayplex.core.errors import QuotaError, RayplexError, UnavailableError
from rayplex.core.jobs import BY_USER, Job, Stop, StopCause
from rayplex.core.rayjobs.cleanup import Deletion
from rayplex.core.runs import Ending, Phase, Reason
from rayplex.signals import Signal, until_any

RETRY_S = 0.5

Result = tuple[Job | None, Ending | None]


class JobDriver(RunDriver):
    job: Job | None = None
    """Of the latest attempt."""

    @property
    def live_log(self) -> str | None:
        return self.job.uid if self.job and len(self.run.log_sizes) < self.run.attempt else None

    async def until_more_log(self, timeout: float) -> None:
        job, cluster = self.job, self.cluster
        await (cluster.jobs.signal(job) if job and cluster and cluster.jobs.latest(job) else self.changed).wait(timeout)

    def message(self) -> str | None:
        if self.job and self.live_log and (cluster := self.cluster) and not self.waiting_for:
            return cluster.jobs.message(self.job)
        return super().message()

    async def drive(self) -> None:
        while not (run := self.run).finished:
            if run.phase in (Phase.INITIALIZING, Phase.RUNNING):
                await self._attempt()
                continue
            if run.phase in (Phase.RETRYING, Phase.SUSPENDING):
                await self._clusters.discard(run.cluster_uid, wait=True)
            await until_any([self.changed, self._turn], self._can_proceed)
            self.job = None
            await self.change(lambda run: runs.proceed(run, uuid.uuid4().hex, now_ms()))
        await self._clean_up()

    async def _attempt(self) -> None:
        job, ending = await self._execute()
        size = self._services.logs.size(job.uid) if job else 0
        if job and size:
            self.waiting_for = "Its log is being archived."
            await self._services.archive.put(log_key(self.run, self.run.attempt), self._services.logs.path(job.uid))
        self.waiting_for = None
        await self.change(lambda run: runs.conclude(run, job.progress.status if job else None, ending, size, now_ms()))

    async def _execute(self) -> Result:
        cluster = self.cluster
        self.job = await cluster.jobs.find(self.run.submission_id) if cluster else None
        if self.job is None and self.run.job_status:
            return None, Ending(Reason.STOPPED, "Its job was deleted.")
        while self.job is None:
            if await self._is_interrupted():
                return None, None
            try:
                if ending := await self._submit_when_ready():
                    return None, ending
            except (QuotaError, UnavailableError) as error:
                self._wait_because(error)
                await self.changed.wait(RETRY_S)
            except RayplexError as error:
                return None, Ending(Reason.SUBMISSION_FAILED, str(error))
        self.waiting_for, cluster = None, self.cluster
        assert cluster is not None, "a cluster is not deleted under a run"
        return await self._follow(cluster, self.job)

    async def _submit_when_ready(self) -> Ending | None:
        """Waits only until something changes."""
        run, spec = self.run, self.run.version.definition.managed
        if (cluster := self.cluster) is None:
            if spec is None or await self._clusters.has_existed(str(run.cluster_uid)):
                return Ending(Reason.CLUSTER_STOPPED, f"The cluster {run.cluster} was deleted.")
            cluster = await self._add_cluster()
        if cluster.record.starting:
            self.waiting_for = f"The cluster {run.cluster} is starting."
            await self._until([cluster.changed], lambda: not cluster.record.starting)
        elif not (ending := _why_down(cluster)):
            request = replace(
                run.version.definition.job_request(run.submission_id),
                secrets_of=run.version.user,
                secret_owners=run.version.secret_owners,
            )
            self._require_its_user()
            rights = cluster.rights(self._services.people.named(run.user))
            self.job = await cluster.jobs.submit(rights, request, of_a_run=run.version.packages)
        else:
            return ending
        return None

    async def _follow(self, cluster: LiveCluster, job: Job) -> Result:
        jobs = cluster.jobs
        while latest := jobs.latest(job):
            await self.change(partial(runs.with_job_status, status=latest.progress.status))
            if await self._is_interrupted():
                await jobs.end(job, _as_stop(self.run.ending))
                await jobs.signal(job).until(lambda: not jobs.latest(job))
            elif ending := _why_stranded(cluster, latest):
                await self.stop(ending, None)
            else:
                await self._until([cluster.changed, jobs.signal(job)], partial(_has_moved_on, cluster, latest))
        ended = await jobs.find(job.submission_id)
        if ended is None:
            return None, Ending(Reason.STOPPED, "Its job was deleted.")
        return ended, runs.ending_of(ended)

    async def _is_interrupted(self) -> bool:
        if (deadline := self.run.deadline) and deadline[0] <= now_ms():
            await self.stop(deadline[1], None)
        return self.run.ending is not None

    async def _until(self, signals: list[Signal], condition: Callable[[], object]) -> None:
        """Or until the run is to be interrupted."""
        timeout = (self.run.deadline[0] - now_ms() + 1) / 1000 if self.run.deadline else None
        await until_any([*signals, self.changed], lambda: condition() or self.run.ending, timeout)

    async def _clean_up(self) -> None:
        for due_ms, deletion in self.run.deletions:
            if await self.changed.until(lambda: self.run.cleaned_up, max(due_ms - now_ms(), 0) / 1000):
                break
            if deletion is Deletion.WORKERS:
                await self._clusters.discard_workers(self.run.cluster_uid)
            else:
                await self._clusters.discard(self.run.cluster_uid)
                break
        if self.run.deletions:
            await self.change(lambda run: replace(run, cleaned_up=True))


def _why_down(cluster: LiveCluster) -> Ending | None:
    name = cluster.record.name
    if cluster.record.halting:
        return Ending(Reason.CLUSTER_STOPPED, f"The cluster {name} was stopped.")
    stays_headless = cluster.head_lost and not cluster.backend.restarts_head
    if stays_headless or (cluster.start_failure and not cluster.has_its_workers()):
        return Ending(Reason.SUBMISSION_FAILED, cluster.start_failure or f"The cluster {name} has lost its head.")
    return None


def _why_stranded(cluster: LiveCluster, job: Job) -> Ending | None:
    """Whoever stops a Standalone cluster says what becomes of its queue."""
    return _why_down(cluster) if job.queued and (cluster.record.run_uid or not cluster.record.halting) else None


def _has_moved_on(cluster: LiveCluster, job: Job) -> bool:
    return cluster.jobs.latest(job) != job or _why_stranded(cluster, job) is not None


def _as_stop(ending: Ending | None) -> Stop:
    return (
        BY_USER
        if ending is None or ending.reason in (Reason.STOPPED, Reason.SUSPENDED)
        else Stop(StopCause.TIME_LIMIT, ending.message)
    )
