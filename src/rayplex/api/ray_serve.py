"""Serve's REST API, for `serve deploy`, `status`, `config` and `shutdown`, on one virtual cluster's own instance."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import RootModel

from rayplex.api import ray_jobs
from rayplex.api.requests import BoundTo, MyRights, TheCluster, read_body

router = APIRouter()
router.add_api_route("/api/ray/version", ray_jobs.version, methods=["GET"])


@router.api_route("/api/serve/applications/", methods=["GET", "PUT", "DELETE"])
async def applications(the: TheCluster, rights: MyRights, scope: BoundTo, request: Request) -> Response:
    config = (await read_body(request, RootModel[dict[str, Any]])).root if request.method == "PUT" else None
    reply = await the.call_serve(rights, scope, request.method, dict(request.query_params), config)
    return Response(reply["text"], reply["status"], media_type=reply["content_type"])
