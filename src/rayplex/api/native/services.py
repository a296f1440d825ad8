"""Published tasks that run as services."""

from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import Field, StrictInt

from rayplex.api.native.clusters import DiagnosticsModel
from rayplex.api.native.tasks import TASK
from rayplex.api.requests import WORKSPACE, Body, Caller, Plane
from rayplex.control.plane import ControlPlane
from rayplex.core.serving import Service, ServiceHealth

router = APIRouter()

SERVICE = TASK + "/service"


class NewDeployment(Body):
    version: StrictInt | None = Field(None, description="Of the task. Default: the latest.")
    import_path: str | None = Field(None, max_length=1000)
    route_prefix: str | None = Field(None, max_length=1000)


@dataclass(frozen=True)
class ServiceModel(ServiceHealth):
    task: str
    name: str
    version: int
    import_path: str
    route_prefix: str
    user: str
    deployed_ms: int


@router.get(WORKSPACE + "/services")
async def list_services(plane: Plane, caller: Caller, workspace: str) -> list[ServiceModel]:
    return [_model(plane, each) for each in plane.serving.visible(caller, workspace)]


@router.get(SERVICE)
async def get_service(plane: Plane, caller: Caller, workspace: str, task: str) -> ServiceModel:
    return _model(plane, plane.serving.get(caller, workspace, task))


@router.put(SERVICE, status_code=202)
async def deploy_service(plane: Plane, caller: Caller, workspace: str, task: str, new: NewDeployment) -> ServiceModel:
    """Start the task's Serve application as a RayService, or roll another version out."""
    found = await plane.serving.deploy(caller, workspace, task, new.version, new.import_path, new.route_prefix)
    return _model(plane, found)


@router.delete(SERVICE, status_code=202)
async def delete_service(plane: Plane, caller: Caller, workspace: str, task: str) -> None:
    """It is DELETING until its RayService has gone. The task stays."""
    await plane.serving.remove(caller, workspace, task)


@router.get(SERVICE + "/diagnostics")
async def get_service_diagnostics(plane: Plane, caller: Caller, workspace: str, task: str) -> DiagnosticsModel:
    return DiagnosticsModel.of(await plane.serving.diagnose(plane.serving.get(caller, workspace, task)))


def _model(plane: ControlPlane, service: Service) -> ServiceModel:
    plain = ("task", "name", "import_path", "route_prefix", "user", "deployed_ms")
    return ServiceModel(
        **{name: getattr(service, name) for name in plain},
        **vars(plane.serving.health(service)),
        version=service.version.number,
    )
