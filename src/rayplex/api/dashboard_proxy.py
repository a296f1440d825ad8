"""Ray's dashboards, read-only. They have a port of their own, and so an origin that the API does not share."""

import contextlib
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from rayplex.api.guard import token_in
from rayplex.api.ray_jobs import send_as_text
from rayplex.api.revocation import keep_while_allowed, keep_while_valid
from rayplex.control.plane import ControlPlane
from rayplex.core.access import User
from rayplex.core.errors import RayplexError

_COOKIE = "rayplex_dashboard"
_PATH = "/w/{workspace}/c/{cluster}/{path:path}"
_OWN_ANSWERS = {
    "api/authentication_mode": {"authentication_mode": "disabled"},
    "api/profiling_enabled": {"data": {"profilingEnabled": False}},
}
_ALWAYS = {"x-content-type-options": "nosniff", "referrer-policy": "no-referrer"}
# Logs and the like are the tenants' own text, which must never run as a page beside another cluster's dashboard.
_NOT_A_PAGE = {**_ALWAYS, "content-security-policy": "sandbox; default-src 'none'", "cache-control": "no-store"}


def create_proxy(plane: ControlPlane) -> Starlette:
    def caller(connection: HTTPConnection) -> User:
        names, session = connection.path_params, connection.cookies.get(_COOKIE)
        token = token_in(connection.headers) or plane.dashboards.token_of(session, names["workspace"], names["cluster"])
        keep_while_valid(connection.scope, token)
        return plane.people.admit(token)

    async def read(
        connection: HTTPConnection, opened: contextlib.AsyncExitStack
    ) -> tuple[int, str, AsyncIterator[bytes]]:
        names = connection.path_params
        keep_while_allowed(
            connection.scope, lambda user: plane.dashboards.open_to(user, names["workspace"], names["cluster"])
        )
        answer = await plane.dashboards.read(
            caller(connection), names["workspace"], names["cluster"], names["path"], connection.url.query
        )
        return await opened.enter_async_context(answer)

    async def page(request: Request) -> Response:
        path = request.path_params["path"]
        if not path and (ticket := request.query_params.get("ticket")):
            session = plane.dashboards.session(ticket)
            # Only the path of the ticket's own cluster, which is a plain name, goes into the headers below.
            plane.dashboards.token_of(session, request.path_params["workspace"], request.path_params["cluster"])
            signed_in, secure = RedirectResponse(request.url.path, headers=_ALWAYS), request.url.scheme == "https"
            signed_in.set_cookie(_COOKIE, session, path=request.url.path, httponly=True, secure=secure)
            return signed_in
        if path in _OWN_ANSWERS and caller(request):
            return JSONResponse(_OWN_ANSWERS[path])
        opened = contextlib.AsyncExitStack()
        status, content_type, chunks = await read(request, opened)

        async def body() -> AsyncIterator[bytes]:
            with contextlib.suppress(RayplexError):
                async with opened:
                    async for chunk in chunks:
                        yield chunk

        is_rays_own = path in ("", "index.html") or path.startswith("static/")
        return StreamingResponse(
            body(), status, {**(_ALWAYS if is_rays_own else _NOT_A_PAGE), "content-type": content_type}
        )

    async def tail(socket: WebSocket) -> None:
        # A browser sends our cookie with a socket that any page opens.
        if socket.headers.get("origin", "").partition("://")[2] not in ("", socket.headers.get("host")):
            return await socket.close()
        async with contextlib.AsyncExitStack() as opened:
            return await send_as_text(socket, (await read(socket, opened))[2])

    async def refuse(_: HTTPConnection, error: Exception) -> Response:
        assert isinstance(error, RayplexError)
        return PlainTextResponse(str(error), error.status, _NOT_A_PAGE)

    return Starlette(
        routes=[Route(_PATH, page), WebSocketRoute(_PATH, tail)], exception_handlers={RayplexError: refuse}
    )
