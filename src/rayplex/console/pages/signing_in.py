"""Signing in and out, and the way to the first page."""

from starlette.responses import RedirectResponse, Response

from rayplex.console.routing import ROOT, action, page
from rayplex.console.visit import Visit
from rayplex.core.errors import ForbiddenError, UnauthorizedError


@page("/", public=True)
@page(ROOT, public=True)
async def root(visit: Visit) -> Response:
    return RedirectResponse(visit.url("home"), 303)


@page(ROOT + "/")
async def home(visit: Visit) -> Response:
    if not (names := [each.name for each in visit.plane.workspaces.visible(visit.user)]):
        raise ForbiddenError(f"{visit.user.name} has no role in any workspace yet. Ask an admin for one.")
    workspace = visit.choice("workspace", names, "default" if "default" in names else None)
    return RedirectResponse(visit.url("clusters", workspace=workspace), 303)


@page(ROOT + "/sign-in", public=True)
async def sign_in(visit: Visit) -> Response:
    if "ticket" not in visit.query:
        return visit.render("sign_in.html", problem=None)
    try:
        session = visit.plane.sign_ins.redeem(visit.query["ticket"])
    except UnauthorizedError as error:
        return visit.render("sign_in.html", error.status, problem=str(error))
    return visit.keep_session(RedirectResponse(visit.url("home", workspace=visit.query.get("workspace")), 303), session)


@action(ROOT + "/sign-in", public=True)
async def present_token(visit: Visit) -> Response:
    with visit.form.blaming("token", UnauthorizedError):
        session = visit.plane.sign_ins.session(visit.form.text("token"))
    visit.form.finish()
    wanted = visit.query.get("next", "")
    return visit.keep_session(visit.done(wanted if wanted.startswith(ROOT + "/") else visit.url("home")), session)


@action(ROOT + "/sign-out", public=True)
async def sign_out(visit: Visit) -> Response:
    return visit.keep_session(visit.done(visit.url("sign_in")), None)
