"""Packages for pods. The URL's signature stands in for a token."""

from pathlib import Path

from fastapi import APIRouter
from starlette.responses import FileResponse, Response, StreamingResponse

from rayplex.api.requests import Plane
from rayplex.control.downloads import PATH

router = APIRouter(include_in_schema=False)


@router.get(PATH + "/{signature}/{signed:path}")
async def download_package(plane: Plane, signature: str, signed: str) -> Response:
    content, kind = plane.downloads.open(signature, signed), "application/octet-stream"
    return (
        FileResponse(content, media_type=kind)
        if isinstance(content, Path)
        else StreamingResponse(content, media_type=kind)
    )
