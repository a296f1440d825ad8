"""One request to the console: who makes it, what it names, and the ways to answer it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from rayplex.api.revocation import keep_while_valid
from rayplex.console import routing
from rayplex.console.forms import Form
from rayplex.console.rendering import TEMPLATES
from rayplex.control.cluster import LiveCluster
from rayplex.control.plane import ControlPlane
from rayplex.control.sign_ins import SESSION_S
from rayplex.core.access import Rights, Role, User
from rayplex.core.errors import refusal
from rayplex.core.names import invalid
from rayplex.core.tasks import Task

SCRIPT_HEADER = "x-rayplex-console"
"""On each request of the page's own script."""
PAGE_ROWS = 25
_NOBODY = User("")

_T = TypeVar("_T")


@dataclass(frozen=True)
class Rows(Generic[_T]):
    """One page of a list."""

    shown: Sequence[_T]
    previous: str | None
    next: str | None


class Visit:
    def __init__(self, request: Request, plane: ControlPlane, dashboard_port: int) -> None:
        self.request = request
        self.plane = plane
        self.dashboard_port = dashboard_port
        self.names: dict[str, str] = dict(request.path_params)
        self.query = request.query_params
        self.is_refresh = request.headers.get(SCRIPT_HEADER) == "refresh"
        self.token = ""
        self.user = _NOBODY
        self.form = Form(FormData())
        self._cookie = f"rayplex_{plane.sign_ins.server_id}"

    def authenticate(self) -> None:
        """At every request, so that a page has no more rights than its token has now."""
        self.token = self.plane.sign_ins.token_in(self.request.cookies.get(self._cookie, ""))
        self.user = self.plane.people.admit(self.token)
        keep_while_valid(self.request.scope, self.token)
        if "workspace" in self.names:
            self.plane.workspaces.get(self.workspace, self.user)

    async def read_form(self, takes_files: bool) -> None:
        if takes_files:
            self.user.require(Role.MEMBER, self.workspace)
        self.form = await Form.of(self.request, takes_files)
        # An upload can take longer than its token lasts.
        if self.token:
            self.authenticate()

    async def close(self) -> None:
        await self.form.close()

    @property
    def workspace(self) -> str:
        return self.names["workspace"]

    @cached_property
    def cluster(self) -> LiveCluster:
        return self.plane.clusters.get(self.user, self.workspace, self.names["cluster"])

    @property
    def rights(self) -> Rights:
        return self.cluster.rights(self.user)

    @property
    def task(self) -> Task:
        return self.plane.tasks.get(self.user, self.workspace, self.names["task"])

    def lacks(self, role: Role) -> str | None:
        """Why the user may not do what takes that role in the workspace."""
        return refusal(lambda: self.user.require(role, self.workspace))

    def number(self, name: str, most: int = 2**31 - 1) -> int | None:
        """From the path or the query."""
        if not (text := self.names.get(name) or self.query.get(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= most):
            raise invalid(f"{name} must be a whole number from 0 to {most}, not {text[:50]!r}.")
        return int(text)

    def choice(self, name: str, among: Iterable[str], default: str | None = None) -> str:
        """From the query. The default's default is the first."""
        among = list(among)
        return given if (given := self.query.get(name, "")) in among else default or among[0]

    def skipped(self, size: int = PAGE_ROWS, key: str = "page") -> int:
        """`key` is where the query has the number of the page."""
        return size * ((self.number(key, 10**6) or 1) - 1)

    def rows(self, everything: Iterable[_T], size: int = PAGE_ROWS, key: str = "page") -> Rows[_T]:
        skipped = self.skipped(size, key)
        return self.rows_from(list(islice(everything, skipped, skipped + size + 1)), size, key)

    def rows_from(self, found: Sequence[_T], size: int = PAGE_ROWS, key: str = "page") -> Rows[_T]:
        """`found` starts at this page, and has one row too many if there is a next."""
        page = self.skipped(size, key) // size + 1
        return Rows(
            found[:size],
            self.here(**{key: page - 1}) if page > 1 else None,
            self.here(**{key: page + 1}) if found[size:] else None,
        )

    def rows_before(self, found: Sequence[_T], key: Callable[[_T], object]) -> Rows[_T]:
        """For a list that grows at its top. The next page is of what came before the `key` of this one's last row."""
        newest = self.here(before=None) if "before" in self.query else None
        older = self.here(before=key(found[PAGE_ROWS - 1])) if found[PAGE_ROWS:] else None
        return Rows(found[:PAGE_ROWS], newest, older)

    def url(self, name: str, /, **given: object) -> str:
        return routing.url(name, self.names, given)

    def here(self, **changes: object) -> str:
        return routing.with_query(quote(self.request.scope["path"]), {**self.query, "after": None, **changes})

    def render(self, template: str, status: int = 200, /, **context: Any) -> Response:
        html = TEMPLATES.get_template(template).render(visit=self, url=self.url, **context).encode(errors="replace")
        etag = f'"{hashlib.sha256(html).hexdigest()[:32]}"'
        if self.is_refresh and etag in self.request.headers.get("if-none-match", ""):
            return Response(status_code=304)
        return HTMLResponse(html, status, {"etag": etag})

    def done(self, location: str | None, notice: str = "") -> Response:
        """An action's answer. With no `location`, the page stays."""
        return JSONResponse({"location": location, "notice": notice})

    def keep_session(self, response: Response, session: str | None) -> Response:
        """None ends it."""
        headers = self.request.headers
        schemes = (self.request.url.scheme, headers.get("x-forwarded-proto", ""), headers.get("origin", ""))
        secure, lasts_s = any(each.startswith("https") for each in schemes), SESSION_S if session else 0
        response.set_cookie(self._cookie, session or "", lasts_s, path=routing.ROOT, secure=secure, httponly=True)
        return response
