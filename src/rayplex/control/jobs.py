"""What users do with the jobs of one cluster."""

import asyncio
import secrets
import string
import uuid
from collections.abc import AsyncIterator
from functools import partial

from rayplex.control.agent_link import Connection
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.partition import Partition
from rayplex.control.supervision import RAY_ENDED, Stores, Supervision
from rayplex.core import admission, runtime_envs
from rayplex.core.clusters import Cluster
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.jobs import Attempt, Job, JobRequest, StopCause
from rayplex.core.names import invalid
from rayplex.core.plans import Plan
from rayplex.store import jobs as stored_jobs

SHUTDOWN_GRACE_S = 10


class Jobs:
    """A `scope` is the virtual cluster that an endpoint is bound to; jobs sent elsewhere do not exist for it."""

    def __init__(self, cluster: Cluster, stores: Stores, connection: Connection, partition: Partition) -> None:
        self._cluster_uid = cluster.uid
        self._workspace = cluster.workspace
        self._stores = stores
        self._database = stores.database
        self._connection = connection
        self._partition = partition
        self._unfinished: dict[str, Supervision] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def adopt(self) -> None:
        for job in await self._database.run(stored_jobs.unfinished, self._cluster_uid):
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
        return await self._partition.exclusively(lambda: self._admit(request, packages, user, key))

    async def get(self, job_id: str, scope: str | None = None) -> Job:
        """`job_id` is a submission id or, as in Ray, the id that Ray gave the driver."""
        job = await self._by_submission_id(job_id)
        job = job or await self._database.run(stored_jobs.by_ray_job_id, self._cluster_uid, job_id)
        if job is None or scope not in (None, job.submitted_to):
            raise NotFoundError(f"Job {job_id} does not exist.")
        return job

    async def newest(self, scope: str | None, limit: int | None) -> list[Job]:
        return await self._database.run(stored_jobs.newest, self._cluster_uid, scope, limit)

    async def stop(self, job: Job) -> bool:
        """Whether it was still unfinished. It ends a moment later."""
        supervision = self._unfinished.get(job.submission_id)
        if supervision is None or supervision.job.finished:
            return False
        await supervision.stop(StopCause.USER)
        return True

    async def wait(self, job: Job, timeout: float) -> Job:
        """The job once it has finished, or as it is after `timeout` seconds."""
        if supervision := self._unfinished.get(job.submission_id):
            await supervision.changed.until(lambda: supervision.job.finished, timeout)
        return await self.get(job.submission_id)

    async def delete(self, job: Job) -> None:
        if not job.finished:
            raise ConflictError(f"Job {job.submission_id} is {job.progress.status.value}. Stop it before deleting it.")
        await self._database.run(stored_jobs.remove, job.uid)
        self._stores.logs.remove(job.uid)

    async def log(self, job: Job, offset: int = 0, follow: bool = False) -> AsyncIterator[bytes]:
        supervision = self._unfinished.get(job.submission_id) if follow else None
        while True:
            if chunk := self._stores.logs.read(job.uid, offset):
                offset += len(chunk)
                yield chunk
                await asyncio.sleep(0)
            elif supervision is None or supervision.job.finished:
                return
            else:
                await supervision.changed.wait()

    def unfinished(self) -> list[Job]:
        return [each.job for each in self._unfinished.values() if not each.job.finished]

    async def interrupt_all(self) -> None:
        """Stop every job because the cluster is about to stop, and give each the time to hand over its log."""

        async def interrupt(supervision: Supervision) -> None:
            await supervision.stop(StopCause.SHUTDOWN)
            if self._connection.now:
                await supervision.changed.until(lambda: supervision.job.finished, SHUTDOWN_GRACE_S)

        await asyncio.gather(*map(interrupt, list(self._unfinished.values())))

    async def fail_all(self) -> None:
        for supervision in list(self._unfinished.values()):
            await supervision.fail(RAY_ENDED)

    async def _admit(self, request: JobRequest, packages: dict[str, str], user: str, key: str | None) -> Job:
        if key is not None and (
            earlier := await self._database.run(stored_jobs.by_idempotency_key, self._cluster_uid, user, key)
        ):
            if earlier.request != request:
                raise ConflictError(f"The idempotency key was used for another job, {earlier.submission_id}.")
            return earlier
        if request.submission_id and await self._by_submission_id(request.submission_id):
            raise ConflictError(f"Job with submission_id {request.submission_id} already exists. Use another id.")
        submission_id = request.submission_id or _new_submission_id()
        partition = self._partition
        place = admission.place(partition.tree, partition.activity, partition.reports, request, submission_id, now_ns())
        uid = uuid.uuid4().hex
        attempt = Attempt.of(submission_id, uid, (await self._connection.require()).ray.session)
        cluster = place.cluster if isinstance(place, Plan) else place
        job = Job(uid, submission_id, cluster.id, request, packages, attempt, now_ms())
        add = partial(stored_jobs.add, cluster_uid=self._cluster_uid, new=job, user=user, key=key)
        await (partition.carry_out(place, also=add) if isinstance(place, Plan) else self._database.run(add))
        self._supervise(job)
        return job

    async def _digest(self, package: str) -> str:
        digest = await self._stores.packages.digest(self._workspace, package)
        if digest is None:
            raise invalid(f"the package {package} has not been uploaded.")
        return digest

    async def _by_submission_id(self, submission_id: str) -> Job | None:
        if (supervision := self._unfinished.get(submission_id)) and not supervision.job.finished:
            return supervision.job
        return await self._database.run(stored_jobs.by_submission_id, self._cluster_uid, submission_id)

    def _supervise(self, job: Job) -> None:
        supervision = Supervision(job, self._stores, self._connection, self._partition)
        self._unfinished[job.submission_id] = supervision

        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if self._unfinished.get(job.submission_id) is supervision:
                del self._unfinished[job.submission_id]

        task = asyncio.create_task(supervision.run())
        self._tasks.add(task)
        task.add_done_callback(forget)


def _new_submission_id() -> str:
    return "raysubmit_" + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(16))
