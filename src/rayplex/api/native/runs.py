"""The runs of published tasks."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from rayplex.api.native.clusters import DiagnosticsModel
from rayplex.api.native.jobs import Offset, Wait, log_response
from rayplex.api.native.tasks import TASK
from rayplex.api.requests import WORKSPACE, Body, Caller, IdempotencyKey, Limit, Plane
from rayplex.api.revocation import keep_while_allowed
from rayplex.control.clock import now_ms
from rayplex.control.plane import ControlPlane
from rayplex.core.jobs import JobStatus
from rayplex.core.runs import Phase, Reason, Run

router = APIRouter()

RUN = TASK + "/runs/{number}"
Number = Annotated[int, Field(ge=1, le=2**31)]


class NewRun(Body):
    version: StrictInt | None = None


class RunChange(Body):
    suspend: StrictBool


class RunModel(BaseModel):
    task: str
    number: int
    version: int
    status: JobStatus
    deployment_status: Phase
    reason: Reason | None
    message: str | None
    user: str
    scheduled: bool
    attempts: int
    cluster: str | None
    cluster_uid: str | None
    submission_id: str | None
    rayjob_config: Mapping[str, Any]
    created_ms: int
    ended_ms: int | None
    cleanup_ms: int | None


async def _run(
    request: Request, plane: Plane, caller: Caller, workspace: str, task: str, number: Number | Literal["latest"]
) -> Run:
    run = await plane.runs.get(caller, workspace, task, None if number == "latest" else number)
    keep_while_allowed(request.scope, lambda user: plane.runs.require_sight(user, run))
    return run


TheRun = Annotated[Run, Depends(_run)]


@router.get(WORKSPACE + "/runs")
async def list_runs(
    plane: Plane,
    caller: Caller,
    workspace: str,
    task: str | None = None,
    before: Annotated[int | None, Query(ge=1, le=2**31, description="With a task: the number of a run.")] = None,
    limit: Limit = 100,
) -> list[RunModel]:
    """The newest first."""
    return [
        _model(plane, each) for each in await plane.runs.newest(caller, workspace, task, before and before - 1, limit)
    ]


@router.post(TASK + "/runs", status_code=201)
async def start_run(
    plane: Plane,
    caller: Caller,
    workspace: str,
    task: str,
    new: NewRun | None = None,
    idempotency_key: IdempotencyKey = None,
) -> RunModel:
    return _model(plane, await plane.runs.start(caller, workspace, task, new.version if new else None, idempotency_key))


@router.get(RUN)
async def get_run(plane: Plane, run: TheRun, wait: Wait = 0) -> RunModel:
    """With `wait`, answers when the run has finished or after that many seconds."""
    return _model(plane, await plane.runs.wait(run, wait) if wait else run)


@router.patch(RUN)
async def change_run(plane: Plane, caller: Caller, run: TheRun, change: RunChange) -> RunModel:
    """Suspending ends its attempt and deletes its cluster; resuming begins a new attempt."""
    return _model(plane, await plane.runs.suspend(caller, run, change.suspend))


@router.post(RUN + "/stop")
async def stop_run(plane: Plane, caller: Caller, run: TheRun) -> RunModel:
    return _model(plane, await plane.runs.stop(caller, run))


@router.get(RUN + "/log", response_class=Response)
async def get_run_log(plane: Plane, run: TheRun, offset: Offset = 0, follow: bool = False) -> Response:
    """The bytes of all its attempts from `offset` on. With `follow`, the response ends when the run does."""
    return log_response(plane.run_logs.read(run, offset, follow))


@router.get(RUN + "/diagnostics")
async def get_run_diagnostics(plane: Plane, caller: Caller, run: TheRun) -> DiagnosticsModel:
    return DiagnosticsModel.of(await plane.runs.diagnose(caller, run))


def _model(plane: ControlPlane, run: Run) -> RunModel:
    plain = (
        "task",
        "number",
        "status",
        "user",
        "scheduled",
        "cluster",
        "cluster_uid",
        "rayjob_config",
        "created_ms",
        "ended_ms",
    )
    return RunModel(
        **{name: getattr(run, name) for name in plain},
        version=run.version.number,
        deployment_status=run.phase,
        reason=run.ending.reason if run.ending else None,
        message=plane.runs.message(run),
        attempts=run.attempt,
        submission_id=run.submission_id if run.job_status else None,
        cleanup_ms=run.next_cleanup_ms(now_ms()),
    )
