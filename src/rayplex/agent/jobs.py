"""Runs one attempt of a job: submits it inside its fence, follows it, stops it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import replace
from typing import Any

from rayplex.agent.dashboard import Dashboard
from rayplex.agent.private.submissions import Submissions
from rayplex.agent.private.tenants import Tenants
from rayplex.agent.tags import Tags
from rayplex.agent.unmet import MayGet, Unmet
from rayplex.agent.watch import HEARTBEAT_S, Watch
from rayplex.core.errors import InvalidError, NotFoundError, UnavailableError
from rayplex.core.jobs import JobStatus, Progress
from rayplex.core.leftovers import Leftover
from rayplex.runtime.environment import fence_submission
from rayplex.runtime.membership import Membership

MIN_PAUSE_S, MAX_PAUSE_S = 0.02, 0.25
LAST_LOG_TIMEOUT_S = 10
SUPERVISOR_TIMEOUT_S = 5


class Jobs:
    def __init__(
        self, ray: Submissions, tenants: Tenants, dashboard: Dashboard, tags: Tags, watch: Watch, unmet: Unmet
    ) -> None:
        self._ray = ray
        self._tenants = tenants
        self._dashboard = dashboard
        self._tags = tags
        self._watch = watch
        self._unmet = unmet
        self._keeping_secrets: set[str] = set()

    async def submit(
        self, submission_id: str, member: Membership, tag: int, request: Mapping[str, Any], secrets: Mapping[str, str]
    ) -> None:
        """Does nothing if Ray already has this submission. `request` is in the form of Ray's Jobs API."""
        if await self._ray.info(submission_id):
            return
        if secrets:
            await self._ray.put_secrets(submission_id, secrets)
        await self._watch.until_gcs_knows(tag)
        member = member._replace(has_secrets=bool(secrets))
        try:
            await self._dashboard.submit(fence_submission({**request, "submission_id": submission_id}, member))
        except InvalidError:
            # An earlier try that seemed lost may have arrived in the meantime.
            if not await self._ray.info(submission_id):
                await self._ray.forget_secrets(submission_id)
                raise

    async def stop(self, submission_id: str, grace_s: float | None) -> bool:
        """Whether Ray has the job at all. If not, it never will."""
        if await self._ray.forestall(submission_id, "The job was stopped before it reached Ray."):
            await self._ray.forget_secrets(submission_id)
            return False
        deadline = time.monotonic() + SUPERVISOR_TIMEOUT_S
        while (job := await self._ray.info(submission_id)) and job["status"] == JobStatus.PENDING:
            # Ray would wait for the supervisor to get a node, and then start the entrypoint in order to stop it.
            if await self._ray.kill_supervisor(submission_id):
                return True
            # Ray records a job a moment before it makes the supervisor.
            if time.monotonic() > deadline:
                raise UnavailableError(f"Ray has job {submission_id}, but no supervisor yet that could be stopped.")
            await asyncio.sleep(MIN_PAUSE_S)
        if job and job["status"] == JobStatus.RUNNING:
            if grace_s is not None:
                await self._ray.allow_grace(submission_id, grace_s)
            await self._dashboard.stop(submission_id)
        return job is not None

    async def follow(
        self, submission_id: str, virtual_cluster_id: str, tag: int, offset: int, may_get: MayGet
    ) -> AsyncIterator[Progress | bytes]:
        """The job's progress and its log from `offset` on. The last item is its end, which follows all of the log."""
        log = _Log(self._ray, self._tags, submission_id, offset)
        progress = await self._progress(submission_id, None)
        began, sent, sent_at = time.monotonic(), None, 0.0
        try:
            with self._unmet.watching(submission_id, virtual_cluster_id, tag, may_get) as unmet:
                while not progress.status.finished:
                    if notices := await unmet.notices():
                        progress = replace(progress, message=" ".join([progress.message or "", *notices]))
                    if progress != sent or time.monotonic() - sent_at > HEARTBEAT_S:
                        yield progress
                        sent, sent_at = progress, time.monotonic()
                    log.follow(progress.driver_node_id)
                    # Ray announces no end of a job. Asking less often as it ages adds at most 1% to its time.
                    async for chunk in log.take(min(max((time.monotonic() - began) / 100, MIN_PAUSE_S), MAX_PAUSE_S)):
                        yield chunk
                    progress = await self._progress(submission_id, progress)
        finally:
            await log.close()
        self._watch.hurry()
        async for chunk in log.rest(progress.driver_node_id):
            yield chunk
        await self._ray.forget(submission_id, tag)
        await self._drop_secrets(submission_id)
        yield progress

    async def reap(self, submission_ids: Collection[str]) -> list[Leftover]:
        reaped = await self._tenants.reap(submission_ids)
        for each in submission_ids:
            await self._ray.forget_secrets(each)
        return reaped

    async def _drop_secrets(self, submission_id: str) -> None:
        """Detached work needs them for as long as it can restart, so its job's are looked at again with the next."""
        if await self._ray.has_secrets(submission_id):
            ended = {submission_id, *self._keeping_secrets}
            owners = {each.ray_submission_id for each in await self._tenants.detached(with_groups=False)}
            self._keeping_secrets = (self._keeping_secrets - ended) | (ended & owners)
            for each in ended - owners:
                await self._ray.forget_secrets(each)

    async def _progress(self, submission_id: str, before: Progress | None) -> Progress:
        job = await self._ray.info(submission_id)
        if job is None:
            raise NotFoundError(f"Ray has no job {submission_id}.")
        status = JobStatus(job["status"])
        driver = before.driver_info if before else None
        if driver is None and status is not JobStatus.PENDING:
            driver = await self._ray.first_driver(submission_id)
            if driver is None and before is None:
                # The note is gone if the job has been followed to its end before, and an older fence leaves none.
                driver = next(iter(await self._ray.drivers(submission_id)), None)
        message = job["message"].partition(". Full traceback:")[0]
        if status is JobStatus.PENDING:
            # Ray's own message blames the resources and the runtime environment that we added.
            message = "Job is waiting for its runtime environment, or for a node with room for its entrypoint."
        return Progress(status, message, job["error_type"], job["driver_node_id"], job["driver_exit_code"], driver)


