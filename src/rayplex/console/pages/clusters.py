"""Whole clusters: the list, the details, and what an admin does with one."""

from starlette.responses import RedirectResponse, Response

from rayplex.console.forms import revision_of
from rayplex.console.routing import CLUSTER, WORKSPACE, action, page
from rayplex.console.spec_form import NEW_SPEC, read_spec
from rayplex.console.visit import Visit
from rayplex.control.cluster import LiveCluster
from rayplex.control.cluster_actions import Action, obstacles
from rayplex.control.overviews import ClusterOverview, at_stake, overview
from rayplex.core.access import Role
from rayplex.core.clusters import ClusterType
from rayplex.core.errors import ConflictError
from rayplex.core.names import check_label


@page(WORKSPACE + "/clusters")
async def clusters(visit: Visit) -> Response:
    managed, wanted = visit.query.get("type") == ClusterType.MANAGED, visit.query.get("q", "").strip().lower()
    everything = visit.plane.clusters.all(visit.workspace)
    listed = [each for each in everything if bool(each.record.run_uid) == managed]
    rows = visit.rows(each for each in listed if wanted in each.record.name)
    return visit.render(
        "clusters/list.html",
        managed=managed,
        counts={managed: len(listed), not managed: len(everything) - len(listed)},
        rows=rows,
        described=[await _describe(visit, each) for each in rows.shown],
        cannot_create=visit.lacks(Role.ADMIN),
    )


@page(WORKSPACE + "/new-cluster")
async def new_cluster(visit: Visit) -> Response:
    return visit.render("clusters/form.html", cluster=None, spec=NEW_SPEC, why=visit.lacks(Role.ADMIN))


@action(WORKSPACE + "/new-cluster")
async def create_cluster(visit: Visit) -> Response:
    visit.user.require(Role.ADMIN, visit.workspace)
    form = visit.form
    name, spec = form.required("name", str, "", lambda name: check_label("name", name)), read_spec(visit)
    form.finish()
    with form.blaming("name" if visit.plane.clusters.find(visit.workspace, name) else "", ConflictError):
        await visit.plane.cluster_admin.create(visit.user, visit.workspace, name, spec)
    form.finish()
    return visit.done(visit.url("clusters"), f"Creating {name}. Tasks can use it once it is READY.")


@page(CLUSTER)
async def cluster(visit: Visit) -> Response:
    found, why = await _describe(visit, visit.cluster)
    tasks = visit.plane.tasks.bound_to(visit.user, visit.cluster)
    return visit.render("clusters/details.html", cluster=found, why=why, tasks=tasks)


@page(CLUSTER + "/diagnostics", waits=True)
async def diagnostics(visit: Visit) -> Response:
    found, why = await _describe(visit, visit.cluster)
    read = await visit.plane.clusters.diagnose(visit.user, found.uid)
    return visit.render("clusters/diagnostics.html", cluster=found, why=why, diagnostics=read)


@page(CLUSTER + "/dashboard")
async def dashboard(visit: Visit) -> Response:
    name = visit.cluster.record.name
    ticket = await visit.plane.dashboards.ticket(visit.token, visit.workspace, name)
    there = visit.plane.dashboards.url(str(visit.request.url), visit.dashboard_port, visit.workspace, name)
    return RedirectResponse(f"{there}?ticket={ticket}", 303)


@page(CLUSTER + "/edit")
async def edit_cluster(visit: Visit) -> Response:
    found, why = await _describe(visit, visit.cluster)
    return visit.render(
        "clusters/form.html",
        cluster=found,
        spec=found.spec,
        revision=revision_of(visit.cluster.record.spec),
        why=why.get(Action.EDIT, "Its task's configuration sets its resources."),
    )


@action(CLUSTER + "/edit")
async def save_cluster(visit: Visit) -> Response:
    visit.rights.require_admin()
    spec = read_spec(visit)
    visit.form.finish()
    live = _as_seen(visit)
    visit.form.require_seen(revision_of(live.record.spec), live.record.name)
    await visit.plane.cluster_admin.edit(visit.user, live, spec)
    return visit.done(visit.url("cluster"), "Saved. Start the cluster to apply the change.")


@action(CLUSTER + "/start")
async def start_cluster(visit: Visit) -> Response:
    await visit.plane.cluster_admin.start(visit.user, visit.cluster)
    return visit.done(None, f"Starting {visit.cluster.record.name}.")


@page(CLUSTER + "/stop")
async def confirm_stop(visit: Visit) -> Response:
    return await _confirmation(visit, Action.STOP)


@action(CLUSTER + "/stop")
async def stop_cluster(visit: Visit) -> Response:
    await visit.plane.cluster_admin.stop(visit.user, _as_seen(visit), keep_queue=False)
    return visit.done(visit.url("clusters"), f"Stopping {visit.cluster.record.name}.")


@page(CLUSTER + "/delete")
async def confirm_delete(visit: Visit) -> Response:
    return await _confirmation(visit, Action.DELETE)


@action(CLUSTER + "/delete")
async def delete_cluster(visit: Visit) -> Response:
    await visit.plane.cluster_admin.delete(visit.user, _as_seen(visit))
    return visit.done(visit.url("clusters"), f"Deleting {visit.cluster.record.name}.")


@page(CLUSTER + "/clean-up")
async def confirm_clean_up(visit: Visit) -> Response:
    return await _confirmation(visit, Action.CLEAN_UP)


@action(CLUSTER + "/clean-up")
async def clean_up(visit: Visit) -> Response:
    await visit.plane.runs.clean_up(visit.user, _as_seen(visit))
    return visit.done(
        visit.url("clusters", type=ClusterType.MANAGED.value), f"Cleaning up {visit.cluster.record.name}."
    )


async def _describe(visit: Visit, live: LiveCluster) -> tuple[ClusterOverview, dict[Action, str | None]]:
    found = await overview(visit.plane, live)
    return found, await obstacles(visit.plane, visit.user, live, found.status)


async def _confirmation(visit: Visit, of: Action) -> Response:
    found, why = await _describe(visit, visit.cluster)
    return visit.render(
        "clusters/confirm.html",
        cluster=found,
        action=of.value,
        why=why.get(of, f"That is not for a cluster of the type {found.type.value}."),
        impact=at_stake(visit.plane, visit.cluster, visit.rights),
    )


def _as_seen(visit: Visit) -> LiveCluster:
    """The cluster that the form was opened for, and never a later one of the same name."""
    if visit.form.text("uid") != visit.cluster.record.uid:
        raise ConflictError("The cluster was deleted and created again since you opened this page. Reload it.")
    return visit.cluster
