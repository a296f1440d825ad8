"""The files of runtime environments."""

from fastapi import APIRouter, Request

from rayplex.api.requests import WORKSPACE, Caller, Plane
from rayplex.core.errors import NotFoundError

router = APIRouter()


@router.get(WORKSPACE + "/packages/{name}")
async def find_package(plane: Plane, caller: Caller, workspace: str, name: str) -> None:
    """404 if the package has to be uploaded."""
    if await plane.packages.needs_upload(caller, workspace, name):
        raise NotFoundError(f"The package {name} has to be uploaded.")


@router.put(WORKSPACE + "/packages/{name}")
async def upload_package(plane: Plane, caller: Caller, workspace: str, name: str, request: Request) -> None:
    """The body is the file. A runtime environment then names it as `gcs://NAME`."""
    await plane.packages.upload(caller, workspace, name, request.stream())
