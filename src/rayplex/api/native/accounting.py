"""Usage reports."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query

from rayplex.api.requests import CLUSTER, WORKSPACE, Caller, MyRights, Plane, TheCluster
from rayplex.core import usage_report
from rayplex.core.usage_report import Period, UsageRow

router = APIRouter()

_FAR_FUTURE_MS = 2**47
Moment = Annotated[int, Query(ge=0, le=_FAR_FUTURE_MS)]


async def _query(
    by: Annotated[list[Literal["virtual_cluster_id", "user", "node_type"]], Query(default_factory=list)],
    since_ms: Moment = 0,
    until_ms: Moment = _FAR_FUTURE_MS,
    period: Period | None = None,
) -> usage_report.Query:
    return usage_report.Query(since_ms, until_ms, by, period)


Asked = Annotated[usage_report.Query, Depends(_query)]


@router.get(CLUSTER + "/usage")
async def get_usage(the: TheCluster, rights: MyRights, query: Asked) -> list[UsageRow]:
    """Of every hour, in UTC, that the span touches."""
    return await the.accounting.usage(rights, query)


@router.get(WORKSPACE + "/usage")
async def get_workspace_usage(plane: Plane, caller: Caller, workspace: str, query: Asked) -> list[UsageRow]:
    """Of all its clusters and services together, also the RayJob-managed and the deleted."""
    return await plane.cluster_admin.usage(caller, plane.workspaces.get(workspace, caller).name, query)
