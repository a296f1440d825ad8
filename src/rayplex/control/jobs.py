"""What users do with the jobs of one cluster."""

import asyncio
import contextlib
import secrets
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from weakref import WeakValueDictionary

from rayplex.control.agent_link import Connection
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.desk import Desk, Targets
from rayplex.control.locks import Locks
from rayplex.control.loops import Background
from rayplex.control.partition import Partition
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.control.supervision import RAY_ENDED, Supervision
from rayplex.core import admission, runtime_envs
from rayplex.core.access import Rights
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import Cluster
from rayplex.core.errors import ConflictError, NotFoundError, UnavailableError
from rayplex.core.jobs import BY_SHUTDOWN, BY_SHUTDOWN_IN_QUEUE, BY_USER, Job, JobRequest, JobStatus, Stop
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling import reasons
from rayplex.core.scheduling.outcome import Outcome
from rayplex.core.tree import Kind
from rayplex.signals import Signal
from rayplex.store import jobs as stored_jobs

SHUTDOWN_GRACE_S = 10
_PAGE = 250


class Jobs:
    """A `scope` is the virtual cluster that an endpoint is bound to; jobs sent elsewhere do not exist for it."""

    def __init__(
        self, cluster: Cluster, services: Services, connection: Connection, desk: Desk, partition: Partition
    ) -> None:
        self.refusal: str | None = None
        """Why none can be submitted at present."""
        self._cluster = cluster
        self._cluster_uid = cluster.uid
        self._workspace = cluster.workspace
        self._services = services
        self._database = services.database
        self._connection = connection
        self._desk = desk
        self._board = desk.board
        self._partition = partition
        self._supervisions: dict[str, Supervision] = {}
        self._signals: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self._naming = Locks()
        self._last_arrival_ns = 0
        self._background = Background()
        desk.listeners.append(self._act_on)

    def adopt(self) -> None:
        for job in self._board.jobs.values():
            self._supervise(job)

    async def close(self) -> None:
        """Stop following jobs. They go on running."""
        await self._background.close()

    def require_open_to_users(self) -> None:
        if self._cluster.run_uid:
            raise ConflictError(f"The cluster {self._cluster.name} is RayJob-managed, and is only for its own run.")

    async def submit(
        self,
        rights: Rights,
        request: JobRequest,
        scope: str | None = None,
        key: str | None = None,
        of_a_run: Mapping[str, str] | None = None,
    ) -> Job:
        """The job is on disk when this returns. The same `key` again returns the same job.

        `of_a_run` has the digests of a run's packages.
        """
        request, user = admission.normalise(request, scope), rights.user.name
        rights.require_use(request.virtual_cluster_id or PRIMARY)
        packages = dict(of_a_run or {})
        if of_a_run is None:
            self.require_open_to_users()
            await self._services.secrets.require(rights.user, self._workspace, request.secrets)
            for name in runtime_envs.uploaded_packages(request.runtime_env):
                packages[name] = await self._services.packages.require(self._workspace, name, now_ms())
        await self._connection.require()
        async with contextlib.AsyncExitStack() as names:
            if key is not None:
                await names.enter_async_context(self._naming((user, key)))
                if earlier := await self._database.run(stored_jobs.by_idempotency_key, self._cluster_uid, user, key):
                    if earlier.request != request:
                        raise ConflictError(f"The idempotency key was used for another job, {earlier.submission_id}.")
                    return earlier
            if request.submission_id:
                await names.enter_async_context(self._naming(request.submission_id))
                if await self.find(request.submission_id):
                    raise ConflictError(
                        f"Job with submission_id {request.submission_id} already exists. Use another id."
                    )
            job = self._admit(request, packages, user, key)
            await self._desk.stored(
                None if of_a_run else rights.did("job.submit", job.submission_id, to=job.submitted_to)
            )
        return self._board.jobs.get(job.submission_id, job)

    async def get(self, rights: Rights, job_id: str, scope: str | None = None) -> Job:
        """`job_id` is a submission id or, as in Ray, the id that Ray gave the driver."""
        job = await self.find(job_id)
        job = job or await self._database.run(stored_jobs.by_ray_job_id, self._cluster_uid, job_id)
        if job is None or scope not in (None, job.submitted_to) or not rights.sees_job(job):
            raise NotFoundError(f"Job {job_id} does not exist.")
        return job

    async def newest(
        self,
        rights: Rights,
        scope: str | None,
        limit: int,
        status: JobStatus | None = None,
        before: str | None = None,
    ) -> list[Job]:
        """`before` is the last job of the previous page."""
        before_ns = None if before is None else (await self.get(rights, before)).submitted_ns
        return await self._database.run(
            stored_jobs.newest, self._cluster_uid, scope, status, before_ns, limit, rights, rights.hidden()
        )

    async def all(self, rights: Rights, scope: str | None) -> AsyncIterator[list[Job]]:
        """The newest first, in pages, between which the database is free for others."""
        uid, before_ns, hidden = self._cluster_uid, None, rights.hidden()
        while page := await self._database.run(stored_jobs.newest, uid, scope, None, before_ns, _PAGE, rights, hidden):
            yield page
            before_ns = page[-1].submitted_ns

    def message(self, job: Job) -> str | None:
        return (
            reasons.status_message(self._board, self.latest(job) or job) if self.latest(job) else job.progress.message
        )

    def why(self, job: Job) -> reasons.Why:
        scheduler = self._desk.scheduler.at(now_ms())
        return reasons.why(self._board, scheduler.standings, self.latest(job) or job)

    async def stop(self, rights: Rights, job: Job) -> bool:
        """Whether it was still unfinished. A job that had started ends a moment later."""
        rights.require_control(job)
        return await self.end(job, BY_USER, rights.did("job.stop", job.submission_id))

    async def end(self, job: Job, stop: Stop, entry: Entry | None = None) -> bool:
        if not self.latest(job):
            return False
        self._desk.for_request().stop(job.submission_id, stop)
        await self._desk.stored(entry)
        return True

    async def change(self, rights: Rights, job: Job, held: bool | None, priority: int | None) -> Job:
        rights.require_control(job)
        latest = self.latest(job)
        if latest is None or (held and not latest.queued):
            raise ConflictError(
                f"Job {job.submission_id} has {'started' if latest else 'finished'}, so it is too late for that."
            )
        if priority is not None:
            admission.checked_priority(self._board.tree.get(job.submitted_to), priority)
        self._desk.for_request().change(job.submission_id, held, priority)
        await self._desk.stored(rights.did("job.change", job.submission_id, held=held, priority=priority))
        return await self.find(job.submission_id) or job

    async def wait(self, job: Job, timeout: float) -> Job:
        """The job once it has finished, or as it is after `timeout` seconds."""
        await self.signal(job).until(lambda: not self.latest(job), timeout)
        return await self.find(job.submission_id) or job

    async def delete(self, rights: Rights, job: Job) -> None:
        """A queued job is cancelled."""
        rights.require_control(job)
        if (latest := self.latest(job)) and not latest.queued:
            raise ConflictError(
                f"Job {job.submission_id} is {latest.progress.status.value}. Stop it before deleting it."
            )
        await self.end(job, BY_USER)
        await self._desk.stored()
        await record(self._database, rights.did("job.delete", job.submission_id), stored_jobs.remove, job.uid)
        self._services.logs.remove(job.uid)

    async def log(self, job: Job, offset: int = 0, follow: bool = False) -> AsyncIterator[bytes]:
        signal = self.signal(job)
        while True:
            if chunk := self._services.logs.read(job.uid, offset):
                offset += len(chunk)
                yield chunk
                await asyncio.sleep(0)
            elif follow and self.latest(job):
                await signal.wait()
            else:
                return

    def log_size(self, job: Job) -> int:
        return self._services.logs.size(job.uid)

    def running(self) -> list[Job]:
        return [job for each in self._supervisions.values() if (job := each.job)]

    def packages(self) -> Iterator[str]:
        """The digests that unfinished jobs need."""
        return (digest for job in self._board.jobs.values() for digest in job.packages.values())

    async def cancel_queue(self) -> None:
        for job in [each for each in self._board.jobs.values() if each.queued]:
            self._desk.now().stop(job.submission_id, BY_SHUTDOWN_IN_QUEUE)
        await self._desk.stored()

    async def interrupt_all(self) -> None:
        """Stop the running jobs because the cluster is about to stop, and give each the time to hand over its log."""
        for job in list(self._board.jobs.values()):
            if job.running:
                self._desk.now().stop(job.submission_id, BY_SHUTDOWN)
        await self._desk.stored()
        if self._connection.now:
            await self._desk.changed.until(lambda: not self.running(), SHUTDOWN_GRACE_S)

    def fail_running(self) -> None:
        for supervision in list(self._supervisions.values()):
            supervision.fail(RAY_ENDED)

    def _admit(self, request: JobRequest, packages: dict[str, str], user: str, key: str | None) -> Job:
        if self.refusal:
            raise UnavailableError(self.refusal)
        scheduler = self._desk.for_request()
        terms = admission.terms_for(self._board, request)
        self._last_arrival_ns = max(now_ns(), self._last_arrival_ns + 1)
        submission_id = request.submission_id or f"raysubmit_{secrets.token_hex(8)}"
        job = Job(
            uuid.uuid4().hex,
            submission_id,
            user,
            request,
            terms,
            packages,
            self._last_arrival_ns,
            self._board.now_ms,
            request.hold,
        )
        if (
            terms.nodes
            and (taken := self._board.tree.clusters.get(job.virtual_cluster_id))
            and taken.kind is not Kind.JOB
        ):
            raise ConflictError(f"The virtual cluster {taken.id} already exists. Use another submission id.")
        scheduler.submit(job, key)
        return job

    async def find(self, submission_id: str) -> Job | None:
        if submission_id not in self._board.jobs:
            # It may have ended an instant ago.
            with contextlib.suppress(UnavailableError):
                await self._desk.stored()
        job = self._board.jobs.get(submission_id)
        return job or await self._database.run(stored_jobs.by_submission_id, self._cluster_uid, submission_id)

    def latest(self, job: Job) -> Job | None:
        """None if it has finished."""
        latest = self._board.jobs.get(job.submission_id)
        return latest if latest and latest.uid == job.uid else None

    def signal(self, job: Job) -> Signal:
        """Notified when the job has changed on disk, or its log has grown."""
        return self._signals.setdefault(job.uid, Signal())

    def _act_on(self, outcome: Outcome, _: Targets) -> None:
        for job in outcome.jobs.values():
            if (supervision := self._supervise(job)) and job.stop:
                self._background.spawn(supervision.pass_on_stop())
            if signal := self._signals.get(job.uid):
                signal.notify()

    def _supervise(self, job: Job) -> Supervision | None:
        if (attempt := job.running) is None:
            return None
        key = attempt.ray_submission_id
        if key not in self._supervisions:
            around = (self._workspace, self._services, self._connection, self._desk, self._partition)
            self._supervisions[key] = Supervision(job, attempt, *around, self.signal(job))
            self._background.persist(self._supervisions[key].run).add_done_callback(
                lambda _: self._supervisions.pop(key)
            )
        return self._supervisions[key]
