"""What users do with the jobs of one cluster."""

import asyncio
import contextlib
import secrets
import uuid
from collections.abc import AsyncIterator, Coroutine
from weakref import WeakValueDictionary

from rayplex.control.agent_link import Connection
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.desk import Desk, Targets
from rayplex.control.partition import Partition
from rayplex.control.supervision import RAY_ENDED, Stores, Supervision
from rayplex.core import admission, runtime_envs
from rayplex.core.clusters import Cluster
from rayplex.core.errors import ConflictError, NotFoundError, UnavailableError
from rayplex.core.jobs import BY_SHUTDOWN, BY_USER, Job, JobRequest, JobStatus
from rayplex.core.names import invalid
from rayplex.core.scheduling import reasons
from rayplex.core.scheduling.outcome import Outcome
from rayplex.core.tree import Kind
from rayplex.signals import Signal
from rayplex.store import jobs as stored_jobs

SHUTDOWN_GRACE_S = 10


class Jobs:
    """A `scope` is the virtual cluster that an endpoint is bound to; jobs sent elsewhere do not exist for it."""

    def __init__(
        self, cluster: Cluster, stores: Stores, connection: Connection, desk: Desk, partition: Partition
    ) -> None:
        self._cluster_uid = cluster.uid
        self._workspace = cluster.workspace
        self._stores = stores
        self._database = stores.database
        self._connection = connection
        self._desk = desk
        self._board = desk.board
        self._partition = partition
        self._supervisions: dict[str, Supervision] = {}
        self._signals: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        """A job has changed on disk, or its log has grown."""
        self._naming: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._last_arrival_ns = 0
        self._tasks: set[asyncio.Task[None]] = set()
        desk.listeners.append(self._act_on)

    def adopt(self) -> None:
        for job in self._board.jobs.values():
            self._supervise(job)

    async def close(self) -> None:
        """Stop following jobs. They go on running."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def submit(self, request: JobRequest, user: str, scope: str | None = None, key: str | None = None) -> Job:
        """The job is on disk when this returns. The same `key` again returns the same job."""
        request = admission.normalise(request, scope)
        packages = {name: await self._digest(name) for name in runtime_envs.uploaded_packages(request.runtime_env)}
        await self._connection.require()
        async with contextlib.AsyncExitStack() as names:
            if key is not None:
                await names.enter_async_context(self._naming.setdefault((user, key), asyncio.Lock()))
                if earlier := await self._database.run(stored_jobs.by_idempotency_key, self._cluster_uid, user, key):
                    if earlier.request != request:
                        raise ConflictError(f"The idempotency key was used for another job, {earlier.submission_id}.")
                    return earlier
            if request.submission_id:
                await names.enter_async_context(self._naming.setdefault(request.submission_id, asyncio.Lock()))
                if await self._by_submission_id(request.submission_id):
                    raise ConflictError(
                        f"Job with submission_id {request.submission_id} already exists. Use another id."
                    )
            job = self._admit(request, packages, user, key)
            await self._desk.stored()
        return self._board.jobs.get(job.submission_id, job)

    async def get(self, job_id: str, scope: str | None = None) -> Job:
        """`job_id` is a submission id or, as in Ray, the id that Ray gave the driver."""
        job = await self._by_submission_id(job_id)
        job = job or await self._database.run(stored_jobs.by_ray_job_id, self._cluster_uid, job_id)
        if job is None or scope not in (None, job.submitted_to):
            raise NotFoundError(f"Job {job_id} does not exist.")
        return job

    async def newest(
        self, scope: str | None, limit: int | None, status: JobStatus | None = None, before: str | None = None
    ) -> list[Job]:
        """`before` is the last job of the previous page."""
        before_ns = None if before is None else (await self.get(before)).submitted_ns
        return await self._database.run(stored_jobs.newest, self._cluster_uid, scope, status, before_ns, limit)

    def message(self, job: Job) -> str | None:
        return (
            reasons.status_message(self._board, self._latest(job) or job) if self._latest(job) else job.progress.message
        )

    def why(self, job: Job) -> reasons.Why:
        scheduler = self._desk.scheduler.at(now_ms())
        return reasons.why(self._board, scheduler.standings, self._latest(job) or job)

    async def stop(self, job: Job) -> bool:
        """Whether it was still unfinished. A job that had started ends a moment later."""
        if not self._latest(job):
            return False
        self._desk.for_request().stop(job.submission_id, BY_USER)
        await self._desk.stored()
        return True

    async def change(self, job: Job, held: bool | None, priority: int | None) -> Job:
        latest = self._latest(job)
        if latest is None or (held and not latest.queued):
            raise ConflictError(
                f"Job {job.submission_id} has {'started' if latest else 'finished'}, so it is too late for that."
            )
        if priority is not None:
            admission.checked_priority(self._board.tree.get(job.submitted_to), priority)
        self._desk.for_request().change(job.submission_id, held, priority)
        await self._desk.stored()
        return await self.get(job.submission_id)

    async def wait(self, job: Job, timeout: float) -> Job:
        """The job once it has finished, or as it is after `timeout` seconds."""
        await self._signal(job).until(lambda: not self._latest(job), timeout)
        return await self.get(job.submission_id)

    async def delete(self, job: Job) -> None:
        """A queued job is cancelled."""
        if (latest := self._latest(job)) and not latest.queued:
            raise ConflictError(
                f"Job {job.submission_id} is {latest.progress.status.value}. Stop it before deleting it."
            )
        await self.stop(job)
        await self._desk.stored()
        await self._database.run(stored_jobs.remove, job.uid)
        self._stores.logs.remove(job.uid)

    async def log(self, job: Job, offset: int = 0, follow: bool = False) -> AsyncIterator[bytes]:
        signal = self._signal(job)
        while True:
            if chunk := self._stores.logs.read(job.uid, offset):
                offset += len(chunk)
                yield chunk
                await asyncio.sleep(0)
            elif follow and self._latest(job):
                await signal.wait()
            else:
                return

    def running(self) -> list[Job]:
        return [job for each in self._supervisions.values() if (job := each.job)]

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

    async def _digest(self, package: str) -> str:
        digest = await self._stores.packages.digest(self._workspace, package)
        if digest is None:
            raise invalid(f"the package {package} has not been uploaded.")
        return digest

    async def _by_submission_id(self, submission_id: str) -> Job | None:
        if submission_id not in self._board.jobs:
            # It may have ended an instant ago.
            with contextlib.suppress(UnavailableError):
                await self._desk.stored()
        job = self._board.jobs.get(submission_id)
        return job or await self._database.run(stored_jobs.by_submission_id, self._cluster_uid, submission_id)

    def _latest(self, job: Job) -> Job | None:
        """None if it has finished."""
        latest = self._board.jobs.get(job.submission_id)
        return latest if latest and latest.uid == job.uid else None

    def _signal(self, job: Job) -> Signal:
        return self._signals.setdefault(job.uid, Signal())

    def _act_on(self, outcome: Outcome, _: Targets) -> None:
        for job in outcome.jobs.values():
            if (supervision := self._supervise(job)) and job.stop:
                self._spawn(supervision.pass_on_stop())
            if signal := self._signals.get(job.uid):
                signal.notify()

    def _supervise(self, job: Job) -> Supervision | None:
        if (attempt := job.running) is None:
            return None
        key = attempt.ray_submission_id
        if key not in self._supervisions:
            around = (self._stores, self._connection, self._desk, self._partition)
            self._supervisions[key] = Supervision(job, attempt, *around, self._signal(job))
            self._spawn(self._supervisions[key].run()).add_done_callback(lambda _: self._supervisions.pop(key))
        return self._supervisions[key]

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
