"""The agent's HTTP interface. The server is its only client; streams are one JSON object a line."""

import base64
import contextlib
import hmac
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from typing import Any

from aiohttp import web

from rayplex.agent.dashboard import Dashboard
from rayplex.agent.jobs import Jobs
from rayplex.agent.private.cluster import COMMIT, VERSION, RayCluster
from rayplex.agent.tags import Tags, Wanted
from rayplex.agent.watch import Watch
from rayplex.core.errors import ConflictError, NotFoundError, RayplexError, UnauthorizedError, UnavailableError

MAX_REQUEST_BYTES = 16 * 2**20


class AgentApi:
    def __init__(self, token: str, ray: RayCluster, dashboard: Dashboard) -> None:
        self._authorization = f"Bearer {token}".encode()
        self._epoch = 0
        self._ray = ray
        self._dashboard = dashboard
        self._tags = Tags(ray)
        self.watch = Watch(ray, self._tags)
        self._jobs = Jobs(ray, dashboard, self._tags, self.watch)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_REQUEST_BYTES)
        app.router.add_get("/nodes", self._nodes)
        app.router.add_post("/tags/release", self._release)
        app.router.add_post("/tags/assign", self._assign)
        app.router.add_get("/packages/{name}", self._find_package)
        app.router.add_put("/packages/{name}", self._put_package)
        app.router.add_put("/jobs/{id}", self._submit)
        app.router.add_get("/jobs/{id}", self._follow)
        app.router.add_post("/jobs/{id}/stop", self._stop)
        return app

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            given = request.headers.get("authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, self._authorization):
                raise UnauthorizedError("The agent's token is missing or wrong.")
            epoch = int(request.headers.get("x-rayplex-epoch", 0))
            if epoch < self._epoch:
                raise UnavailableError(f"A newer server (epoch {self._epoch}) has taken over from this one ({epoch}).")
            self._epoch = epoch
            self.watch.hurry()
            return await handler(request)
        except RayplexError as error:
            return web.Response(status=error.status, text=str(error))

    async def _nodes(self, request: web.Request) -> web.StreamResponse:
        async def lines() -> AsyncIterator[dict[str, Any]]:
            ray = {"session": self._ray.id, "version": VERSION, "commit": COMMIT}
            async for reports in self.watch.changes():
                yield {"ray": ray, "nodes": [asdict(report) for report in reports]}

        return await _stream(request, lines())

    async def _release(self, request: web.Request) -> web.Response:
        body = await request.json()
        idle, waiting = await self._tags.release([Wanted(**each) for each in body["wanted"]], body["retiring"])
        return web.json_response({"idle": idle, "work_waiting": waiting})

    async def _assign(self, request: web.Request) -> web.Response:
        return web.json_response(await self._tags.assign(await request.json()))

    async def _find_package(self, request: web.Request) -> web.Response:
        return web.json_response(await self._dashboard.has_package(request.match_info["name"]))

    async def _put_package(self, request: web.Request) -> web.Response:
        await self._dashboard.put_package(request.match_info["name"], request.content.iter_any())
        return web.json_response(None)

    async def _submit(self, request: web.Request) -> web.Response:
        body = await request.json()
        if body["session"] != self._ray.id:
            raise ConflictError("The Ray cluster that this attempt was meant for has ended.")
        await self._jobs.submit(request.match_info["id"], body["virtual_cluster_id"], body["tag"], body["request"])
        return web.json_response(None)

    async def _stop(self, request: web.Request) -> web.Response:
        await self._jobs.stop(request.match_info["id"])
        return web.json_response(None)

    async def _follow(self, request: web.Request) -> web.StreamResponse:
        submission_id = request.match_info["id"]
        if await self._ray.job(submission_id) is None:
            raise NotFoundError(f"Ray has no job {submission_id}.")

        async def lines() -> AsyncIterator[dict[str, Any]]:
            async for item in self._jobs.follow(submission_id, int(request.query["offset"])):
                yield (
                    {"log": base64.b64encode(item).decode()} if isinstance(item, bytes) else {"progress": asdict(item)}
                )

        return await _stream(request, lines())


async def _stream(request: web.Request, lines: AsyncIterator[dict[str, Any]]) -> web.StreamResponse:
    """A stream that breaks off just ends; the server dials again and gets the error then."""
    response = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
    await response.prepare(request)
    with contextlib.suppress(ConnectionError, RayplexError):
        async for line in lines:
            await response.write(json.dumps(line).encode() + b"\n")
    return response
