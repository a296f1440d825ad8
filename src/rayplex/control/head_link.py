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

    async def has_job(self, job_id: str) -> bool:
        try:
            return bool(await self._call("GET", f"/api/jobs/{job_id}"))
        except NotFoundError:
            return False

    async def submit(self, request: Mapping[str, Any]) -> None:
        await self._call("POST", "/api/jobs/", json=request)

    async def stop(self, job_id: str) -> None:
        await self._call("POST", f"/api/jobs/{job_id}/stop")

    async def log(self, job_id: str, offset: int, follow: bool) -> AsyncIterator[bytes]:
        """Ray always begins at the start, so what comes before `offset` is dropped here."""
        async with self._request("GET", _log_path(job_id, follow), timeout=PATIENT if follow else TIMEOUT) as answer:
            async for chunk in answer.content.iter_any():
                if len(chunk) > offset:
                    yield chunk[offset:]
                offset = max(offset - len(chunk), 0)

    @asynccontextmanager
    async def dashboard(self, path_and_query: str) -> AsyncIterator[Answer]:
        """As `AgentLink.dashboard`."""
        socket = re.fullmatch(r"api/jobs/([\w-]+)/logs/tail(\?.*)?", path_and_query)
        path = _log_path(socket[1], follow=True) if socket else f"/{path_and_query}"
        async with self._request("GET", path, any_status=True, timeout=PATIENT) as response:
            yield response.status, response.headers.get("content-type", "text/plain"), response.content.iter_any()


@asynccontextmanager
async def head_of(backend: RayJobBackend, owner: str) -> AsyncIterator[HeadLink]:
    if (address := await backend.reach_dashboard(owner)) is None:
        raise UnavailableError("The cluster's head is not running.")
    link = HeadLink(address)
    try:
        yield link
    finally:
        await link.close()


def _log_path(job_id: str, follow: bool) -> str:
    return f"/api/v0/logs/{'stream' if follow else 'file'}?submission_id={job_id}&lines=-1&interval=0.2"
