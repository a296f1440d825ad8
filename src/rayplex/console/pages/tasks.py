"""Published tasks: the list, and one task with its runs."""

from starlette.responses import Response

from rayplex.console.routing import TASK, WORKSPACE, action, page
from rayplex.console.visit import PAGE_ROWS, Visit
from rayplex.core.access import Role
from rayplex.core.errors import refusal
from rayplex.core.tasks import Task


@page(WORKSPACE + "/tasks")
async def tasks(visit: Visit) -> Response:
    plane, wanted = visit.plane, visit.query.get("q", "").strip().lower()
    rows = visit.rows(each for each in plane.tasks.visible(visit.user, visit.workspace) if wanted in each.name.lower())
    unready: dict[str, str | None] = {}
    return visit.render(
        "tasks/list.html",
        rows=rows,
        why={each.name: task_obstacles(visit, each, unready) for each in rows.shown},
        statuses=await plane.runs.latest_statuses(visit.user, visit.workspace, rows.shown),
        cannot_publish=visit.lacks(Role.MEMBER),
    )


@page(TASK)
async def task(visit: Visit) -> Response:
    plane, found, before = visit.plane, visit.task, visit.number("before")
    runs = await plane.runs.newest(visit.user, visit.workspace, found.name, before and before - 1, PAGE_ROWS + 1)
    why, report = task_obstacles(visit, found), None
    # The findings stay on the page as they were when it was opened.
    if not (visit.is_refresh or why["resources"]):
        report = await plane.tasks.report(visit.workspace, found.latest.definition, found.latest.packages)
    rows = visit.rows_before(runs, lambda each: each.number)
    return visit.render(
        "tasks/details.html", task=found, why=why, report=report, rows=rows, has_service=plane.serving.has(found)
    )


@action(TASK + "/run")
async def start_run(visit: Visit) -> Response:
    run = await visit.plane.runs.start(visit.user, visit.workspace, visit.task.name, None)
    return visit.done(visit.url("run", number=run.number))


@page(TASK + "/delete")
async def confirm_delete_task(visit: Visit) -> Response:
    found = visit.task
    unfinished = [each.run for each in visit.plane.live_runs.unfinished(found.workspace, found.name)]
    return visit.render("tasks/delete.html", task=found, why=task_obstacles(visit, found), unfinished=unfinished)


@action(TASK + "/delete")
async def delete_task(visit: Visit) -> Response:
    await visit.plane.runs.delete_task(visit.user, visit.workspace, name := visit.task.name)
    return visit.done(visit.url("tasks"), f"Deleted {name}.")


def task_obstacles(visit: Visit, of: Task, unready: dict[str, str | None] | None = None) -> dict[str, str | None]:
    """A list passes one `unready` for all its tasks, so that each cluster's health is worked out once."""
    plane, binding, managed = visit.plane, of.latest.definition.binding, of.latest.definition.managed
    stale, unready = plane.tasks.why_stale(binding) if binding else None, {} if unready is None else unready
    if binding and not stale and binding.uid not in unready:
        unready[binding.uid] = refusal(lambda: plane.tasks.ready_target(binding))
    resources = refusal(lambda: managed and plane.clusters.resolved(visit.workspace, managed, managed=True))
    return {
        "stale": stale,
        "resources": resources,
        "change": refusal(lambda: plane.tasks.require_control(visit.user, of)),
        "run": visit.lacks(Role.MEMBER) or stale or (unready[binding.uid] if binding else resources),
    }
