"""Workspaces."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from typing import Any

from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.core.access import Role, User
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.names import invalid
from rayplex.core.workspaces import Workspace
from rayplex.store import accounts


class Workspaces:
    def __init__(self, services: Services, backends: Collection[str]) -> None:
        self.changing = asyncio.Lock()
        """Held while a workspace gets or loses a cluster or task, so that quotas and emptiness can be relied on."""
        self.contents: list[Callable[[str], list[str]]] = []
        """Each names some of what a workspace has."""
        self._database = services.database
        self._people = services.people
        self.backends = backends
        self._all: dict[str, Workspace] = {}

    async def load(self) -> None:
        self._all = await self._database.run(accounts.workspaces)

    def visible(self, user: User) -> list[Workspace]:
        return [self._all[name] for name in sorted(self._all) if user.has(Role.VIEWER, name)]

    def get(self, name: str, user: User | None = None) -> Workspace:
        if user:
            user.require(Role.VIEWER, name)
        if name not in self._all:
            raise NotFoundError(f"The workspace {name} does not exist.")
        return self._all[name]

    async def create(self, user: User, name: str, settings: Mapping[str, Any]) -> Workspace:
        user.require_server_admin()
        async with self.changing:
            new = Workspace(name).amended(settings)
            if new.backend not in self.backends:
                raise invalid(f"the backend must be {' or '.join(self.backends)}, not {new.backend[:100]!r}.")
            if name in self._all:
                raise ConflictError(f"The workspace {name} already exists.")
            await record(
                self._database, user.did("workspace.create", name, name, **settings), accounts.put_workspace, new
            )
            self._all[name] = new
        return new

    async def update(self, user: User, name: str, settings: Mapping[str, Any]) -> Workspace:
        """Clusters that run go on as they are."""
        if all(each.endswith("_image") for each in settings):
            user.require(Role.ADMIN, name)
        else:
            user.require_server_admin()
        async with self.changing:
            new = self.get(name).amended(settings)
            await record(
                self._database, user.did("workspace.update", name, name, to=settings), accounts.put_workspace, new
            )
            self._all[name] = new
        return new

    async def remove(self, user: User, name: str) -> None:
        """Its roles, secrets and packages go with it."""
        async with self.changing:
            self.require_removable(user, name)
            await record(self._database, user.did("workspace.delete", name, name), accounts.drop_workspace, name)
            del self._all[name]
            await self._people.load()

    def require_removable(self, user: User, name: str) -> None:
        user.require_server_admin()
        if self.get(name).name == accounts.DEFAULT_WORKSPACE:
            raise ConflictError("The default workspace cannot be deleted.")
        if left := [each for named in self.contents for each in named(name)]:
            raise ConflictError(f"The workspace {name} still has {', '.join(left[:10])}. Delete those first.")
