"""Published tasks that run as services."""

import contextlib
from dataclasses import dataclass

from starlette.responses import Response

from rayplex.console.routing import TASK, WORKSPACE, action, page
from rayplex.console.visit import Visit
from rayplex.core import quantities, serving
from rayplex.core.errors import NotFoundError, refusal
from rayplex.core.serving import Service, ServiceHealth

SERVICE = TASK + "/service"


@dataclass(frozen=True)
class _Row:
    service: Service
    health: ServiceHealth


@page(WORKSPACE + "/services")
async def services(visit: Visit) -> Response:
    plane = visit.plane
    rows = visit.rows(
        _Row(each, plane.serving.health(each)) for each in plane.serving.visible(visit.user, visit.workspace)
    )
    return visit.render("services/list.html", rows=rows, possible=plane.clusters.is_on_kubernetes(visit.workspace))


@page(SERVICE)
async def service(visit: Visit) -> Response:
    found = _service(visit)
    return visit.render(
        "services/details.html", service=found, health=visit.plane.serving.health(found), why=_why(visit)
    )


@page(SERVICE + "/diagnostics", waits=True)
async def service_diagnostics(visit: Visit) -> Response:
    return visit.render("services/diagnostics.html", diagnostics=await visit.plane.serving.diagnose(_service(visit)))


@page(SERVICE + "/deploy")
async def new_deployment(visit: Visit) -> Response:
    old = None
    with contextlib.suppress(NotFoundError):
        old = _service(visit)
    return visit.render("services/deploy.html", task=visit.task, old=old, why=_why(visit))


@action(SERVICE + "/deploy")
async def deploy_service(visit: Visit) -> Response:
    task, form = visit.task, visit.form
    visit.plane.tasks.require_control(visit.user, task)
    number = form.optional("version", quantities.whole_number)
    import_path = form.optional("import_path", str, serving.check_import_path)
    route_prefix = form.optional("route_prefix", str, serving.check_route_prefix)
    form.finish()
    await visit.plane.serving.deploy(visit.user, visit.workspace, task.name, number, import_path, route_prefix)
    return visit.done(visit.url("service"))


@page(SERVICE + "/delete")
async def confirm_delete_service(visit: Visit) -> Response:
    return visit.render("services/delete.html", health=visit.plane.serving.health(_service(visit)), why=_why(visit))


@action(SERVICE + "/delete")
async def delete_service(visit: Visit) -> Response:
    await visit.plane.serving.remove(visit.user, visit.workspace, name := visit.task.name)
    return visit.done(visit.url("services"), f"The service of {name} is being deleted.")


def _service(visit: Visit) -> Service:
    return visit.plane.serving.get(visit.user, visit.workspace, visit.task.name)


def _why(visit: Visit) -> str | None:
    return refusal(lambda: visit.plane.serving.require_control(visit.user, visit.task))
