"""`python -m benchmarks.simulated_agent NODES` speaks the agent's protocol for nodes that do not exist.

A job whose entrypoint is `sleep SECONDS` keeps its job cluster's nodes busy for that long. `POST /end/COUNT` ends the
oldest jobs early, and `GET /arrivals` says when each job reached the agent.
"""

import asyncio
import contextlib
import itertools
import json
import resource
import socket
import sys
import time
import uuid
from collections import defaultdict
from typing import Any

import uvloop
from aiohttp import web

_RAY = {"session": "simulated", "version": "2.61.0", "commit": "", "head_ip": "127.0.0.1"}
_RESOURCES = {"CPU": 16, "memory": 2**36}
_REPORT_EVERY_S = 0.05
_HEARTBEAT_S = 5


class Agent:
    def __init__(self, count: int) -> None:
        ids = (f"{number:08x}" * 7 for number in range(count))
        common = {"type": "a", "alive": True, "tag": None, "busy": False, "total": _RESOURCES, "available": _RESOURCES}
        self.nodes: dict[str, dict[str, Any]] = {each: {"id": each, "hostname": each[:8], **common} for each in ids}
        self.members: defaultdict[int | None, set[str]] = defaultdict(set)
        self.changed: set[str] = set()
        self.running: dict[str, tuple[int, asyncio.Event]] = {}
        self.arrivals: dict[str, float] = {}

    def set(self, node_id: str, **fields: Any) -> None:
        node = self.nodes[node_id]
        self.members[node["tag"]].discard(node_id)
        node.update(fields)
        node["available"] = {} if node["busy"] else _RESOURCES
        self.members[node["tag"]].add(node_id)
        self.changed.add(node_id)

    def duration_s(self, entrypoint: str) -> float:
        return float(entrypoint.split()[1])

    def end(self, job_id: str) -> None:
        if job_id in self.running:
            tag, ended = self.running.pop(job_id)
            for node_id in list(self.members[tag]):
                self.set(node_id, busy=False)
            ended.set()

    async def survey(self, _: web.Request) -> web.Response:
        # The server refuses a session that it already has.
        session = _RAY["session"] if self.nodes else uuid.uuid4().hex
        return web.json_response({"ray_session": session, "ray_version": _RAY["version"], "nodes": []})

    async def report(self, request: web.Request) -> web.StreamResponse:
        response, self.changed = web.StreamResponse(), set(self.nodes)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                nodes, self.changed = [self.nodes[each] for each in self.changed], set()
                await response.write(json.dumps({"ray": _RAY, "nodes": nodes, "demand": {}}).encode() + b"\n")
                await asyncio.sleep(_REPORT_EVERY_S if self.nodes else _HEARTBEAT_S)
        return response

    async def assign(self, request: web.Request) -> web.Response:
        targets = await request.json()
        for node_id, target in targets.items():
            busy = self.nodes[node_id]["busy"]
            if isinstance(target, int):
                self.set(node_id, tag=target, drain=None)
            else:
                self.set(node_id, drain={"order": target, "done": not busy, "refused": busy})
        return web.json_response(list(targets))

    async def release(self, request: web.Request) -> web.Response:
        wanted = (await request.json())["wanted"]
        idle = [[each for each in one["candidates"] if not self.nodes[each]["busy"]][: one["count"]] for one in wanted]
        for node_id in itertools.chain(*idle):
            self.set(node_id, tag=None)
        return web.json_response({"idle": idle, "work_waiting": False})

    async def run(self, request: web.Request) -> web.StreamResponse:
        response, job_id, body = web.StreamResponse(), request.match_info["id"], await request.json()
        if job_id not in self.arrivals:
            self.arrivals[job_id] = time.time()
            tag, seconds = body["tenant"]["tag"], self.duration_s(body["request"]["entrypoint"])
            self.running[job_id] = tag, asyncio.Event()
            asyncio.get_running_loop().call_later(seconds, self.end, job_id)
            for node_id in list(self.members[tag]):
                self.set(node_id, busy=True)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while job_id in self.running:
                _, ended = self.running[job_id]
                await response.write(b'{"progress": {"status": "RUNNING"}}\n')
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(ended.wait(), _HEARTBEAT_S)
            await response.write(b'{"progress": {"status": "SUCCEEDED", "driver_exit_code": 0}}\n')
        return response

    async def stop(self, request: web.Request) -> web.Response:
        self.end(request.match_info["id"])
        return web.json_response(request.match_info["id"] in self.arrivals)

    async def end_oldest(self, request: web.Request) -> web.Response:
        for job_id in list(itertools.islice(self.running, int(request.match_info["count"]))):
            self.end(job_id)
        return web.json_response(None)

    async def list_arrivals(self, _: web.Request) -> web.Response:
        return web.json_response(list(self.arrivals.values()))


def serve(agent: Agent, *more: web.RouteDef) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    app = web.Application(client_max_size=2**26)
    app.add_routes(more)
    app.router.add_get("/survey", agent.survey)
    app.router.add_get("/nodes", agent.report)
    app.router.add_post("/tags/assign", agent.assign)
    app.router.add_post("/tags/release", agent.release)
    app.router.add_post("/jobs/{id}/run", agent.run)
    app.router.add_post("/jobs/{id}/stop", agent.stop)
    app.router.add_post("/end/{count}", agent.end_oldest)
    app.router.add_get("/arrivals", agent.list_arrivals)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=4096, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    serve(Agent(int(sys.argv[1])))
