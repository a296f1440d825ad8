"""The console as a web application: what every request passes, and how a refusal is shown."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rayplex.api.bodies import check_target
from rayplex.api.revocation import Revocation
from rayplex.console import pages
from rayplex.console.forms import FieldErrors
from rayplex.console.pacing import Pacing
from rayplex.console.rendering import STATIC, STATIC_FOLDER
from rayplex.console.routing import ROOT, Endpoint
from rayplex.console.visit import SCRIPT_HEADER, Visit
from rayplex.console.words import sentence
from rayplex.control.plane import ControlPlane
from rayplex.core.errors import ForbiddenError, NotFoundError, RayplexError, UnauthorizedError

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def create_console(plane: ControlPlane, dashboard_port: int) -> ASGIApp:
    pacing = Pacing()

    def route(endpoint: Endpoint) -> Route:
        async def answer(request: Request) -> Response:
            visit, pause = Visit(request, plane, dashboard_port), pacing.begin(endpoint.waits)
            try:
                response = await _admit(visit, endpoint)
            except RayplexError as error:
                response = _refuse(visit, error)
            finally:
                await visit.close()
            if visit.is_refresh:
                response.headers["x-refresh-in"] = f"{pause():.3f}"
            return response

        return Route(endpoint.path, answer, methods=[endpoint.method])

    async def unknown(request: Request, _: Exception) -> Response:
        return _refuse(Visit(request, plane, dashboard_port), NotFoundError("The console has no such page."))

    static = Mount(ROOT + "/static/{version}", StaticFiles(directory=STATIC_FOLDER))
    app = Starlette(routes=[static, *map(route, pages.ENDPOINTS)], exception_handlers={HTTPException: unknown})
    # A redirect would name the scheme that the server sees, which behind a proxy is not the browser's.
    app.router.redirect_slashes = False

    async def with_headers(scope: Scope, receive: Receive, send: Send) -> None:
        async def add(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "max-age=31536000, immutable" if scope["path"].startswith(STATIC) else "no-store"
                MutableHeaders(scope=message).update({**_HEADERS, "cache-control": caching})
            await send(message)

        await app(scope, receive, add)

    return Revocation(with_headers, plane.people)


async def _admit(visit: Visit, endpoint: Endpoint) -> Response:
    check_target(visit.request.scope)
    if not endpoint.public:
        visit.authenticate()
    if endpoint.method == "POST":
        # A page of another origin, such as a Ray dashboard, can have our cookie sent, but cannot add a header.
        if SCRIPT_HEADER not in visit.request.headers:
            raise ForbiddenError("That request did not come from the console's own page.")
        await visit.read_form(endpoint.takes_files)
    return await endpoint.handle(visit)


def _refuse(visit: Visit, error: RayplexError) -> Response:
    """The page's script puts errors beside their fields; one under the name "" is of the whole form."""
    if SCRIPT_HEADER in visit.request.headers or visit.request.method == "POST":
        errors = error.by_field if isinstance(error, FieldErrors) else {"": str(error)}
        return JSONResponse({"errors": {name: sentence(each) for name, each in errors.items()}}, error.status)
    if isinstance(error, UnauthorizedError):
        return RedirectResponse(visit.url("sign_in", next=visit.here()), 303)
    return visit.render("refused.html", error.status, error=error)
