"""Admin: workspaces."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.responses import Response

from rayplex.console.forms import revision_of
from rayplex.console.routing import WORKSPACE, action, page
from rayplex.console.visit import Visit
from rayplex.core import pod_settings, quantities
from rayplex.core.access import Role
from rayplex.core.errors import ConflictError, refusal
from rayplex.core.names import check_label
from rayplex.core.workspaces import KUBERAY, Workspace

_OF_KUBERNETES = ("kubeconfig", "server_url")
_FIELDS: dict[str, Callable[[str], Any]] = {
    "cpu_image": str,
    "gpu_image": str,
    "max_clusters": quantities.whole_number,
    "max_cpus": quantities.cpus,
    "max_gpus": quantities.whole_number,
    "max_memory": quantities.size,
    **dict.fromkeys(_OF_KUBERNETES, str),
}


@page(WORKSPACE + "/admin/workspaces")
async def workspaces(visit: Visit) -> Response:
    rows = visit.rows(visit.plane.workspaces.visible(visit.user))
    return visit.render(
        "admin/workspaces.html",
        rows=rows,
        cannot_edit={each.name: refusal(partial(visit.user.require, Role.ADMIN, each.name)) for each in rows.shown},
        cannot_delete=partial(_why_kept, visit),
        why=refusal(visit.user.require_server_admin),
    )


@page(WORKSPACE + "/admin/new-workspace")
async def new_workspace(visit: Visit) -> Response:
    why = refusal(visit.user.require_server_admin)
    return visit.render("admin/workspace_form.html", subject=Workspace(""), why=why)


@action(WORKSPACE + "/admin/new-workspace")
async def create_workspace(visit: Visit) -> Response:
    visit.user.require_server_admin()
    form = visit.form
    name = form.required("name", str, "", partial(check_label, "name"))
    blank = Workspace("new")
    if form.text("backend") == KUBERAY:
        blank = replace(blank, backend=KUBERAY, namespace="new")
        namespace = form.required("namespace", str, "new", lambda value: blank.amended({"namespace": value}))
        blank = replace(blank, namespace=namespace)
    settings = {**_read_changes(visit, blank), "backend": form.text("backend"), "namespace": blank.namespace}
    form.finish()
    with form.blaming("name", ConflictError):
        await visit.plane.workspaces.create(visit.user, name, settings)
    form.finish()
    return visit.done(visit.url("workspaces"), f"Created {name}.")


@page(WORKSPACE + "/admin/settings")
async def edit_workspace(visit: Visit) -> Response:
    old, why = visit.plane.workspaces.get(visit.workspace), visit.lacks(Role.ADMIN)
    return visit.render("admin/workspace_form.html", subject=old, revision=revision_of(old), why=why)


@action(WORKSPACE + "/admin/settings")
async def save_workspace(visit: Visit) -> Response:
    visit.user.require(Role.ADMIN, visit.workspace)
    changes = _read_changes(visit, old := visit.plane.workspaces.get(visit.workspace))
    visit.form.finish()
    visit.form.require_seen(revision_of(old), old.name)
    await visit.plane.workspaces.update(visit.user, visit.workspace, changes)
    return visit.done(visit.url("workspaces"), f"Saved {visit.workspace}.")


@page(WORKSPACE + "/admin/delete")
async def confirm_delete_workspace(visit: Visit) -> Response:
    return visit.render("admin/delete_workspace.html", why=_why_kept(visit, visit.workspace))


@action(WORKSPACE + "/admin/delete")
async def delete_workspace(visit: Visit) -> Response:
    await visit.plane.workspaces.remove(visit.user, visit.workspace)
    return visit.done(visit.url("workspaces", workspace="default"), f"Deleted {visit.workspace}.")


def _why_kept(visit: Visit, name: str) -> str | None:
    return refusal(lambda: visit.plane.workspaces.require_removable(visit.user, name))


def _read_changes(visit: Visit, old: Workspace) -> dict[str, Any]:
    def read(name: str) -> Any:
        return visit.form.optional(name, _FIELDS[name], lambda value: old.amended({name: value}))

    given = {name: read(name) for name in _FIELDS if old.backend == KUBERAY or name not in _OF_KUBERNETES}
    if old.backend == KUBERAY:
        given["pod_settings"] = visit.form.mapping("pod_settings", pod_settings.normalise) or None
    return {name: value for name, value in given.items() if value != getattr(old, name)}
