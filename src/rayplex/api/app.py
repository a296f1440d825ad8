"""The web application."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rayplex import __version__
from rayplex.api import downloads, metrics, native, ray_jobs, ray_serve, ray_vclusters
from rayplex.api.dashboard_proxy import create_proxy
from rayplex.api.description import DescribedApp
from rayplex.api.errors import error_response, invalid_fields
from rayplex.api.guard import Guard
from rayplex.api.revocation import Revocation
from rayplex.control.plane import ControlPlane
from rayplex.core.errors import RayplexError, error_for_status

ENDPOINT = "/w/{workspace}/c/{cluster}"


def create_app(plane: ControlPlane, dashboard_port: int) -> ASGIApp:
    """Routes are tried one by one, so the native API and the cluster endpoints are applications of their own."""
    own = _guarded(plane, openapi_url="/api/v1/openapi.json")
    own.state.dashboard_port = dashboard_port
    own.include_router(native.router)
    own.include_router(metrics.router)
    own.include_router(downloads.router)
    endpoints = _guarded(plane, openapi_url=None)
    for prefix in (ENDPOINT, ENDPOINT + "/v/{scope}"):
        for router in (ray_vclusters.router, ray_jobs.router, ray_serve.router):
            endpoints.include_router(router, prefix=prefix)
    proxy = create_proxy(plane)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        app = proxy if scope["server"][1] == dashboard_port else endpoints if scope["path"].startswith("/w/") else own
        await app(scope, receive, send)

    return Revocation(dispatch, plane.people)


def _guarded(plane: ControlPlane, openapi_url: str | None) -> FastAPI:
    app = DescribedApp(title="Rayplex", version=__version__, openapi_url=openapi_url, docs_url=None, redoc_url=None)
    app.state.plane = plane
    app.add_middleware(Guard, plane=plane)
    for kind in (RayplexError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _handle)
    return app


async def _handle(connection: HTTPConnection, error: Exception) -> Response:
    path = connection.scope["path"]
    # FastAPI wraps whatever is raised while it reads a body.
    if isinstance(error, HTTPException) and isinstance(error.__cause__, RayplexError):
        error = error.__cause__
    if isinstance(error, RequestValidationError):
        return error_response(path, invalid_fields(error.errors()))
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {connection.scope.get('method', 'WebSocket')} {path!r}."
        return error_response(path, error_for_status(error.status_code)(message), error.status_code)
    assert isinstance(error, RayplexError)
    return error_response(path, error)
