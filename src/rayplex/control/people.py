"""Users, their roles and their tokens."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from rayplex.control.clock import now_ms
from rayplex.control.recording import record
from rayplex.core.access import Role, User
from rayplex.core.audit_log import Entry
from rayplex.core.errors import ConflictError, NotFoundError, UnauthorizedError
from rayplex.core.names import check_name, invalid
from rayplex.core.rates import Rates, rate_setting
from rayplex.store import accounts, audit_log
from rayplex.store.accounts import FIRST_USER, HOME_TOKEN, Token
from rayplex.store.database import Database

MAX_TOKENS = 100
"""For each user."""


class People:
    def __init__(self, database: Database) -> None:
        self.changes = 0
        self.listeners: list[Callable[[], None]] = []
        """Each is called when someone may have lost a right."""
        self._rates = Rates(rate_setting(os.environ))
        self._database = database
        self._users: dict[str, User] = {}
        self._tokens: dict[str, Token] = {}
        self._changing = asyncio.Lock()

    async def load(self) -> None:
        await self.store(None, lambda _: None)

    async def store(
        self, entry: Entry | None, work: Callable[..., None], *arguments: Any, of: str | None = None
    ) -> None:
        """Make a change to users, roles or tokens. The same transaction reads them back, so none is left unenforced.

        If the change is `of` one user, only theirs are read.
        """

        def change_and_read(connection: Connection) -> tuple[dict[str, User], dict[str, Token]]:
            work(connection, *arguments)
            return accounts.users(connection, of), accounts.tokens(connection, of)

        users, tokens = await record(self._database, entry, change_and_read)
        if of is not None:
            users |= {name: each for name, each in self._users.items() if name != of}
            tokens |= {digest: each for digest, each in self._tokens.items() if each.user_name != of}
        self._users, self._tokens = users, tokens
        self.note_rights_changed()

    def note_rights_changed(self) -> None:
        self.changes += 1
        for listener in self.listeners:
            listener()

    def admit(self, token: str | None) -> User:
        """Authenticate a new request, and count it against its user's rate."""
        user = self.authenticate(token)
        self._rates.count(user.name, time.monotonic())
        return user

    def authenticate(self, token: str | None) -> User:
        if not token:
            raise UnauthorizedError("A token is required. `rayplex env` prints yours.")
        if (found := self._tokens.get(accounts.token_hash(token))) and found.user_name in self._users:
            return self._users[found.user_name]
        raise UnauthorizedError(
            "The token is not valid for this server, or has been revoked. `rayplex env` prints yours."
        )

    def named(self, name: str) -> User:
        """One who has been removed has no role."""
        return self._users.get(name) or User(name)

    def exists(self, name: str) -> bool:
        return name in self._users

    def require_known(self, names: Iterable[str], already: Container[str] = ()) -> None:
        if unknown := [name for name in names if name not in self._users and name not in already]:
            raise invalid(f"there is no user {unknown[0]}.")

    def users(self, caller: User) -> list[User]:
        """Those who share a workspace with the caller, with their roles there."""
        shown = (
            replace(each, roles={name: role for name, role in each.roles.items() if caller.has(Role.VIEWER, name)})
            for each in sorted(self._users.values(), key=lambda each: each.name)
        )
        return [
            each for each in shown if each.roles or each.server_admin or caller.server_admin or each.name == caller.name
        ]

    async def add(self, caller: User, new: User) -> None:
        caller.require_server_admin()
        check_name("user name", new.name)
        async with self._changing:
            if same := [name for name in self._users if name.casefold() == new.name.casefold()]:
                raise ConflictError(f"The user {same[0]} already exists.")
            entry = caller.did("user.create", None, new.name, roles=new.roles, server_admin=new.server_admin)
            await self.store(entry, accounts.put_user, new, of=new.name)

    async def set_role(self, caller: User, name: str, workspace: str, role: Role | None) -> User:
        caller.require(Role.ADMIN, workspace)
        async with self._changing:
            user = self._get(name)
            roles = {each: held for each, held in {**user.roles, workspace: role}.items() if held}
            await self.store(
                caller.did("user.role", workspace, name, role=role or "none"),
                accounts.put_user,
                replace(user, roles=roles),
                of=name,
            )
            return self._users[name]

    def require_removable(self, caller: User, name: str) -> None:
        caller.require_server_admin()
        if self._get(name).name == FIRST_USER:
            raise ConflictError(f"The user {FIRST_USER} is the owner of the server's home, and cannot be deleted.")

    async def remove(self, caller: User, name: str) -> None:
        async with self._changing:
            self.require_removable(caller, name)
            await self.store(caller.did("user.delete", None, name), accounts.drop_user, name, of=name)

    def tokens(self, caller: User) -> list[Token]:
        own = (each for each in self._tokens.values() if _may_see(caller, each))
        return sorted(own, key=lambda each: each.created_ms)

    async def issue(self, caller: User, name: str | None, label: str) -> tuple[Token, str]:
        """The token itself is returned this once."""
        if name not in (None, caller.name):
            caller.require_server_admin()
        async with self._changing:
            user, value = self._get(name or caller.name), f"rpx_{secrets.token_hex(32)}"
            if sum(each.user_name == user.name for each in self._tokens.values()) >= MAX_TOKENS:
                raise ConflictError(f"{user.name} has {MAX_TOKENS} tokens, which is the limit. Revoke one first.")
            token = Token(secrets.token_hex(4), user.name, label, now_ms())
            entry = caller.did("token.create", None, token.id, of=user.name)
            await self.store(entry, accounts.put_token, accounts.token_hash(value), token, of=user.name)
        return token, value

    def revocable(self, caller: User, token_id: str) -> Token:
        token = next((each for each in self._tokens.values() if each.id == token_id), None)
        if token is None or not _may_see(caller, token):
            raise NotFoundError(f"The token {token_id[:8]} does not exist. `rayplex token list` shows the ids.")
        if token_id == HOME_TOKEN:
            raise ConflictError("To replace the home's own token, delete its file and restart the server.")
        return token

    async def revoke(self, caller: User, token_id: str) -> None:
        async with self._changing:
            token = self.revocable(caller, token_id)
            await self.store(
                caller.did("token.revoke", None, token_id, of=token.user_name),
                accounts.drop_token,
                token_id,
                of=token.user_name,
            )

    async def audit_log(
        self, caller: User, workspace: str | None, user: str | None, before: int | None, limit: int
    ) -> list[audit_log.Record]:
        if workspace is None:
            caller.require_server_admin()
        else:
            caller.require(Role.ADMIN, workspace)
        return await self._database.run(audit_log.newest, workspace, user, before, limit)

    def _get(self, name: str) -> User:
        if name not in self._users:
            raise NotFoundError(f"The user {name} does not exist.")
        return self._users[name]


def _may_see(caller: User, token: Token) -> bool:
    return caller.server_admin or token.user_name == caller.name
