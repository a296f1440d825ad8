"""Stands in front of a real API server, as a load balancer does, and fails the requests that a test names."""

import asyncio
import contextlib
import json

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer

LOST, SILENCE = "the request arrives, and its answer does not", "the connection stays open, and nothing comes"


def refusal(code, reason="", **headers):
    status = {"kind": "Status", "code": code, "reason": reason, "message": f"refused with {code}"}
    return lambda: web.json_response(status, status=code, headers=headers)


def write_kubeconfig(path, user, **cluster):
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.write_text(json.dumps(config))
    return str(path)


class Front:
    def __init__(self, kubernetes):
        self.requests = []
        """Each as `METHOD path?query`."""
        self.faults = []
        """Pairs, each used once: words that the request has, and LOST, SILENCE or what makes the answer."""
        self._behind = str(kubernetes.http.base_url).rstrip("/")

    @contextlib.asynccontextmanager
    async def kubeconfig(self, path):
        async with aiohttp.ClientSession() as self._session, RawTestServer(self._handle) as server:
            yield write_kubeconfig(path, {}, server=str(server.make_url("")))

    async def _handle(self, request):
        self.requests.append(line := f"{request.method} {request.path_qs}")
        matching = (each for each in self.faults if all(word in line for word in each[0].split()))
        if fault := next(matching, None):
            self.faults.remove(fault)
            if callable(fault := fault[1]):
                return fault()
        body, headers = await request.content.read(), {"content-type": request.content_type}
        url = self._behind + request.path_qs
        async with self._session.request(request.method, url, data=body, headers=headers) as answer:
            response = web.StreamResponse(status=answer.status, headers={"content-type": answer.content_type})
            if fault is LOST:
                request.transport.abort()
                return response
            await response.prepare(request)
            if fault is SILENCE:
                await asyncio.Future()
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response
