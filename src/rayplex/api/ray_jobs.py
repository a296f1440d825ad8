"""Ray's Jobs API, for the stock `ray job` commands, `JobSubmissionClient` and ant-ray's client."""

import asyncio
import codecs
import json
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response, WebSocket
from fastapi.responses import JSONResponse, StreamingResponse

from rayplex import __version__
from rayplex.api.native import packages
from rayplex.api.requests import BoundTo, FollowedJob, JobSubmission, MyRights, TheCluster, cluster_of, read_body
from rayplex.control.cluster import LiveCluster
from rayplex.core.jobs import Job

JOBS_API_VERSION = "4"

router = APIRouter()
router.add_api_route("/api/packages/gcs/{name}", packages.find_package, methods=["GET"])
router.add_api_route("/api/packages/gcs/{name}", packages.upload_package, methods=["PUT"])


class RaySubmission(JobSubmission):
    job_id: str | None = None
    """Ray's other name for `submission_id`."""


@router.get("/api/version")
async def version(the: TheCluster) -> Response:
    ray = (await the.connection.require()).ray
    return JSONResponse(
        {
            "version": JOBS_API_VERSION,
            "ray_version": ray.version,
            "ray_commit": ray.commit,
            "session_name": ray.session,
            "rayplex_version": __version__,
        }
    )


@router.post("/api/jobs/")
async def submit(request: Request) -> Response:
    """It takes no dependencies: FastAPI would spend as long on those as the scheduler does on the job."""
    the, scope = cluster_of(request), request.path_params.get("scope")
    rights, submission = the.rights(request.user), await read_body(request, RaySubmission)
    submission.submission_id = submission.submission_id or submission.job_id
    job = await the.jobs.submit(rights, submission.request(), scope)
    return JSONResponse({"job_id": job.submission_id, "submission_id": job.submission_id})


@router.get("/api/jobs/")
async def list_all(the: TheCluster, rights: MyRights, scope: BoundTo) -> Response:
    pages = the.jobs.all(rights, scope)

    async def body(page: list[Job]) -> AsyncIterator[str]:
        """Ray's API has no paging, so the one array is sent in pieces."""
        opening = "["
        while page:
            yield opening + json.dumps([_details(the, job) for job in page], separators=(",", ":"))[1:-1]
            opening, page = ",", await anext(pages, [])
        yield "[]" if opening == "[" else "]"

    # A refusal has to come before the answer begins.
    return StreamingResponse(body(await anext(pages, [])), media_type="application/json")


@router.get("/api/jobs/{job_id}")
async def get(the: TheCluster, rights: MyRights, scope: BoundTo, job_id: str) -> Response:
    return JSONResponse(_details(the, await the.jobs.get(rights, job_id, scope)))


@router.post("/api/jobs/{job_id}/stop")
async def stop(the: TheCluster, rights: MyRights, scope: BoundTo, job_id: str) -> Response:
    return JSONResponse({"stopped": await the.jobs.stop(rights, await the.jobs.get(rights, job_id, scope))})


@router.delete("/api/jobs/{job_id}")
async def delete(the: TheCluster, rights: MyRights, scope: BoundTo, job_id: str) -> Response:
    await the.jobs.delete(rights, await the.jobs.get(rights, job_id, scope))
    return JSONResponse({"deleted": True})


@router.get("/api/jobs/{job_id}/logs")
async def logs(the: TheCluster, job: FollowedJob) -> Response:
    async def body() -> AsyncIterator[str]:
        """One JSON object, in pieces, so that a long log is never in memory whole."""
        yield '{"logs": "'
        async for text in _decoded(the.jobs.log(job)):
            yield json.dumps(text)[1:-1]
        yield '"}'

    return StreamingResponse(body(), media_type="application/json")


@router.websocket("/api/jobs/{job_id}/logs/tail")
async def tail(the: TheCluster, job: FollowedJob, socket: WebSocket) -> None:
    await send_as_text(socket, the.jobs.log(job, follow=True))


async def send_as_text(socket: WebSocket, log: AsyncIterator[bytes]) -> None:
    await socket.accept()

    async def send_log() -> None:
        async for text in _decoded(log):
            await socket.send_text(text)
        await socket.close()

    sending = asyncio.create_task(send_log())
    try:
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
    finally:
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)


async def _decoded(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    async for chunk in chunks:
        if text := decoder.decode(chunk):
            yield text


def _details(cluster: LiveCluster, job: Job) -> dict[str, Any]:
    return {
        **{name: getattr(record, name) for record in (job.request, job.progress) for name in record.__slots__},
        "message": cluster.jobs.message(job),
        "type": "SUBMISSION",
        "job_id": job.ray_job_id,
        "submission_id": job.submission_id,
        "virtual_cluster_id": job.virtual_cluster_id,
        "start_time": job.submitted_ms,
        "end_time": job.ended_ms,
    }
