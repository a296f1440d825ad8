"""Signing a browser in to the console."""

from fastapi import APIRouter, Request

from rayplex.api.guard import token_in
from rayplex.api.requests import Plane

router = APIRouter()


@router.post("/console-tickets")
async def create_console_ticket(plane: Plane, request: Request) -> dict[str, str]:
    """`/console/sign-in?ticket=TICKET` signs a browser in as the caller: once, and within five minutes."""
    return {"ticket": plane.sign_ins.ticket(token_in(request.headers) or "")}
