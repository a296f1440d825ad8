"""Ends a log stream, a socket or a long poll when its token is revoked or its user may no longer see it."""

import contextlib
from collections.abc import Callable

import anyio
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rayplex.api.errors import error_response
from rayplex.control.people import People
from rayplex.core.access import Role, User
from rayplex.core.errors import RayplexError

_TOKEN, _CHECK = "rayplex.token", "rayplex.check"


def keep_while_valid(scope: Scope, token: str | None) -> None:
    scope[_TOKEN] = token


def keep_while_allowed(scope: Scope, check: Callable[[User], object]) -> None:
    """For what takes more than a role in the workspace. `check` raises if the user may not see it."""
    scope[_CHECK] = check


class Revocation:
    """Only the answer to a read is cut off, so no change is left half done."""

    def __init__(self, app: ASGIApp, people: People) -> None:
        self._app = app
        self._people = people
        self._answering: dict[anyio.CancelScope, Scope] = {}
        people.listeners.append(self._end_those_refused)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method", "GET") != "GET":
            await self._app(scope, receive, send)
            return
        answer, changes = anyio.CancelScope(), self._people.changes

        async def send_if_allowed(message: Message) -> None:
            if message["type"] in ("http.response.start", "websocket.accept"):
                if changes != self._people.changes and self._refusal(scope):
                    answer.cancel()
                else:
                    self._answering[answer] = scope
            if not answer.cancel_called:
                await send(message)

        try:
            with answer:
                await self._app(scope, receive, send_if_allowed)
        finally:
            began = self._answering.pop(answer, None)
        # An HTTP body is left unfinished, so that a client cannot take it for the whole log.
        if answer.cancel_called and not began and (refusal := self._refusal(scope)):
            await error_response(scope["path"], refusal)(scope, receive, send)
        elif answer.cancel_called and scope["type"] == "websocket":
            with contextlib.suppress(OSError, RuntimeError):
                await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION, "reason": "Access revoked."})

    def _end_those_refused(self) -> None:
        for answer, scope in self._answering.items():
            if self._refusal(scope):
                answer.cancel()

    def _refusal(self, scope: Scope) -> RayplexError | None:
        try:
            if _TOKEN in scope:
                user = self._people.authenticate(scope[_TOKEN])
                if workspace := scope.get("path_params", {}).get("workspace"):
                    user.require(Role.VIEWER, workspace)
                if _CHECK in scope:
                    scope[_CHECK](user)
        except RayplexError as error:
            return error
        return None
