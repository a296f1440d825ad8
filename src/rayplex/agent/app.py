"""The agent's HTTP interface. The server is its only client; streams are one JSON object a line."""

import base64
import contextlib
import hmac
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from typing import Any

from aiohttp import web

from rayplex import __version__
from rayplex.agent import fence_package
from rayplex.agent.dashboard import Dashboard
from rayplex.agent.errands import run_errand
from rayplex.agent.jobs import Jobs
from rayplex.agent.plugs import Plugs
from rayplex.agent.private.cluster import COMMIT, VERSION, RayCluster, RayNode
from rayplex.agent.private.occupants import Occupants
from rayplex.agent.private.owners import Owners
from rayplex.agent.private.records import read_record
from rayplex.agent.private.rpc import Rpc
from rayplex.agent.private.submissions import Submissions
from rayplex.agent.private.tenants import Tenants
from rayplex.agent.tags import Retiring, Tags, Wanted
from rayplex.agent.unmet import Unmet
from rayplex.agent.watch import Watch
from rayplex.core import agent_versions
from rayplex.core.errors import ConflictError, NotFoundError, RayplexError, UnauthorizedError, UnavailableError
from rayplex.core.resources import DrainOrder
from rayplex.runtime.environment import MEMBERSHIP
from rayplex.runtime.membership import Membership, tag_name

MAX_REQUEST_BYTES = 16 * 2**20


