"""What answers before the application does: the probes, and everything while the server stands by or stops."""

import asyncio
from collections.abc import Callable

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rayplex.api.errors import error_response
from rayplex.core.errors import UnavailableError


class Front:
    def __init__(self, port: int, reaches_database: Callable[[], bool]) -> None:
        """The probes are on `port` only, since every path on the dashboards' port is Ray's."""
        self.app: ASGIApp | None = None
        """Set once the server is the active one."""
        self._port = port
        self._reaches_database = reaches_database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def answer(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await (self._probe(scope) or self.app or self._refusal(scope))(scope, receive, answer)
        except asyncio.CancelledError:
            # Only a server that is stopping cancels a request. uvicorn would answer 500, which no client repeats.
            if scope["type"] == "http" and not answered:
                error = UnavailableError("The server is stopping. It may have acted on the request.", {"unsure": True})
                await error_response(scope["path"], error)(scope, receive, send)

    def _probe(self, scope: Scope) -> Response | None:
        if scope["path"] not in ("/healthz", "/readyz") or scope["server"][1] != self._port:
            return None
        if scope.get("method") not in ("GET", "HEAD"):
            return None
        ok = self.app is not None or scope["path"] == "/healthz"
        return PlainTextResponse("active\n" if self.app else "standing by\n", 200 if ok else 503)

    def _refusal(self, scope: Scope) -> Response:
        message = (
            "This server is standing by. Use the active one, or try again in a few seconds if that has just ended."
            if self._reaches_database()
            else "This server is standing by until it can reach its database again. Its log has the cause."
        )
        response = error_response(scope["path"], UnavailableError(message))
        response.headers["retry-after"] = "2"
        return response
