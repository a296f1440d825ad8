"""A workspace's secrets. No call returns a value to a user."""

import asyncio
from collections.abc import Mapping, Sequence

from rayplex.control.clock import now_ms
from rayplex.control.recording import record
from rayplex.core.access import Role, User
from rayplex.core.errors import ForbiddenError, NotFoundError
from rayplex.core.secrets import Secret, check_secret
from rayplex.store.database import Database
from rayplex.store.secrets import SecretStore


class Secrets:
    def __init__(self, database: Database, store: SecretStore) -> None:
        self._database = database
        self._store = store
        self._changing = asyncio.Lock()

    async def open_to(self, user: User, workspace: str) -> list[Secret]:
        return [each for each in (await self._named(workspace, None)).values() if each.open_to(user, workspace)]

    async def put(self, user: User, workspace: str, name: str, value: str, shared: bool | None) -> Secret:
        check_secret(name, value)
        async with self._changing:
            old = (await self._named(workspace, [name])).get(name) or Secret(name, user.name, False, 0)
            user.require_owner(old.owner, workspace, f"The secret {name}")
            new = Secret(name, old.owner, old.shared if shared is None else shared, now_ms())
            await record(
                self._database,
                user.did("secret.set", workspace, name, shared=new.shared),
                self._store.put,
                workspace,
                new,
                value,
            )
        return new

    async def remove(self, user: User, workspace: str, name: str) -> None:
        user.require(Role.MEMBER, workspace)
        async with self._changing:
            user.require_owner(_find(await self._named(workspace, [name]), name).owner, workspace, f"The secret {name}")
            await record(
                self._database, user.did("secret.delete", workspace, name), self._store.remove, workspace, name
            )

    async def require(
        self, user: User, workspace: str, names: Sequence[str], owners: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Returns the owner of each, which must be as in `owners` if those are given."""
        known = await self._named(workspace, names) if names else {}
        for name in names:
            if not (found := _find(known, name)).open_to(user, workspace):
                raise ForbiddenError(f"The secret {name} belongs to {found.owner}, and is not open to {user.name}.")
            if owners and owners[name] != found.owner:
                raise ForbiddenError(f"The secret {name} is now {found.owner}'s, and the task named {owners[name]}'s.")
        return {name: known[name].owner for name in names}

    async def values(
        self, user: User, workspace: str, names: Sequence[str], owners: Mapping[str, str] | None
    ) -> dict[str, str]:
        """For a job that is about to start."""
        if not names:
            return {}
        async with self._changing:
            await self.require(user, workspace, names, owners)
            return {name: await self._database.run(self._store.value, workspace, name) for name in names}

    async def _named(self, workspace: str, names: Sequence[str] | None) -> dict[str, Secret]:
        return await self._database.run(self._store.list, workspace, names)


def _find(known: dict[str, Secret], name: str) -> Secret:
    if name not in known:
        # What was given may be NAME=VALUE.
        raise NotFoundError(
            f"The secret {name.partition('=')[0][:200]} does not exist. `rayplex secret set` stores one."
        )
    return known[name]
