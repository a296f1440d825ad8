"""The files of runtime environments."""

from fastapi import APIRouter, Request

from rayplex.api.requests import WORKSPACE, Plane
from rayplex.core.errors import NotFoundError

router = APIRouter()


@router.get(WORKSPACE + "/packages/{name}")
async def find_package(plane: Plane, workspace: str, name: str) -> None:
    """404 if the package has to be uploaded."""
    if await plane.needs_upload(workspace, name):
        raise NotFoundError(f"The package {name} has to be uploaded.")


@router.put(WORKSPACE + "/packages/{name}")
async def upload_package(plane: Plane, workspace: str, name: str, request: Request) -> None:
    """The body is the file. A runtime environment then names it as `gcs://NAME`."""
    await plane.upload_package(workspace, name, request.stream())
