"""Admin: users, tokens and the audit log."""

from functools import partial

from starlette.responses import Response

from rayplex.console.routing import WORKSPACE, action, page
from rayplex.console.visit import PAGE_ROWS, Visit
from rayplex.core.access import Role, User
from rayplex.core.errors import ConflictError, NotFoundError, refusal
from rayplex.core.names import check_name

ADMIN = WORKSPACE + "/admin"
_MOST_LABEL = 200


@page(ADMIN + "/users")
async def users(visit: Visit) -> Response:
    people, wanted = visit.plane.people, visit.query.get("q", "").strip().lower()
    return visit.render(
        "admin/users.html",
        rows=visit.rows(each for each in people.users(visit.user) if wanted in each.name.lower()),
        cannot_delete=lambda name: refusal(partial(people.require_removable, visit.user, name)),
        cannot_manage=refusal(visit.user.require_server_admin),
        cannot_assign=visit.lacks(Role.ADMIN),
    )


@page(ADMIN + "/new-user")
async def new_user(visit: Visit) -> Response:
    return visit.render("admin/new_user.html", why=refusal(visit.user.require_server_admin))


@action(ADMIN + "/new-user")
async def create_user(visit: Visit) -> Response:
    visit.user.require_server_admin()
    form, people = visit.form, visit.plane.people
    name, role = form.required("name", str, "", partial(check_name, "name")), form.optional("role", Role)
    form.finish()
    with form.blaming("name", ConflictError):
        await people.add(visit.user, User(name, form.flag("server_admin"), {visit.workspace: role} if role else {}))
    form.finish()
    about, token = await people.issue(visit.user, name, "First token")
    return visit.render("admin/issued.html", about=about, token=token)


@page(ADMIN + "/role")
async def role_form(visit: Visit) -> Response:
    visit.user.require(Role.ADMIN, visit.workspace)
    return visit.render("admin/role.html", subject=visit.plane.people.named(visit.query.get("user", "")))


@action(ADMIN + "/role")
async def set_role(visit: Visit) -> Response:
    visit.user.require(Role.ADMIN, visit.workspace)
    form = visit.form
    name, role = form.required("name", str, ""), form.optional("role", Role)
    form.finish()
    with form.blaming("name", NotFoundError):
        await visit.plane.people.set_role(visit.user, name, visit.workspace, role)
    form.finish()
    return visit.done(visit.url("users"), f"{name} now has {f'the role {role.value}' if role else 'no role'} here.")


@page(ADMIN + "/users/{user}/delete")
async def confirm_delete_user(visit: Visit) -> Response:
    name, plane = visit.names["user"], visit.plane
    plane.people.require_removable(visit.user, name)
    return visit.render(
        "admin/delete_user.html",
        name=name,
        tokens=[each for each in plane.people.tokens(visit.user) if each.user_name == name],
        tasks=[each for each in plane.tasks.all.values() if name in (each.owner, each.latest.user)],
    )


@action(ADMIN + "/users/{user}/delete")
async def delete_user(visit: Visit) -> Response:
    await visit.plane.people.remove(visit.user, name := visit.names["user"])
    return visit.done(visit.url("users"), f"Deleted {name}.")


@page(ADMIN + "/tokens")
async def tokens(visit: Visit) -> Response:
    people = visit.plane.people
    rows = visit.rows(reversed(people.tokens(visit.user)))
    cannot_revoke = {each.id: refusal(partial(people.revocable, visit.user, each.id)) for each in rows.shown}
    return visit.render("admin/tokens.html", rows=rows, cannot_revoke=cannot_revoke)


@action(ADMIN + "/tokens")
async def create_token(visit: Visit) -> Response:
    form = visit.form
    if len(label := form.text("label")) > _MOST_LABEL:
        form.fault("label", f"A label has at most {_MOST_LABEL} characters.")
    form.finish()
    with form.blaming("user", NotFoundError):
        about, token = await visit.plane.people.issue(visit.user, form.text("user") or None, label)
    form.finish()
    return visit.render("admin/issued.html", about=about, token=token)


@page(ADMIN + "/tokens/{token}/revoke")
async def confirm_revoke(visit: Visit) -> Response:
    return visit.render("admin/revoke.html", token=visit.plane.people.revocable(visit.user, visit.names["token"]))


@action(ADMIN + "/tokens/{token}/revoke")
async def revoke_token(visit: Visit) -> Response:
    await visit.plane.people.revoke(visit.user, visit.names["token"])
    return visit.done(visit.url("tokens"), "Revoked the token.")


@page(ADMIN + "/audit-log")
async def audit_log(visit: Visit) -> Response:
    workspace, of = None if visit.query.get("scope") == "server" else visit.workspace, visit.query.get("q", "").strip()
    found = await visit.plane.people.audit_log(visit.user, workspace, of or None, visit.number("before"), PAGE_ROWS + 1)
    return visit.render("admin/audit_log.html", rows=visit.rows_before(found, lambda each: each.id))
