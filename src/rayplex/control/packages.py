"""Uploading packages, checking their code, and collecting those that nothing needs."""

import asyncio
from collections.abc import AsyncIterable, Callable, Collection, Iterable, Sequence
from functools import lru_cache

from rayplex.control.clock import now_ms
from rayplex.control.services import Services
from rayplex.control.workspaces import Workspaces
from rayplex.core.access import Role, User
from rayplex.core.checks import Scan
from rayplex.core.runtime_envs import check_package_name
from rayplex.store import expiry, package_contents


class Packages:
    def __init__(self, services: Services, workspaces: Workspaces) -> None:
        self.needed_by: list[Callable[[], Iterable[str]]] = []
        """Each gives digests that must be kept."""
        self._store = services.packages
        self._database = services.database
        self._workspaces = workspaces
        self._scan = lru_cache(maxsize=32)(package_contents.scan)

    async def needs_upload(self, user: User, workspace: str, name: str) -> bool:
        """A wheel always does: its name says nothing of its content, which may have been rebuilt."""
        self._workspaces.get(workspace, user)
        return name.endswith(".whl") or await self._store.digest(workspace, name, now_ms()) is None

    async def upload(self, user: User, workspace: str, name: str, content: AsyncIterable[bytes]) -> None:
        user.require(Role.MEMBER, workspace)
        self._workspaces.get(workspace)
        check_package_name(name)
        await self._store.put(workspace, name, content, now_ms())

    async def scan(self, digest: str) -> Sequence[Scan]:
        return await asyncio.to_thread(self._scan, self._store.path(digest))

    async def only_source(self, digest: str) -> tuple[str, str] | None:
        """The name and text of a package that is one Python file."""
        return await asyncio.to_thread(package_contents.only_source, self._store.path(digest))

    async def collect(self, retired: Collection[tuple[str, str]] = ()) -> None:
        """`retired` has a workspace and a digest for the packages of versions that are no longer kept."""
        unused_since_ms = (await self._database.run(expiry.retention)).cutoffs(now_ms()).get("packages", 0)
        await self._store.sweep({each for needed in self.needed_by for each in needed()}, retired, unused_since_ms)