class AgentApi:
    def __init__(self, token: str, rpc: Rpc, ray: RayCluster, dashboard: Dashboard) -> None:
        self._authorization = f"Bearer {token}".encode()
        self._epoch = 0
        self._rpc = rpc
        self._ray = ray
        self._dashboard = dashboard
        self._submissions = Submissions(rpc)
        owners = Owners(rpc)
        self._tenants = Tenants(rpc, owners)
        self._tags = Tags(ray, self._tenants)
        self.watch = Watch(ray, Occupants(rpc, owners), self._tags, Plugs(rpc.gcs_address, self._tags))
        unmet = Unmet(ray, self._submissions, self._tags, self.watch)
        self._jobs = Jobs(self._submissions, self._tenants, dashboard, self._tags, self.watch, unmet)
        self._fence_name, self._fence_content = fence_package.build()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_REQUEST_BYTES)
        app.on_response_prepare.append(_state_version)
        app.router.add_get("/nodes", self._nodes)
        app.router.add_post("/tags/release", self._release)
        app.router.add_post("/tags/assign", self._assign)
        app.router.add_get("/packages/{name}", self._find_package)
        app.router.add_put("/packages/{name}", self._put_package)
        app.router.add_post("/jobs/{id}/run", self._run)
        app.router.add_post("/jobs/{id}/stop", self._stop)
        app.router.add_get("/jobs/{id}/record", self._record)
        app.router.add_post("/tags/clear", self._clear)
        app.router.add_get("/detached", self._detached)
        app.router.add_post("/detached/reap", self._reap)
        app.router.add_post("/serve", self._serve)
        app.router.add_get("/survey", self._survey)
        app.router.add_get("/dashboard/{path:.*}", self._dashboard.relay)
        return app

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            # Kubernetes' proxy keeps `authorization` for itself.
            given = request.headers.get("x-ray-authorization") or request.headers.get("authorization", "")
            if not hmac.compare_digest(given.encode(errors="replace"), self._authorization):
                raise UnauthorizedError("The agent's token is missing or wrong.")
            epoch = int(request.headers.get("x-rayplex-epoch", 0))
            if epoch < self._epoch:
                raise UnavailableError(f"A newer server (epoch {self._epoch}) has taken over from this one ({epoch}).")
            self._epoch = epoch
            if not request.path.startswith("/dashboard/"):
                self.watch.hurry()
            return await handler(request)
        except RayplexError as error:
            return web.Response(status=error.status, text=str(error))

    async def _nodes(self, request: web.Request) -> web.StreamResponse:
        async def lines() -> AsyncIterator[dict[str, Any]]:
            async for reports, demand in self.watch.changes():
                ray = {
                    "session": self._ray.id,
                    "version": VERSION,
                    "commit": COMMIT,
                    "head_ip": self._head().ip_address,
                }
                by_tag = {tag: asdict(each) for tag, each in demand.items()}
                yield {"ray": ray, "nodes": list(map(asdict, reports)), "demand": by_tag}

        return await _stream(request, lines())

    async def _release(self, request: web.Request) -> web.Response:
        body = await request.json()
        retiring = Retiring(**body["retiring"]) if body["retiring"] else None
        idle, waiting = await self._tags.release([Wanted(**each) for each in body["wanted"]], retiring)
        return web.json_response({"idle": idle, "work_waiting": waiting})

    async def _assign(self, request: web.Request) -> web.Response:
        """Each node gets a tag, or an order to drain."""
        targets = await request.json()
        tags = {node_id: each for node_id, each in targets.items() if isinstance(each, int)}
        orders = {node_id: DrainOrder(**each) for node_id, each in targets.items() if node_id not in tags}
        await self.watch.drains.end(tags)
        assigned = await self._tags.assign(tags)
        await self.watch.drains.begin(orders)
        return web.json_response([*assigned, *orders])

    async def _find_package(self, request: web.Request) -> web.Response:
        return web.json_response(await self._dashboard.has_package(request.match_info["name"]))

    async def _put_package(self, request: web.Request) -> web.Response:
        await self._dashboard.put_package(request.match_info["name"], request.content.iter_any())
        return web.json_response(None)

    async def _stop(self, request: web.Request) -> web.Response:
        return web.json_response(await self._jobs.stop(request.match_info["id"], (await request.json())["grace_s"]))

    async def _record(self, request: web.Request) -> web.Response:
        return web.json_response(asdict(await read_record(self._rpc, request.match_info["id"], self._head().id)))

    async def _clear(self, request: web.Request) -> web.Response:
        await self._tags.clear()
        await self.watch.drains.end(list(self.watch.drains.reports))
        return web.json_response(None)

    async def _detached(self, request: web.Request) -> web.Response:
        return web.json_response(list(map(asdict, await self._tenants.detached())))

    async def _reap(self, request: web.Request) -> web.Response:
        return web.json_response(list(map(asdict, await self._jobs.reap(await request.json()))))

    async def _serve(self, request: web.Request) -> web.Response:
        body = await request.json()
        member = await self._member(body["tenant"], None)
        return web.json_response(
            await run_errand("serve", self._rpc.gcs_address, body["call"], {MEMBERSHIP: member.encode()})
        )

    async def _survey(self, request: web.Request) -> web.Response:
        before = await self._ray.nodes()
        has_package = await run_errand("survey", self._rpc.gcs_address, None, {})
        nodes = [
            {
                "node_id": node.id,
                "hostname": node.hostname,
                "address": node.ip_address,
                "type": None if node.is_head else node.type,
                "busy": node.working and not node.is_head,
                "has_package": has_package.get(node.id),
            }
            for node in before
        ]
        return web.json_response({"ray_session": self._ray.id, "ray_version": VERSION, "nodes": nodes})

    async def _member(self, tenant: dict[str, Any], submission_id: str | None) -> Membership:
        """Also makes sure that Ray has the fence, which it forgets when no job uses it."""
        if not await self._dashboard.has_package(self._fence_name):
            await self._dashboard.put_package(self._fence_name, self._fence_content)
        tag, fence_uri = tag_name(tenant["tag"]), f"gcs://{self._fence_name}"
        return Membership(
            tenant["virtual_cluster_id"], tag, self._ray.id, fence_uri, tenant["serve_port"], submission_id
        )

    def _head(self) -> RayNode:
        head = next((node for node in self._tags.nodes.values() if node.is_head), None)
        if head is None:
            raise UnavailableError("The head's raylet is not alive.")
        return head

    async def _run(self, request: web.Request) -> web.StreamResponse:
        submission_id, body = request.match_info["id"], await request.json()
        tenant = body["tenant"]
        if body["session"] != self._ray.id:
            raise ConflictError("The Ray cluster that this attempt was meant for has ended.")
        if body["request"]:
            member = await self._member(tenant, submission_id)
            await self._jobs.submit(submission_id, member, tenant["tag"], body["request"], body["secrets"])
        elif await self._submissions.info(submission_id) is None:
            raise NotFoundError(f"Ray has no job {submission_id}.")

        async def lines() -> AsyncIterator[dict[str, Any]]:
            items = self._jobs.follow(
                submission_id, tenant["virtual_cluster_id"], tenant["tag"], body["offset"], body["may_get"]
            )
            async for item in items:
                yield (
                    {"log": base64.b64encode(item).decode()} if isinstance(item, bytes) else {"progress": asdict(item)}
                )

        return await _stream(request, lines())


async def _state_version(_: web.Request, response: web.StreamResponse) -> None:
    response.headers[agent_versions.HEADER] = __version__


async def _stream(request: web.Request, lines: AsyncIterator[dict[str, Any]]) -> web.StreamResponse:
    """A stream that breaks off just ends; the server dials again and gets the error then."""
    response = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
    await response.prepare(request)
    with contextlib.suppress(ConnectionError, RayplexError):
        async for line in lines:
            await response.write(json.dumps(line).encode() + b"\n")
    return response
