"""The server's side of the conversation with one agent."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp

from rayplex.backends.contract import AgentAddress
from rayplex.core.errors import UnavailableError, error_for_status
from rayplex.core.jobs import Attempt, JobStatus, Progress
from rayplex.core.resources import NodeReport
from rayplex.signals import Signal

SILENCE_LIMIT_S = 60
"""Streams carry a heartbeat every few seconds, so an agent that is silent this long has gone."""
RECONNECT_GRACE_S = 5


@dataclass(frozen=True)
class RayIdentity:
    session: str
    """Differs each time the Ray cluster is started."""
    version: str
    commit: str


class AgentLink:
    def __init__(self, address: AgentAddress, epoch: int) -> None:
        self._http = aiohttp.ClientSession(
            address.url,
            headers={"authorization": f"Bearer {address.token}", "x-rayplex-epoch": str(epoch)},
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=SILENCE_LIMIT_S),
            # Each running job holds a stream.
            connector=aiohttp.TCPConnector(limit=0),
        )

    async def close(self) -> None:
        await self._http.close()

    async def nodes(self) -> AsyncIterator[tuple[RayIdentity, list[NodeReport]]]:
        """Every worker node at first, and then those that change."""
        async for line in self._lines("/nodes"):
            yield RayIdentity(**line["ray"]), [NodeReport(**node) for node in line["nodes"]]

    async def release(self, wanted: list[dict[str, Any]], retiring: int | None) -> tuple[list[list[str]], bool]:
        reply = await self._call("POST", "/tags/release", json={"wanted": wanted, "retiring": retiring})
        return reply["idle"], reply["work_waiting"]

    async def assign(self, tags: Mapping[str, int]) -> list[str]:
        assigned: list[str] = await self._call("POST", "/tags/assign", json=tags)
        return assigned

    async def deliver_package(self, name: str, content: Path) -> None:
        if not await self._call("GET", f"/packages/{quote(name)}"):
            with content.open("rb") as file:
                await self._call("PUT", f"/packages/{quote(name)}", data=file)

    async def submit(self, attempt: Attempt, virtual_cluster_id: str, tag: int, request: Mapping[str, Any]) -> None:
        body = {
            "session": attempt.ray_session,
            "virtual_cluster_id": virtual_cluster_id,
            "tag": tag,
            "request": request,
        }
        await self._call("PUT", _job_path(attempt), json=body)

    async def stop(self, attempt: Attempt) -> None:
        await self._call("POST", f"{_job_path(attempt)}/stop")

    async def follow(self, attempt: Attempt, offset: int) -> AsyncIterator[Progress | bytes]:
        async for line in self._lines(f"{_job_path(attempt)}?offset={offset}"):
            if "log" in line:
                yield base64.b64decode(line["log"])
            else:
                yield Progress(**{**line["progress"], "status": JobStatus(line["progress"]["status"])})

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        async with self._request(method, path, **options) as response:
            return await response.json()

    async def _lines(self, path: str) -> AsyncIterator[Any]:
        async with self._request("GET", path) as response:
            # aiohttp's own line reader refuses lines as long as ours can be.
            unfinished = b""
            async for data in response.content.iter_any():
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in lines:
                    yield json.loads(line)

    @asynccontextmanager
    async def _request(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        if self._http.closed:
            raise UnavailableError("The link to the cluster's agent has been closed.")
        try:
            async with self._http.request(method, path, **options) as response:
                if not response.ok:
                    raise error_for_status(response.status)(await response.text())
                yield response
        except (aiohttp.ClientError, asyncio.TimeoutError) as error:
            raise UnavailableError(f"The cluster's agent did not answer: {error!r}") from error


def _job_path(attempt: Attempt) -> str:
    return f"/jobs/{quote(attempt.ray_submission_id)}"


@dataclass(frozen=True)
class Connected:
    agent: AgentLink
    ray: RayIdentity


class Connection:
    """The link to a cluster's agent, which comes and goes."""

    def __init__(self) -> None:
        self.now: Connected | None = None
        self.problem: str | None = None
        """Why there is no link, if one is not about to be made."""
        self.changed = Signal()

    def set(self, now: Connected | None, problem: str | None = None) -> None:
        self.now, self.problem = now, problem
        self.changed.notify()

    async def require(self) -> Connected:
        await self.changed.until(lambda: self.now or self.problem, RECONNECT_GRACE_S)
        if self.now is None:
            raise UnavailableError(self.problem or "The cluster's agent is not reachable. See `rayplex status`.")
        return self.now
