"""Sees one run through, from its cluster to its cleanup. Every step can be repeated by a new server."""

import asyncio
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rayplex.control.clock import now_ms
from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.core import runs
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import Cluster, ClusterStatus
from rayplex.core.errors import QuotaError, RayplexError, UnavailableError
from rayplex.core.jobs import BY_USER, Job, Stop, StopCause
from rayplex.core.rayjobs.cleanup import Deletion
from rayplex.core.runs import Ending, Phase, Reason, Run
from rayplex.signals import Signal, until_any
from rayplex.store import tasks

RETRY_S = 0.5
STOPPED = Ending(Reason.STOPPED, "The run was stopped.")

Result = tuple[Job | None, Ending | None]


def log_key(run: Run, attempt: int) -> str:
    return f"runs/{run.uid}/{attempt}.log"


class RunDriver:
    def __init__(
        self, run: Run, services: Services, clusters: Clusters, turn: Signal, is_held_up: Callable[[Run], bool]
    ) -> None:
        """`turn` is notified whenever any run finishes, which may end what a queued one `is_held_up` by."""
        self.run = run
        self.changed = Signal()
        self.job: Job | None = None
        """Of the attempt, until its log has been archived."""
        self.waiting_for: str | None = None
        self._services = services
        self._clusters = clusters
        self._turn = turn
        self._is_held_up = is_held_up
        self._saving = asyncio.Lock()

    @property
    def cluster(self) -> LiveCluster | None:
        return self._clusters.with_uid(self.run.cluster_uid)

    async def change(self, changed: Callable[[Run], Run], entry: Entry | None = None) -> None:
        async with self._saving:
            if (new := changed(self.run)) != self.run:
                await record(self._services.database, entry, tasks.put_run, new)
                self.job = self.job if len(new.log_sizes) < new.attempt else None
                self.run = new
                self.changed.notify()
                if new.finished:
                    self._turn.notify()

    async def stop(self, ending: Ending, entry: Entry | None) -> None:
        await self.change(lambda run: runs.ask_to_end(run, ending), entry)

    async def drive(self) -> None:
        while not (run := self.run).finished:
            if run.phase in (Phase.INITIALIZING, Phase.RUNNING):
                await self._attempt()
                continue
            if run.phase in (Phase.RETRYING, Phase.SUSPENDING):
                await self._clusters.discard(run.cluster_uid, wait=True)
            await until_any([self.changed, self._turn], self._can_proceed)
            await self.change(lambda run: runs.proceed(run, uuid.uuid4().hex, now_ms()))
        await self._clean_up()

    def _can_proceed(self) -> bool:
        run = self.run
        waits = (run.phase is Phase.QUEUED and self._is_held_up(run)) or (run.phase is Phase.SUSPENDED and run.suspend)
        return run.ending is not None or not waits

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
                hint = " `rayplex cluster cleanup` frees those of finished runs." * isinstance(error, QuotaError)
                self.waiting_for = f"{error}{hint}"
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
            new = Cluster(
                str(run.cluster_uid), run.workspace, str(run.cluster), spec, ClusterStatus.CREATING, run_uid=run.uid
            )
            cluster = await self._clusters.add(new, None)
        if cluster.record.starting:
            self.waiting_for = f"The cluster {run.cluster} is starting."
            await self._until([cluster.changed], lambda: not cluster.record.starting)
        elif not (ending := _why_down(cluster)):
            request = replace(
                run.version.definition.job_request(run.submission_id),
                secrets_of=run.version.user,
                secret_owners=run.version.secret_owners,
            )
            if not self._services.people.exists(run.user):
                return Ending(
                    Reason.SUBMISSION_FAILED, f"It was to run as {run.user}, who has been deleted. Publish it again."
                )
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
    if cluster.head_lost or (cluster.start_failure and not cluster.has_its_workers()):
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
