"""For how long history is kept."""

from fastapi import APIRouter
from pydantic import BaseModel, StrictInt

from rayplex.api.requests import Body, Caller, Plane

router = APIRouter()


class RetentionChange(Body):
    jobs: StrictInt | None = None
    runs: StrictInt | None = None
    events: StrictInt | None = None
    audit_log: StrictInt | None = None
    packages: StrictInt | None = None


class RetentionModel(BaseModel):
    kind: str
    days: int | None
    due: int | None
    """How many are older than that, and are about to be removed. Packages are not counted."""


@router.get("/retention")
async def get_retention(plane: Plane, caller: Caller) -> list[RetentionModel]:
    return await set_retention(plane, caller, RetentionChange())


@router.patch("/retention")
async def set_retention(
    plane: Plane, caller: Caller, change: RetentionChange, dry_run: bool = False
) -> list[RetentionModel]:
    """In days. Null keeps that kind for ever, and a kind that is left out stays as it is."""
    retention, due = await plane.expiry.change(caller, change.model_dump(exclude_unset=True), dry_run)
    return [RetentionModel(kind=kind, days=days, due=due.get(kind)) for kind, days in vars(retention).items()]
