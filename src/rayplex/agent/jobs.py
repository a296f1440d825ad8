"""Runs one attempt of a job: submits it inside its fence, follows it, stops it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from rayplex.agent import fence_package
from rayplex.agent.dashboard import Dashboard
from rayplex.agent.private.cluster import RayCluster
from rayplex.agent.tags import Tags
from rayplex.agent.watch import HEARTBEAT_S, Watch
from rayplex.core.errors import InvalidError, NotFoundError, UnavailableError
from rayplex.core.jobs import JobStatus, Progress
from rayplex.runtime import environment
from rayplex.runtime.membership import METADATA_KEY, SLIVER, Membership, tag_name

STATUS_PAUSE_S = 0.05
LAST_LOG_TIMEOUT_S = 10


class Jobs:
    def __init__(self, ray: RayCluster, dashboard: Dashboard, tags: Tags, watch: Watch) -> None:
        self._ray = ray
        self._dashboard = dashboard
        self._tags = tags
        self._watch = watch
        self._fence_name, self._fence_content = fence_package.build()

    async def submit(self, submission_id: str, virtual_cluster_id: str, tag: int, request: Mapping[str, Any]) -> None:
        """Does nothing if Ray already has this submission. `request` is in the form of Ray's Jobs API."""
        if await self._ray.job(submission_id):
            return
        if not await self._dashboard.has_package(self._fence_name):
            await self._dashboard.put_package(self._fence_name, self._fence_content)
        member = Membership(virtual_cluster_id, tag_name(tag), self._ray.id, f"gcs://{self._fence_name}")
        fenced = {
            **request,
            "submission_id": submission_id,
            "metadata": {**request["metadata"], METADATA_KEY: member.encode()},
            "runtime_env": environment.add_fence(request["runtime_env"], member, environment.SUPERVISOR),
            "entrypoint_resources": {**request.get("entrypoint_resources", {}), member.tag: SLIVER},
        }
        await self._watch.until_gcs_knows(tag)
        try:
            await self._dashboard.submit(fenced)
        except InvalidError:
            # An earlier try that seemed lost may have arrived in the meantime.
            if not await self._ray.job(submission_id):
                raise

    async def stop(self, submission_id: str) -> None:
        job = await self._ray.job(submission_id)
        if job and job["status"] == JobStatus.PENDING:
            # Ray would wait for the supervisor to get a node, and then start the entrypoint in order to stop it.
            await self._ray.kill_supervisor(submission_id)
        elif job:
            await self._dashboard.stop(submission_id)

    async def follow(self, submission_id: str, offset: int) -> AsyncIterator[Progress | bytes]:
        """The job's progress and its log from `offset` on. The last item is its end, which follows all of the log."""
        log = _Log(self._ray, self._tags, submission_id, offset)
        progress = await self._progress(submission_id, None)
        try:
            sent, sent_at = None, 0.0
            while not progress.status.finished:
                if progress != sent or time.monotonic() - sent_at > HEARTBEAT_S:
                    yield progress
                    sent, sent_at = progress, time.monotonic()
                log.follow(progress.driver_node_id)
                async for chunk in log.take(STATUS_PAUSE_S):
                    yield chunk
                self._watch.hurry()
                progress = await self._progress(submission_id, progress)
        finally:
            await log.close()
        async for chunk in log.rest(progress.driver_node_id):
            yield chunk
        yield progress

    async def _progress(self, submission_id: str, before: Progress | None) -> Progress:
        job = await self._ray.job(submission_id)
        if job is None:
            raise NotFoundError(f"Ray has no job {submission_id}.")
        status = JobStatus(job["status"])
        driver = before.driver_info if before else None
        # The GCS reads its whole job table for this, so a running job asks about once a second.
        if driver is None and (status.finished or time.monotonic() % 1 < STATUS_PAUSE_S):
            driver = await self._ray.driver(submission_id)
        # Ray's message for a pending job blames the resources and the runtime environment that we added.
        message = "Job has not started yet." if status is JobStatus.PENDING else job["message"]
        return Progress(status, message, job["error_type"], job["driver_node_id"], job["driver_exit_code"], driver)


class _Log:
    """A job's log, read from the node of its driver."""

    def __init__(self, ray: RayCluster, tags: Tags, submission_id: str, offset: int) -> None:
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
        while node_id and (node := self._tags.nodes.get(node_id)) and node.alive and time.monotonic() < deadline:
            with contextlib.suppress(UnavailableError):
                async for chunk in self._ray.job_log(node, self._submission_id, self._taken, follow=False):
                    self._taken += len(chunk)
                    yield chunk
                return
            await asyncio.sleep(STATUS_PAUSE_S)

    async def _read_on(self, node_id: str) -> None:
        if node := self._tags.nodes.get(node_id):
            with contextlib.suppress(UnavailableError):
                async for chunk in self._ray.job_log(node, self._submission_id, self._read, follow=True):
                    await self._chunks.put(chunk)
                    self._read += len(chunk)
