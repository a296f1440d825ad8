"""Workspaces and their secrets."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from rayplex.api.requests import WORKSPACE, Body, Caller, Plane
from rayplex.core.secrets import Secret
from rayplex.core.workspaces import LOCAL, Workspace

router = APIRouter()


class WorkspaceSettings(Body):
    """A null removes a setting."""

    cpu_image: str | None = None
    gpu_image: str | None = None
    max_clusters: StrictInt | None = None
    max_cpus: StrictFloat | None = None
    max_gpus: StrictInt | None = None
    max_memory: StrictInt | None = None
    kubeconfig: str | None = Field(None, max_length=4096, description="A path on the server's machine.")
    kube_context: str | None = Field(None, max_length=1000)
    server_url: str | None = Field(None, max_length=1000, description="Where pods reach this server.")
    pod_settings: dict[str, Any] | None = None


class NewWorkspace(WorkspaceSettings):
    name: str
    backend: str = LOCAL
    namespace: str | None = None


class SecretValue(Body):
    value: str
    shared: StrictBool | None = None


@router.get("/workspaces")
async def list_workspaces(plane: Plane, caller: Caller) -> list[Workspace]:
    return plane.workspaces.visible(caller)


@router.post("/workspaces", status_code=201)
async def create_workspace(plane: Plane, caller: Caller, new: NewWorkspace) -> Workspace:
    return await plane.workspaces.create(caller, new.name, new.model_dump(exclude={"name"}, exclude_none=True))


@router.get(WORKSPACE)
async def get_workspace(plane: Plane, caller: Caller, workspace: str) -> Workspace:
    return plane.workspaces.get(workspace, caller)


@router.patch(WORKSPACE)
async def update_workspace(plane: Plane, caller: Caller, workspace: str, settings: WorkspaceSettings) -> Workspace:
    return await plane.workspaces.update(caller, workspace, settings.model_dump(exclude_unset=True))


@router.delete(WORKSPACE, status_code=204)
async def delete_workspace(plane: Plane, caller: Caller, workspace: str) -> None:
    await plane.workspaces.remove(caller, workspace)


@router.get(WORKSPACE + "/secrets")
async def list_secrets(plane: Plane, caller: Caller, workspace: str) -> list[Secret]:
    """Those that the caller may use, without their values."""
    return await plane.secrets.open_to(caller, plane.workspaces.get(workspace, caller).name)


@router.put(WORKSPACE + "/secrets/{name}")
async def set_secret(plane: Plane, caller: Caller, workspace: str, name: str, new: SecretValue) -> Secret:
    return await plane.secrets.put(caller, plane.workspaces.get(workspace, caller).name, name, new.value, new.shared)


@router.delete(WORKSPACE + "/secrets/{name}", status_code=204)
async def delete_secret(plane: Plane, caller: Caller, workspace: str, name: str) -> None:
    await plane.secrets.remove(caller, workspace, name)
