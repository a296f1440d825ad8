"""The server's side of the conversation with the dashboard of a head that has no agent."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.control.link import PATIENT, TIMEOUT, Answer, Link
from rayplex.core.clusters import AgentAddress
from rayplex.core.errors import NotFoundError, UnavailableError


class HeadLink(Link):
    """A job's id is always a Kubernetes name, so it needs no escaping."""

    def __init__(self, address: AgentAddress) -> None:
        super().__init__(address, "the cluster's dashboard", {})

    async def job(self, job_id: str) -> dict[str, Any]:
        """Empty if Ray has none of that id."""
        try:
            return dict(await self._call("GET", f"/api/jobs/{job_id}"))
        except NotFoundError:
            return {}

    async def submit(self, request: Mapping[str, Any]) -> None:
        await self._call("POST", "/api/jobs/", json=request)

    async def stop(self, job_id: str) -> None:
        await self._call("POST", f"/api/jobs/{job_id}/stop")

    async def log(self, job_id: str, offset: int, follow: bool) -> AsyncIterator[bytes]:
        """Ray always begins at the start, so what comes before `offset` is dropped here."""
        if (path := await self._log_path(job_id, follow)) is None:
            return
        async with self._request("GET", path, timeout=PATIENT if follow else TIMEOUT) as answer:
            async for chunk in answer.content.iter_any():
                if len(chunk) > offset:
                    yield chunk[offset:]
                offset = max(offset - len(chunk), 0)

    @asynccontextmanager
    async def dashboard(self, path_and_query: str) -> AsyncIterator[Answer]:
        """As `AgentLink.dashboard`."""
        socket = re.fullmatch(r"api/jobs/([\w-]+)/logs/tail(\?.*)?", path_and_query)
        path = (socket and await self._log_path(socket[1], follow=True)) or f"/{path_and_query}"
        async with self._request("GET", path, any_status=True, timeout=PATIENT) as response:
            yield response.status, response.headers.get("content-type", "text/plain"), response.content.iter_any()

    async def _log_path(self, job_id: str, follow: bool) -> str | None:
        """None for a job that has not reached a node. The Jobs API would send the whole log as one JSON string."""
        if not (node_id := (await self.job(job_id)).get("driver_node_id")):
            return None
        how = "stream?interval=0.2" if follow else "file?timeout=3600"
        return f"/api/v0/logs/{how}&node_id={node_id}&submission_id={job_id}&lines=-1"


@asynccontextmanager
async def head_of(backend: RayJobBackend, owner: str) -> AsyncIterator[HeadLink]:
    if (address := await backend.reach_dashboard(owner)) is None:
        raise UnavailableError("The cluster's head is not running.")
    link = HeadLink(address)
    try:
        yield link
    finally:
        await link.close()
