"""The runs of published tasks."""

from functools import partial

from starlette.responses import Response

from rayplex.api.revocation import keep_while_allowed
from rayplex.console.log_view import download, log_view
from rayplex.console.routing import TASK, WORKSPACE, action, page
from rayplex.console.visit import PAGE_ROWS, Visit
from rayplex.control.clock import now_ms
from rayplex.control.log_reader import LogReader
from rayplex.core.errors import refusal
from rayplex.core.runs import Run

RUN = TASK + "/runs/{number}"


@page(WORKSPACE + "/runs")
async def runs(visit: Visit) -> Response:
    found = await visit.plane.runs.newest(visit.user, visit.workspace, None, None, PAGE_ROWS + 1, visit.skipped())
    return visit.render("tasks/runs.html", rows=visit.rows_from(found))


@page(RUN)
async def run(visit: Visit) -> Response:
    found, logs = await _run(visit), visit.plane.run_logs
    log = LogReader(logs.size(found), partial(logs.read, found, follow=False))
    return visit.render("tasks/run.html", log=await log_view(visit, log), **_context(visit, found))


@page(RUN + "/diagnostics", waits=True)
async def run_diagnostics(visit: Visit) -> Response:
    found = await _run(visit)
    read = await visit.plane.runs.diagnose(visit.user, found)
    return visit.render("tasks/run_diagnostics.html", diagnostics=read, run=found)


@page(RUN + "/log")
async def download_run_log(visit: Visit) -> Response:
    found = await _run(visit)
    keep_while_allowed(visit.request.scope, lambda user: visit.plane.runs.require_sight(user, found))
    return download(f"{found.task}-{found.number}", visit.plane.run_logs.read(found, 0, follow=False))


@page(RUN + "/stop")
async def confirm_stop_run(visit: Visit) -> Response:
    return visit.render("tasks/stop.html", **_context(visit, await _run(visit)))


@action(RUN + "/stop")
async def stop_run(visit: Visit) -> Response:
    await visit.plane.runs.stop(visit.user, await _run(visit))
    return visit.done(visit.url("run"), "Stopping the run.")


@action(RUN + "/resume")
async def resume_run(visit: Visit) -> Response:
    await visit.plane.runs.suspend(visit.user, await _run(visit), suspend=False)
    return visit.done(None, "Resuming the run.")


async def _run(visit: Visit) -> Run:
    return await visit.plane.runs.get(visit.user, visit.workspace, visit.task.name, visit.number("number"))


def _context(visit: Visit, of: Run) -> dict[str, object]:
    all_runs = visit.plane.runs
    return {
        "run": of,
        "message": all_runs.message(of),
        "cleanup_ms": of.next_cleanup_ms(now_ms()),
        "has_cluster": visit.plane.clusters.with_uid(of.cluster_uid) is not None,
        "why": "The run has finished." if of.finished else refusal(lambda: all_runs.require_control(visit.user, of)),
    }
