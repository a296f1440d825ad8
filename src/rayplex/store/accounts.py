"""Workspaces, users and tokens, and the server's own epoch."""

import hashlib
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Connection, Select, delete, insert, select, update

from rayplex.core.access import Role, User
from rayplex.core.retention import FOR_A_NEW_HOME
from rayplex.core.workspaces import Workspace
from rayplex.store import schema
from rayplex.store.database import execute_many, put_row

DEFAULT_WORKSPACE = "default"
FIRST_USER = "admin"
HOME_TOKEN = "home"


@dataclass(frozen=True)
class Token:
    id: str
    user_name: str
    label: str
    created_ms: int


def token_hash(token: str) -> str:
    """Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def begin_epoch(connection: Connection, home_token: str, now_ms: int) -> int:
    """Record a start of the server. The token in the home's file is the first user's."""
    epoch: int = (connection.scalar(select(schema.server.c.epoch)) or 0) + 1
    row: dict[str, object] = {"id": 1, "epoch": epoch}
    if epoch == 1:
        row["retention"] = vars(FOR_A_NEW_HOME)
        put_workspace(connection, Workspace(DEFAULT_WORKSPACE))
        put_user(connection, User(FIRST_USER, server_admin=True))
    put_row(connection, schema.server, row)
    if token_hash(home_token) not in tokens(connection):
        put_token(connection, token_hash(home_token), Token(HOME_TOKEN, FIRST_USER, "The home's own", now_ms))
    return epoch


def skip_epochs(connection: Connection, now_s: int) -> None:
    """For a restored database, whose agents have seen later epochs. No server starts as often as once a second."""
    connection.execute(update(schema.server).where(schema.server.c.epoch < now_s).values(epoch=now_s))


def workspaces(connection: Connection) -> dict[str, Workspace]:
    rows = connection.execute(select(schema.workspace).where(schema.workspace.c.settings.is_not(None)))
    return {row.name: Workspace(**row.settings) for row in rows}


def put_workspace(connection: Connection, workspace: Workspace) -> None:
    put_row(connection, schema.workspace, {"name": workspace.name, "settings": vars(workspace)})


def drop_workspace(connection: Connection, name: str) -> None:
    connection.execute(update(schema.workspace).where(schema.workspace.c.name == name).values(settings=None))
    for table in (schema.role, schema.secret, schema.package):
        connection.execute(delete(table).where(table.c.workspace == name))


def users(connection: Connection, only: str | None = None) -> dict[str, User]:
    roles: dict[str, dict[str, Role]] = {}
    for row in connection.execute(_of_user(schema.role.c.user_name, only)):
        roles.setdefault(row.user_name, {})[row.workspace] = Role(row.role)
    rows = connection.execute(_of_user(schema.user.c.name, only).where(~schema.user.c.removed))
    return {row.name: User(row.name, row.server_admin, roles.get(row.name, {})) for row in rows}


def put_user(connection: Connection, user: User, removed: bool = False) -> None:
    put_row(connection, schema.user, {"name": user.name, "server_admin": user.server_admin, "removed": removed})
    connection.execute(delete(schema.role).where(schema.role.c.user_name == user.name))
    roles = [{"user_name": user.name, "workspace": name, "role": role.value} for name, role in user.roles.items()]
    execute_many(connection, insert(schema.role), roles)


def drop_user(connection: Connection, name: str) -> None:
    put_user(connection, User(name), removed=True)
    connection.execute(delete(schema.token).where(schema.token.c.user_name == name))


def tokens(connection: Connection, only_of: str | None = None) -> dict[str, Token]:
    """By hash."""
    rows = connection.execute(_of_user(schema.token.c.user_name, only_of))
    return {row.sha256: Token(row.id, row.user_name, row.label, row.created_ms) for row in rows}


def put_token(connection: Connection, sha256: str, token: Token) -> None:
    put_row(connection, schema.token, {**vars(token), "sha256": sha256})


def drop_token(connection: Connection, token_id: str) -> None:
    connection.execute(delete(schema.token).where(schema.token.c.id == token_id))


def _of_user(column: Column[str], name: str | None) -> Select[Any]:
    return select(column.table) if name is None else select(column.table).where(column == name)
