"""What every request passes before any route sees it, so that no route can be left open or unbounded."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rayplex.api.errors import error_response
from rayplex.control.plane import ControlPlane
from rayplex.core.errors import RayplexError, TooLargeError
from rayplex.core.runtime_envs import MAX_PACKAGE_BYTES

MAX_BODY_BYTES = 2**20


class Guard:
    def __init__(self, app: ASGIApp, plane: ControlPlane) -> None:
        self._app = app
        self._plane = plane

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        is_upload = scope.get("method") == "PUT" and "/packages/" in scope["path"]
        limit = MAX_PACKAGE_BYTES if is_upload else MAX_BODY_BYTES
        try:
            scope["user"] = self._plane.people.authenticate(token_in(headers))
            _check_size(int(headers.get("content-length", 0)), limit)
        except RayplexError as error:
            await error_response(scope["path"], error)(scope, receive, send)
            return

        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        await self._app(scope, receive_within_limit, send)


def token_in(headers: Headers) -> str | None:
    """Behind a proxy that uses `authorization` itself, Ray's clients send their token in a header of their own."""
    scheme, _, token = (headers.get("x-ray-authorization") or headers.get("authorization", "")).partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"The request's body is larger than the limit of {limit // 2**20} MiB.")
