"""What every request passes before any route sees it, so that no route can be left open or unbounded."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from rayplex.api.bodies import bounded, check_target
from rayplex.api.errors import error_response
from rayplex.api.revocation import keep_while_valid
from rayplex.control import downloads
from rayplex.control.plane import ControlPlane
from rayplex.core.errors import RayplexError

NEED_NO_TOKEN: tuple[str, ...] = (f"{downloads.PATH}/.+",)
"""Patterns for whole paths. Their routes have no caller, and must be safe for anyone who can reach the port."""
_NEEDS_NO_TOKEN = re.compile("|".join(NEED_NO_TOKEN))


class Guard:
    def __init__(self, app: ASGIApp, plane: ControlPlane) -> None:
        self._app = app
        self._people = plane.people

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            if not _NEEDS_NO_TOKEN.fullmatch(scope["path"]):
                scope["user"] = self._people.admit(token := token_in(headers))
                keep_while_valid(scope, token)
            check_target(scope)
            receive = bounded(scope, headers, receive)
        except RayplexError as error:
            await error_response(scope["path"], error)(scope, receive, send)
            return
        await self._app(scope, receive, send)


def token_in(headers: Headers) -> str | None:
    """Behind a proxy that uses `authorization` itself, Ray's clients send their token in a header of their own."""
    scheme, _, token = (headers.get("x-ray-authorization") or headers.get("authorization", "")).partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None
