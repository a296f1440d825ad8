"""Published tasks."""

from collections.abc import Mapping
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rayplex.api.native.clusters import SpecBody
from rayplex.api.requests import WORKSPACE, Body, Caller, Plane, ReplicaSets
from rayplex.control.plane import ControlPlane
from rayplex.control.tasks import Report
from rayplex.core.access import User
from rayplex.core.clusters import ClusterSpec, ClusterType
from rayplex.core.jobs import JobStatus
from rayplex.core.tasks import Archive, Binding, Definition, Overlap, Schedule, Task

router = APIRouter()

TASK = WORKSPACE + "/tasks/{task}"


class ArchiveBody(Body):
    filename: str = Field(max_length=255)
    package: str


class BindingBody(Body):
    cluster: str
    uid: str = Field("", description="Refuse the cluster of that name unless it has this uid.")
    virtual_cluster_id: str | None = None
    replica_sets: ReplicaSets | None = None


class ScheduleBody(Body):
    cron: str = Field(max_length=1000)
    timezone: str = "UTC"
    overlap: Overlap = Overlap.SKIP


class TaskUpdate(Body):
    """`package` is the name of an uploaded zip file. A `binding` replaces `managed`, and the reverse."""

    package: str = ""
    entrypoint: str = Field("", max_length=100_000)
    archives: list[ArchiveBody] = Field(default_factory=list)
    runtime_env: dict[str, Any] = Field(default_factory=dict)
    rayjob_config: dict[str, Any] = Field(default_factory=dict)
    secrets: list[str] = Field(default_factory=list)
    binding: BindingBody | None = None
    managed: SpecBody | None = None
    schedule: ScheduleBody | None = None

    def given(self) -> dict[str, Any]:
        converted = {
            "archives": [Archive(**dict(each)) for each in self.archives],
            "binding": self.binding and Binding(**dict(self.binding)),
            "managed": self.managed and self.managed.spec(),
            "schedule": self.schedule and Schedule(**dict(self.schedule)),
        }
        mode = {"binding", "managed"} if self.binding or self.managed else set()
        return {name: converted.get(name, getattr(self, name)) for name in sorted(self.model_fields_set | mode)}


class NewVersion(TaskUpdate):
    package: str
    entrypoint: str = Field(max_length=100_000)


class TaskModel(BaseModel):
    name: str
    version: int
    versions: list[int]
    owner: str
    published_by: str
    published_ms: int
    mode: Literal[ClusterType.STANDALONE, ClusterType.MANAGED]
    cluster: str | None
    cluster_uid: str | None
    virtual_cluster_id: str | None
    replica_sets: Mapping[str, int] | None
    stale: str | None
    resources: ClusterSpec | None
    entrypoint: str
    archives: list[str]
    runtime_env: dict[str, Any]
    rayjob_config: dict[str, Any]
    secrets: list[str]
    schedule: Schedule | None
    next_run_ms: int | None
    runs: int
    last_run_status: JobStatus | None


class Published(BaseModel):
    task: TaskModel
    report: Report


@router.get(WORKSPACE + "/tasks")
async def list_tasks(plane: Plane, caller: Caller, workspace: str) -> list[TaskModel]:
    statuses = await plane.runs.latest_statuses(caller, workspace)
    return [_model(plane, each, statuses.get(each.name)) for each in plane.tasks.visible(caller, workspace)]


@router.get(TASK)
async def get_task(plane: Plane, caller: Caller, workspace: str, task: str) -> TaskModel:
    """`resources` are those of its own cluster, or what its Standalone one has at present."""
    return await _with_last_run(plane, caller, plane.tasks.get(caller, workspace, task))


@router.put(TASK)
async def publish_task(plane: Plane, caller: Caller, workspace: str, task: str, new: NewVersion) -> Published:
    """A name that exists gets a new version, which takes nothing from the one before."""
    published, report = await plane.tasks.publish(caller, workspace, task, new.given(), update=False)
    return Published(task=await _with_last_run(plane, caller, published), report=report)


@router.patch(TASK)
async def update_task(plane: Plane, caller: Caller, workspace: str, task: str, update: TaskUpdate) -> Published:
    """Makes a new version, in which what is left out stays as it was. Runs under way are not affected."""
    published, report = await plane.tasks.publish(caller, workspace, task, update.given(), update=True)
    return Published(task=await _with_last_run(plane, caller, published), report=report)


@router.delete(TASK, status_code=204)
async def delete_task(plane: Plane, caller: Caller, workspace: str, task: str) -> None:
    """With its runs and their logs."""
    await plane.runs.delete_task(caller, workspace, task)


@router.get(TASK + "/check")
async def check_task(plane: Plane, caller: Caller, workspace: str, task: str) -> Report:
    """Against its target as that is now."""
    latest = plane.tasks.get(caller, workspace, task).latest
    return await plane.tasks.report(workspace, latest.definition, latest.packages)


@router.post(WORKSPACE + "/task-checks")
async def check_unpublished_task(plane: Plane, caller: Caller, workspace: str, new: NewVersion) -> Report:
    """With no target, only for hazards in the Ray version that the workspace's backend would start."""
    return await plane.tasks.check(caller, workspace, Definition(**new.given()))


async def _with_last_run(plane: ControlPlane, caller: User, task: Task) -> TaskModel:
    latest = await plane.runs.newest(caller, task.workspace, task.name, None, 1)
    return _model(plane, task, latest[0].status if latest else None)


def _model(plane: ControlPlane, task: Task, last_run_status: JobStatus | None) -> TaskModel:
    definition, binding = task.latest.definition, task.latest.definition.binding
    cluster = plane.clusters.with_uid(binding.uid) if binding else None
    return TaskModel(
        **{name: getattr(task, name) for name in ("name", "owner", "next_run_ms", "runs")},
        **{
            name: getattr(definition, name)
            for name in ("entrypoint", "runtime_env", "rayjob_config", "secrets", "schedule")
        },
        cluster=binding.cluster if binding else None,
        virtual_cluster_id=binding.virtual_cluster_id if binding else None,
        replica_sets=binding.replica_sets if binding else None,
        version=task.latest.number,
        versions=[each.number for each in task.versions],
        published_by=task.latest.user,
        published_ms=task.latest.published_ms,
        mode=ClusterType.STANDALONE if binding else ClusterType.MANAGED,
        cluster_uid=binding.uid if binding else None,
        stale=plane.tasks.why_stale(binding) if binding else None,
        resources=cluster.record.spec if cluster else definition.managed,
        archives=[each.filename for each in definition.archives],
        last_run_status=last_run_status,
    )