class _Log:
    """A job's log, read from the node of its driver."""

    def __init__(self, ray: Submissions, tags: Tags, submission_id: str, offset: int) -> None:
        self._ray = ray
        self._tags = tags
        self._submission_id = submission_id
        self._taken = offset
        self._read = offset
        self._chunks: asyncio.Queue[bytes] = asyncio.Queue(maxsize=16)
        self._reader: asyncio.Task[None] | None = None

    def follow(self, node_id: str | None) -> None:
        """Start reading, or start again: the file appears a moment after the job says that it runs."""
        if node_id and (self._reader is None or self._reader.done()):
            self._reader = asyncio.create_task(self._read_on(node_id))

    async def take(self, seconds: float) -> AsyncIterator[bytes]:
        """What arrives within `seconds`."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self._chunks.empty():
                await asyncio.sleep(left)
            else:
                chunk = self._chunks.get_nowait()
                self._taken += len(chunk)
                yield chunk

    async def close(self) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    async def rest(self, node_id: str | None) -> AsyncIterator[bytes]:
        """All that has not been taken. If the node has died, that is lost with it."""
        deadline = time.monotonic() + LAST_LOG_TIMEOUT_S
        while node_id and (node := self._tags.nodes.get(node_id)) and time.monotonic() < deadline:
            with contextlib.suppress(UnavailableError):
                async for chunk in self._ray.log(node, self._submission_id, self._taken, follow=False):
                    self._taken += len(chunk)
                    yield chunk
                    deadline = time.monotonic() + LAST_LOG_TIMEOUT_S
                return
            await asyncio.sleep(MAX_PAUSE_S)

    async def _read_on(self, node_id: str) -> None:
        if node := self._tags.nodes.get(node_id):
            with contextlib.suppress(UnavailableError):
                async for chunk in self._ray.log(node, self._submission_id, self._read, follow=True):
                    await self._chunks.put(chunk)
                    self._read += len(chunk)
