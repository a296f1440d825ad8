"""Publishing a task, giving it new code, and its Task Resource Configuration."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from starlette.responses import Response

from rayplex.console.job_form import blaming_terms
from rayplex.console.pages.tasks import task_obstacles
from rayplex.console.routing import TASK, WORKSPACE, action, page
from rayplex.console.task_form import read_settings, settings_context
from rayplex.console.uploads import read_code
from rayplex.console.visit import Visit
from rayplex.control.tasks import Report
from rayplex.core.access import Role
from rayplex.core.jobs import JobRequest
from rayplex.core.tasks import Binding, Definition, check_task_name
from rayplex.core.wording import counted


@page(WORKSPACE + "/new-task")
async def new_task(visit: Visit) -> Response:
    why = visit.lacks(Role.MEMBER)
    return visit.render("tasks/publish.html", why=why, **settings_context(visit, None))


@action(WORKSPACE + "/new-task", takes_files=True)
async def publish_task(visit: Visit) -> Response:
    form, tasks = visit.form, visit.plane.tasks
    if form.flag("check"):
        target = form.text("mode") == "managed" or form.text("cluster")
        fields = {**await read_code(visit), **(await read_settings(visit, None) if target else {})}
        form.finish()
        return _findings(visit, await tasks.check(visit.user, visit.workspace, Definition(**fields)))
    name = form.required("name", str, "", check_task_name)
    fields = {**await read_code(visit), **await read_settings(visit, None)}
    if (visit.workspace, name) in tasks.all:
        form.fault("name", f"The task {name} exists. Choose another name, or publish a new version from its page.")
    return await _publish(visit, name, fields, update=False)


@page(TASK + "/code")
async def new_version(visit: Visit) -> Response:
    task = visit.task
    why, latest = task_obstacles(visit, task), task.latest
    editable = not (why["change"] or visit.is_refresh)
    source = await visit.plane.packages.only_source(latest.packages[latest.definition.package]) if editable else None
    return visit.render("tasks/code.html", task=task, why=why, source=source)


@action(TASK + "/code", takes_files=True)
async def publish_version(visit: Visit) -> Response:
    tasks, task = visit.plane.tasks, visit.task
    tasks.require_control(visit.user, task)
    fields = await read_code(visit)
    if visit.form.flag("check"):
        visit.form.finish()
        return _findings(visit, await tasks.check_code_for(visit.user, task, fields["package"]))
    return await _publish(visit, task.name, fields, update=True)


@page(TASK + "/configuration")
async def configuration(visit: Visit) -> Response:
    task = visit.task
    context = settings_context(visit, task.latest.definition)
    return visit.render("tasks/configuration.html", task=task, why=task_obstacles(visit, task), **context)


@action(TASK + "/configuration", takes_files=True)
async def update_task(visit: Visit) -> Response:
    task = visit.task
    visit.plane.tasks.require_control(visit.user, task)
    return await _publish(visit, task.name, await read_settings(visit, task.latest.definition), update=True)


async def _publish(visit: Visit, name: str, fields: dict[str, Any], update: bool) -> Response:
    visit.form.finish()
    if update:
        visit.form.require_seen(visit.task.latest.number, name)
    with _blaming_binding(visit, fields.get("binding")):
        task, report = await visit.plane.tasks.publish(visit.user, visit.workspace, name, fields, update)
    findings = f", with {counted(len(report.findings), 'finding')}" if report.findings else ""
    return visit.done(visit.url("task", task=name), f"Published version {task.latest.number} of {name}{findings}.")


def _blaming_binding(visit: Visit, binding: Binding | None) -> AbstractContextManager[None]:
    if binding is None:
        return nullcontext()
    request = JobRequest("true", virtual_cluster_id=binding.virtual_cluster_id, replica_sets=binding.replica_sets)
    return blaming_terms(visit.plane.tasks.target(binding), request)


def _findings(visit: Visit, report: Report) -> Response:
    return visit.render("tasks/checked.html", report=report)
