"""What Ray knows of one submitted job while it runs."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

import grpc
import ray
from ray.core.generated import gcs_service_pb2 as gcs
from ray.core.generated import reporter_pb2
from ray.core.generated.reporter_pb2_grpc import LogServiceStub
from ray.dashboard.modules.job.common import JobInfo, JobInfoStorageClient, JobStatus

from rayplex.agent.private.cluster import RayNode
from rayplex.agent.private.rpc import Rpc
from rayplex.core.demand import Request
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import Shape, parse_selector
from rayplex.runtime.membership import KV_NAMESPACE, driver_key, grace_key, requests_key, secrets_key, tag_name

SUPERVISOR_PREFIX = "_ray_internal_job_actor_"
_LOG_POLL_S = 0.05
_LOG_TIMEOUT_S = 5
_MOST_OFFSET = 2**31 - 1
"""A request for a log has 32 bits for where to start."""


def _info_key(submission_id: str) -> str:
    return str(JobInfoStorageClient.JOB_DATA_KEY.format(job_id=submission_id))


class Submissions:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc

    async def info(self, submission_id: str) -> dict[str, Any] | None:
        stored = await self._rpc.kv_get("job", _info_key(submission_id))
        return json.loads(stored) if stored else None

    async def forestall(self, submission_id: str, message: str) -> bool:
        """Record a job as stopped unless Ray has it, so that Ray refuses a submission that is still on its way."""
        now_ms = int(1000 * time.time())
        job = JobInfo(status=JobStatus.STOPPED, entrypoint="", message=message, start_time=now_ms, end_time=now_ms)
        return await self._rpc.kv_put("job", _info_key(submission_id), json.dumps(job.to_json()), overwrite=False)

    async def first_driver(self, submission_id: str) -> dict[str, str] | None:
        """As the fence noted it, which spares the GCS the reading that `drivers` takes."""
        stored = await self._rpc.kv_get(KV_NAMESPACE, driver_key(submission_id))
        return json.loads(stored) if stored else None

    async def drivers(self, submission_id: str) -> list[dict[str, str]]:
        """One for each `ray.init()` of the entrypoint, in order."""
        return [
            {"id": each.job_id.hex(), "node_ip_address": each.driver_address.ip_address, "pid": str(each.driver_pid)}
            for each in sorted(await self._rpc.job_table(submission_id), key=lambda each: each.start_time)
        ]

    async def kill_supervisor(self, submission_id: str) -> bool:
        """Whether there was one."""
        return await self._rpc.kill_named_actor("SUPERVISOR_ACTOR_RAY_NAMESPACE", SUPERVISOR_PREFIX + submission_id)

    async def allow_grace(self, submission_id: str, seconds: float) -> None:
        await self._rpc.kv_put(KV_NAMESPACE, grace_key(submission_id), str(math.ceil(seconds)))

    async def put_secrets(self, submission_id: str, secrets: Mapping[str, str]) -> None:
        await self._rpc.kv_put(KV_NAMESPACE, secrets_key(submission_id), json.dumps(secrets))

    async def has_secrets(self, submission_id: str) -> bool:
        return bool(await self._rpc.kv_get(KV_NAMESPACE, secrets_key(submission_id)))

    async def forget_secrets(self, submission_id: str) -> None:
        await self._rpc.kv_delete(KV_NAMESPACE, secrets_key(submission_id))

    async def forget(self, submission_id: str, tag: int) -> None:
        """What we have kept in the GCS for a job that has ended."""
        keys = (driver_key(submission_id), grace_key(submission_id), requests_key(tag_name(tag), submission_id))
        await asyncio.gather(*(self._rpc.kv_delete(KV_NAMESPACE, key) for key in keys))

    async def waiting(self, ray_job_id: str) -> list[Request]:
        """The job's actors that have no node yet, and those of its tasks that report events."""
        job_id = bytes.fromhex(ray_job_id)
        filters = {"job_filters": [{"job_id": job_id}], "state_filters": [{"state": "PENDING_NODE_ASSIGNMENT"}]}
        events = await self._rpc.call(self._rpc.tasks.GetTaskEvents, gcs.GetTaskEventsRequest(filters=filters))
        actors = await self._rpc.actor_table(job_id=job_id, state="PENDING_CREATION")
        return [
            Request((Shape(dict(each.required_resources), _rules(each)),))
            for each in (*actors, *(event.task_info for event in events.events_by_task))
        ]

    async def tell_driver(self, ray_job_id: str, message: str) -> None:
        """The driver prints it, which puts it in the job's log."""
        job_id = ray.JobID.from_hex(ray_job_id)
        try:
            await asyncio.to_thread(
                self._rpc.client.publish_error, job_id.hex().encode(), "rayplex", message, job_id, 10
            )
        except ray.exceptions.RayError as error:
            raise UnavailableError(f"Ray did not take a message for job {ray_job_id}: {error}") from error

    async def log(self, node: RayNode, submission_id: str, offset: int, follow: bool) -> AsyncIterator[bytes]:
        """A job's log from `offset` on. It is empty, and ends at once, while the file does not exist."""
        request = reporter_pb2.StreamLogRequest(
            log_file_name=f"job-driver-{submission_id}.log",
            lines=-1,
            start_offset=min(offset, _MOST_OFFSET),
            keep_alive=follow,
            interval=_LOG_POLL_S,
        )
        call = LogServiceStub(self._rpc.channel(node.id, node.log_address)).StreamLog(request)
        skip = offset - request.start_offset
        try:
            while (
                reply := await asyncio.wait_for(call.read(), None if follow else _LOG_TIMEOUT_S)
            ) is not grpc.aio.EOF:
                if data := reply.data[skip:]:
                    yield data
                skip = max(skip - len(reply.data), 0)
        except grpc.RpcError as error:
            raise UnavailableError(f"Node {node.id} did not give its log: {error.details()}") from error
        except asyncio.TimeoutError as error:
            raise UnavailableError(f"Node {node.id} did not give its log in {_LOG_TIMEOUT_S} s.") from error
        finally:
            call.cancel()


def _rules(work: Any) -> Any:
    has_fallbacks = "fallback_strategy" in work.DESCRIPTOR.fields_by_name and work.fallback_strategy.ByteSize()
    return () if has_fallbacks else parse_selector(work.label_selector)
