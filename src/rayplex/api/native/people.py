"""Users, roles, tokens and the audit log."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, StrictBool

from rayplex.api.requests import WORKSPACE, Body, Caller, Limit, Plane
from rayplex.core.access import Role, User

router = APIRouter()

Before = Annotated[int | None, Query(ge=0, le=2**62, description="The id of the last record of the previous page.")]


class NewUser(Body):
    name: str
    server_admin: StrictBool = False
    roles: dict[str, Role] = Field(default_factory=dict)


class NewRole(Body):
    role: Role | None


class NewToken(Body):
    user_name: str | None = None
    label: str = Field("", max_length=200)


class TokenModel(BaseModel):
    id: str
    user_name: str
    label: str
    created_ms: int
    token: str | None = None


class AuditRecord(BaseModel):
    id: int
    at_ms: int
    user: str
    workspace: str | None
    action: str
    target: str
    details: Mapping[str, Any]


@router.get("/me")
async def get_own_user(caller: Caller) -> User:
    return caller


@router.get("/users")
async def list_users(plane: Plane, caller: Caller) -> list[User]:
    return plane.people.users(caller)


@router.post("/users", status_code=201)
async def create_user(plane: Plane, caller: Caller, new: NewUser) -> User:
    for workspace in new.roles:
        plane.workspaces.get(workspace, caller)
    await plane.people.add(caller, User(new.name, new.server_admin, new.roles))
    return plane.people.named(new.name)


@router.delete("/users/{name}", status_code=204)
async def delete_user(plane: Plane, caller: Caller, name: str) -> None:
    """Their tokens and roles go. Their jobs, tasks and secrets stay."""
    await plane.people.remove(caller, name)


@router.put(WORKSPACE + "/roles/{name}", status_code=204)
async def set_role(plane: Plane, caller: Caller, workspace: str, name: str, new: NewRole) -> None:
    """A null takes the user out of the workspace."""
    await plane.people.set_role(caller, name, plane.workspaces.get(workspace, caller).name, new.role)


@router.get("/tokens")
async def list_tokens(plane: Plane, caller: Caller) -> list[TokenModel]:
    """A server admin gets everyone's."""
    return [TokenModel(**vars(each)) for each in plane.people.tokens(caller)]


@router.post("/tokens", status_code=201)
async def create_token(plane: Plane, caller: Caller, new: NewToken) -> TokenModel:
    """Only this answer has the token itself."""
    about, token = await plane.people.issue(caller, new.user_name, new.label)
    return TokenModel(**vars(about), token=token)


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(plane: Plane, caller: Caller, token_id: str) -> None:
    await plane.people.revoke(caller, token_id)


@router.get("/audit-log", response_model=list[AuditRecord])
async def read_audit_log(
    plane: Plane,
    caller: Caller,
    workspace: str | None = None,
    user: str | None = None,
    before: Before = None,
    limit: Limit = 100,
) -> Any:
    """The newest first. That of the whole server is for server admins."""
    return list(map(vars, await plane.people.audit_log(caller, workspace, user, before, limit)))
