"""Puts the console in front of the API. It is loaded at its first request, so an unused one costs nothing."""

from functools import cache

from starlette.types import ASGIApp, Receive, Scope, Send

from rayplex.control.plane import ControlPlane


def with_console(api: ASGIApp, plane: ControlPlane, dashboard_port: int) -> ASGIApp:
    @cache
    def console() -> ASGIApp:
        from rayplex.console.app import create_console

        return create_console(plane, dashboard_port)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        is_page = scope["type"] == "http" and (path in ("/", "/console") or path.startswith("/console/"))
        await (console() if is_page and scope["server"][1] != dashboard_port else api)(scope, receive, send)

    return dispatch
