"""`python -m tests.support.rayless_server` is `rayplex server` under a memory cap, and unable to start a Ray node.

Whenever a web application gets its first request, the routes of all are written to `routes.json`, beside the home.
"""

import json
import resource
from pathlib import Path

from fastapi.routing import iter_route_contexts
from starlette.applications import Starlette

from rayplex.__main__ import main
from rayplex.backends.local.backend import LocalBackend
from rayplex.backends.local.processes import Process
from rayplex.core.errors import UnavailableError
from rayplex.home import Home

MEMORY_CAP = 600 * 2**20

applications = []
call = Starlette.__call__


def remember(cls, *_, **__):
    applications.append(object.__new__(cls))
    return applications[-1]


def routes():
    for route in iter_route_contexts([each for app in applications for each in app.routes]):
        kind = type(route.original_route).__name__
        for method in route.methods or ["SOCKET" if "WebSocket" in kind else "MOUNT"]:
            yield method, route.path, getattr(route.endpoint, "__module__", "")


async def list_routes_and_call(self, scope, receive, send):
    if self.middleware_stack is None:
        Path(Home.current().path.parent, "routes.json").write_text(json.dumps(sorted(set(routes()))))
    await call(self, scope, receive, send)


def refuse(*_):
    raise UnavailableError("This server starts no nodes.")


def serve():
    Starlette.__new__, Starlette.__call__ = staticmethod(remember), list_routes_and_call
    LocalBackend.start = Process.start = refuse
    main()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    serve()
