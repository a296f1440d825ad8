"""Usage reports."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from rayplex.api.requests import CLUSTER, TheCluster
from rayplex.core.usage_report import Period, UsageRow

router = APIRouter()

_FAR_FUTURE_MS = 2**47
Moment = Annotated[int, Query(ge=0, le=_FAR_FUTURE_MS)]


@router.get(CLUSTER + "/usage")
async def get_usage(
    the: TheCluster,
    by: Annotated[list[Literal["virtual_cluster_id", "user", "node_type"]], Query(default_factory=list)],
    since_ms: Moment = 0,
    until_ms: Moment = _FAR_FUTURE_MS,
    period: Period | None = None,
) -> list[UsageRow]:
    """Of every hour, in UTC, that the span touches."""
    return await the.accounting.usage(since_ms, until_ms, by, period)
