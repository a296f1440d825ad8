"""Workspaces, users and tokens, and the server's own epoch."""

import hashlib

from sqlalchemy import Connection, delete, insert, select, update

from rayplex.store import schema

DEFAULT_WORKSPACE = "default"
FIRST_USER = "admin"


def token_hash(token: str) -> str:
    """Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def begin_epoch(connection: Connection, first_user_token: str) -> int:
    """Record a start of the server. The token in the home's file is the first user's only one."""
    epoch: int = (connection.scalar(select(schema.server.c.epoch)) or 0) + 1
    if epoch == 1:
        connection.execute(insert(schema.server).values(id=1, epoch=epoch))
        connection.execute(insert(schema.workspace).values(name=DEFAULT_WORKSPACE, backend="local"))
        connection.execute(insert(schema.user).values(name=FIRST_USER))
    connection.execute(update(schema.server).values(epoch=epoch))
    connection.execute(delete(schema.token).where(schema.token.c.user_name == FIRST_USER))
    connection.execute(insert(schema.token).values(sha256=token_hash(first_user_token), user_name=FIRST_USER))
    return epoch


def users_by_token_hash(connection: Connection) -> dict[str, str]:
    return {row.sha256: row.user_name for row in connection.execute(select(schema.token))}


def workspaces(connection: Connection) -> set[str]:
    return set(connection.scalars(select(schema.workspace.c.name)))
