"""The benchmarks' simulated agent, with four nodes, and with empty answers to the server's other questions."""

import asyncio
import re

from aiohttp import web

from benchmarks.simulated_agent import Agent, serve


class AnyEntrypoint(Agent):
    def duration_s(self, entrypoint):
        return super().duration_s(entrypoint) if re.fullmatch(r"sleep \d+", entrypoint) else 0


def answer(value):
    async def handle(_):
        return web.json_response(value)

    return handle


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"first line\n")
    await asyncio.Event().wait()


ANSWERS = [
    web.get("/packages/{name}", answer(True)),
    web.get("/detached", answer([])),
    web.post("/detached/reap", answer([])),
    web.post("/tags/clear", answer(None)),
    web.post("/serve", answer({"text": "{}", "status": 200, "content_type": "application/json"})),
    web.get("/jobs/{id}/record", answer({"own": [], "strangers": [], "gaps": []})),
    web.get("/dashboard/nodes", answer({})),
    web.get("/dashboard/api/v0/logs/stream", endless),
]

if __name__ == "__main__":
    serve(AnyEntrypoint(4), *ANSWERS)
