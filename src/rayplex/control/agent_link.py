"""The server's side of the conversation with one agent."""

import base64
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
from pydantic import TypeAdapter

from rayplex.control.link import PATIENT, Answer, Link
from rayplex.core import agent_versions
from rayplex.core.audit import Placement, RayRecord
from rayplex.core.clusters import AgentAddress
from rayplex.core.demand import Capacity, Demand
from rayplex.core.errors import UnavailableError
from rayplex.core.jobs import Attempt, JobStatus, Progress
from rayplex.core.leftovers import Leftover
from rayplex.core.resources import DrainOrder, NodeReport
from rayplex.signals import Signal

RECONNECT_GRACE_S = 5
_REPORTS, _DEMAND = TypeAdapter(list[NodeReport]), TypeAdapter(dict[int, Demand])


@dataclass(frozen=True)
class RayIdentity:
    session: str
    """Differs each time the Ray cluster is started."""
    version: str
    commit: str
    head_ip: str


@dataclass(frozen=True)
class Tenant:
    """What the fence has to know of a virtual cluster."""

    virtual_cluster_id: str
    tag: int
    serve_port: int


class AgentLink(Link):
    def __init__(self, address: AgentAddress, epoch: int) -> None:
        super().__init__(address, "the cluster's agent", {"x-rayplex-epoch": str(epoch)})
        self.version: str | None = None
        """Of the agent's Rayplex, once it has answered."""

    async def nodes(self) -> AsyncIterator[tuple[RayIdentity, list[NodeReport], dict[int, Demand]]]:
        """Every worker node and the demand for every tag at first, and then those that change."""
        async for line in self._lines("/nodes"):
            yield (
                RayIdentity(**line["ray"]),
                _REPORTS.validate_python(line["nodes"]),
                _DEMAND.validate_python(line["demand"]),
            )

    async def release(
        self, wanted: list[dict[str, Any]], retiring: dict[str, Any] | None
    ) -> tuple[list[list[str]], bool]:
        reply = await self._call("POST", "/tags/release", json={"wanted": wanted, "retiring": retiring})
        return reply["idle"], reply["work_waiting"]

    async def assign(self, targets: Mapping[str, int | DrainOrder]) -> list[str]:
        """Returns the nodes that now have their tag, or have begun to drain."""
        body = {node_id: each if isinstance(each, int) else vars(each) for node_id, each in targets.items()}
        assigned: list[str] = await self._call("POST", "/tags/assign", json=body)
        return assigned

    async def deliver_package(self, name: str, content: Path) -> None:
        if not await self._call("GET", f"/packages/{quote(name)}"):
            with content.open("rb") as file:
                await self._call("PUT", f"/packages/{quote(name)}", data=file)

    async def stop(self, attempt: Attempt, grace_s: float | None) -> bool:
        """Whether Ray has the attempt at all."""
        return bool(await self._call("POST", f"{_job_path(attempt)}/stop", json={"grace_s": grace_s}))

    async def record(self, job_id: str) -> RayRecord:
        reply = await self._call("GET", f"/jobs/{quote(job_id, safe='')}/record")
        own, strangers = ([Placement(**each) for each in reply[part]] for part in ("own", "strangers"))
        return RayRecord(own, strangers, reply["gaps"])

    async def detached(self) -> list[Leftover]:
        return [Leftover(**each) for each in await self._call("GET", "/detached")]

    async def reap(self, ray_submission_ids: list[str]) -> list[Leftover]:
        return [Leftover(**each) for each in await self._call("POST", "/detached/reap", json=ray_submission_ids)]

    async def call_serve(self, tenant: Tenant, call: Mapping[str, Any]) -> Any:
        return await self._call("POST", "/serve", json={"tenant": vars(tenant), "call": call})

    async def survey(self) -> Any:
        return await self._call("GET", "/survey")

    @asynccontextmanager
    async def dashboard(self, path_and_query: str) -> AsyncIterator[Answer]:
        """The status, content type and body of a GET on Ray's dashboard. The path is taken as it is."""
        async with self._request("GET", f"/dashboard/{path_and_query}", timeout=PATIENT) as response:
            status = int(response.headers.get("x-dashboard-status", 200))
            yield status, response.headers.get("content-type", "text/plain"), response.content.iter_any()

    async def clear_tags(self) -> None:
        await self._call("POST", "/tags/clear")

    async def run(
        self,
        attempt: Attempt,
        tenant: Tenant,
        request: Mapping[str, Any] | None,
        secrets: Mapping[str, str],
        offset: int,
        may_get: Sequence[tuple[Capacity, int]],
    ) -> AsyncIterator[Progress | bytes]:
        """Submit `request` unless Ray has the attempt already, and follow it from `offset` in its log.

        `may_get` has the nodes that the tenant can grow to have.
        """
        where = {"session": attempt.ray_session, "tenant": vars(tenant)}
        body = {**where, "request": request, "secrets": secrets, "offset": offset, "may_get": may_get}
        async for line in self._lines(f"{_job_path(attempt)}/run", body):
            if "log" in line:
                yield base64.b64decode(line["log"])
            else:
                yield Progress(**{**line["progress"], "status": JobStatus(line["progress"]["status"])})

    async def _lines(self, path: str, body: object = None) -> AsyncIterator[Any]:
        async with self._request("GET" if body is None else "POST", path, json=body) as response:
            # aiohttp's own line reader refuses lines as long as ours can be.
            unfinished = bytearray()
            async for data in response.content.iter_any():
                unfinished += data
                if b"\n" in data:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in lines:
                        yield json.loads(line)

    def _check(self, response: aiohttp.ClientResponse) -> None:
        self.version = response.headers.get(agent_versions.HEADER, agent_versions.UNSTATED)
        agent_versions.check_agent_version(self.version)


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
