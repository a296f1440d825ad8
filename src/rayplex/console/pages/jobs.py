"""A cluster's queue and jobs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.responses import Response

from rayplex.api.revocation import keep_while_allowed
from rayplex.console.forms import replica_sets
from rayplex.console.job_form import blaming_terms, read_secrets, read_virtual_cluster, usable_virtual_clusters
from rayplex.console.log_view import download, log_view
from rayplex.console.pages.virtual_clusters import in_a_cluster
from rayplex.console.routing import CLUSTER, WORKSPACE, action, page
from rayplex.console.uploads import read_files
from rayplex.console.visit import PAGE_ROWS, Visit
from rayplex.control import queue
from rayplex.control.log_reader import LogReader
from rayplex.core import admission, quantities
from rayplex.core.errors import UnavailableError, refusal
from rayplex.core.jobs import Job, JobRequest
from rayplex.core.names import PRIMARY
from rayplex.core.runtime_envs import UPLOADED, check_runtime_env

JOB = CLUSTER + "/jobs/{job}"
_MOST_EVENTS = 30
_FIELDS: dict[str, Callable[[str], Any]] = {
    "submission_id": str,
    "replica_sets": replica_sets,
    "cpus": quantities.cpus,
    "gpus": quantities.number,
    "priority": quantities.whole_number,
    "time_limit_s": quantities.seconds,
}


@page(WORKSPACE + "/jobs")
async def choose_jobs(visit: Visit) -> Response:
    return in_a_cluster(visit, "jobs", "Jobs")


@page(CLUSTER + "/jobs")
async def jobs(visit: Visit) -> Response:
    board, rights, within = visit.cluster.desk.board, visit.rights, visit.query.get("within") or None
    return visit.render(
        "jobs/queue.html",
        waiting=visit.rows(queue.waiting(board, rights, within)),
        running=queue.running(board, rights, within),
        most_running=PAGE_ROWS,
        **list_context(visit),
    )


@page(CLUSTER + "/job-history")
async def job_history(visit: Visit) -> Response:
    within, before = (visit.query.get(name) or None for name in ("within", "before"))
    found = await visit.cluster.jobs.newest(visit.rights, within, PAGE_ROWS + 1, None, before)
    rows = visit.rows_before(found, lambda each: each.submission_id)
    return visit.render("jobs/history.html", rows=rows, **list_context(visit))


@page(CLUSTER + "/new-job")
async def new_job(visit: Visit) -> Response:
    return visit.render("jobs/submit.html", **list_context(visit))


@action(CLUSTER + "/new-job", takes_files=True)
async def submit_job(visit: Visit) -> Response:
    form = visit.form

    def read(name: str) -> Any:
        return form.optional(
            name, _FIELDS[name], lambda value: admission.normalise(JobRequest("true", **{name: value}), None)
        )

    entrypoint, secrets = form.required("entrypoint", str, ""), await read_secrets(visit)
    given = {name: value for name in _FIELDS if (value := read(name)) is not None}
    runtime_env = form.mapping("runtime_env", check_runtime_env)
    if uploaded := await read_files(visit, "files"):
        runtime_env["working_dir"] = UPLOADED + uploaded[0]
    if (name := given.get("submission_id")) and await visit.cluster.jobs.find(name):
        form.fault("submission_id", f"The job {name} already exists. Use another id.")
    form.finish()
    request = JobRequest(
        entrypoint, virtual_cluster_id=read_virtual_cluster(form), secrets=secrets, runtime_env=runtime_env, **given
    )
    with blaming_terms(visit.cluster, request):
        submitted = await visit.cluster.jobs.submit(visit.rights, request)
    return visit.done(visit.url("job", job=submitted.submission_id), f"Submitted {submitted.submission_id}.")


@page(JOB)
async def job(visit: Visit) -> Response:
    found, cluster = await _job(visit), visit.cluster
    return visit.render(
        "jobs/job.html",
        job=found,
        why_not=_why_not(visit, found),
        waiting=cluster.jobs.why(found) if found.queued else None,
        events=await cluster.accounting.events_of_job(found, _MOST_EVENTS),
        log=await log_view(visit, LogReader(cluster.jobs.log_size(found), partial(cluster.jobs.log, found))),
    )


@page(JOB + "/audit", waits=True)
async def placement_audit(visit: Visit) -> Response:
    found, audit, problem = await _job(visit), None, None
    try:
        audit = await visit.cluster.aftermath.audit(visit.rights, found.submission_id)
    except UnavailableError as error:
        problem = str(error)
    return visit.render("jobs/audit.html", job=found, why_not=_why_not(visit, found), audit=audit, problem=problem)


@page(JOB + "/log")
async def download_job_log(visit: Visit) -> Response:
    found = await _job(visit)
    keep_while_allowed(visit.request.scope, lambda user: visit.cluster.rights(user).require_sight_of(found))
    return download(found.submission_id, visit.cluster.jobs.log(found))


@page(JOB + "/stop")
async def confirm_stop_job(visit: Visit) -> Response:
    found = await _job(visit)
    return visit.render("jobs/stop.html", job=found, why_not=_why_not(visit, found))


@action(JOB + "/stop")
async def stop_job(visit: Visit) -> Response:
    found = await _job(visit)
    stopped = await visit.cluster.jobs.stop(visit.rights, found)
    return visit.done(visit.url("job"), f"Stopping {found.submission_id}." if stopped else "It had already finished.")


@action(JOB + "/priority")
async def reprioritise(visit: Visit) -> Response:
    found, form = await _job(visit), visit.form
    visit.rights.require_control(found)
    priority = form.required("priority", quantities.whole_number, 0)
    form.finish()
    with form.blaming("priority"):
        await visit.cluster.jobs.change(visit.rights, found, None, priority)
    form.finish()
    return visit.done(None, f"{found.submission_id} now has priority {priority}.")


@action(JOB + "/hold")
async def hold_job(visit: Visit) -> Response:
    held = visit.form.flag("held")
    changed = await visit.cluster.jobs.change(visit.rights, await _job(visit), held, None)
    return visit.done(None, f"{'Held' if held else 'Released'} {changed.submission_id}.")


def list_context(visit: Visit) -> dict[str, object]:
    cluster = visit.cluster
    return {
        "open_to_user": partial(usable_virtual_clusters, cluster, visit.rights),
        "why_not": partial(_why_not, visit),
        "cannot_submit": refusal(lambda: visit.rights.require_use(PRIMARY))
        or refusal(cluster.jobs.require_open_to_users)
        or cluster.jobs.refusal,
    }


async def _job(visit: Visit) -> Job:
    return await visit.cluster.jobs.get(visit.rights, visit.names["job"])


def _why_not(visit: Visit, of: Job) -> str | None:
    """Of stopping or changing it."""
    return "The job has finished." if of.finished else refusal(lambda: visit.rights.require_control(of))
