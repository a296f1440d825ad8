"""Uploaded packages. Each content is kept once, under its digest; a name points at the latest content given for it."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import AsyncIterable, Collection
from pathlib import Path

from sqlalchemy import Connection, delete, select, update

from rayplex.core.names import invalid
from rayplex.files import flush_folder
from rayplex.store import package_contents
from rayplex.store.database import Database, put_row
from rayplex.store.schema import package

UPLOADING = "upload-"
_TOUCH_EVERY_MS = 3_600_000


class PackageStore:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder = folder
        self._database = database
        self._filing = asyncio.Lock()
        for abandoned in folder.glob(f"{UPLOADING}*"):
            abandoned.unlink()

    def path(self, digest: str) -> Path:
        return self._folder / digest

    async def digest(self, workspace: str, name: str, now_ms: int) -> str | None:
        """Asking counts as use."""
        return await self._database.run(_digest, workspace, name, now_ms)

    async def require(self, workspace: str, name: str, now_ms: int) -> str:
        if (digest := await self.digest(workspace, name, now_ms)) is None:
            raise invalid(f"the package {name} has not been uploaded.")
        return digest

    async def put(self, workspace: str, name: str, content: AsyncIterable[bytes], now_ms: int) -> None:
        hashed = hashlib.sha256()
        descriptor, upload = tempfile.mkstemp(prefix=UPLOADING, dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                async for chunk in content:
                    hashed.update(chunk)
                    file.write(chunk)
                file.flush()
                await asyncio.to_thread(package_contents.check, Path(upload), name)
                await asyncio.to_thread(os.fsync, descriptor)
            async with self._filing:
                Path(upload).replace(self.path(hashed.hexdigest()))
                await asyncio.to_thread(flush_folder, self._folder)
                row = {"workspace": workspace, "name": name, "sha256": hashed.hexdigest(), "used_ms": now_ms}
                await self._database.run(put_row, package, row)
        finally:
            Path(upload).unlink(missing_ok=True)

    async def sweep(self, needed: Collection[str], retired: Collection[tuple[str, str]], unused_since_ms: int) -> None:
        """Remove the contents that are `retired` by their workspace or long unused, unless they are `needed`."""
        async with self._filing:
            kept = await self._database.run(_sweep, needed, retired, unused_since_ms)
            for file in self._folder.iterdir():
                if not (file.name in kept or file.name in needed or file.name.startswith(UPLOADING)):
                    file.unlink()


def missing(connection: Connection, folder: Path) -> list[str]:
    rows = connection.execute(select(package).order_by(package.c.workspace, package.c.name))
    return [f"{row.workspace}/{row.name}" for row in rows if not (folder / row.sha256).exists()]


def _digest(connection: Connection, workspace: str, name: str, now_ms: int) -> str | None:
    named = (package.c.workspace == workspace) & (package.c.name == name)
    row = connection.execute(select(package).where(named)).first()
    if row and row.used_ms < now_ms - _TOUCH_EVERY_MS:
        connection.execute(update(package).where(named).values(used_ms=now_ms))
    return row.sha256 if row else None


def _sweep(
    connection: Connection, needed: Collection[str], retired: Collection[tuple[str, str]], unused_since_ms: int
) -> set[str]:
    kept = set()
    for row in connection.execute(select(package)).all():
        if row.sha256 in needed or ((row.workspace, row.sha256) not in retired and row.used_ms >= unused_since_ms):
            kept.add(row.sha256)
        else:
            connection.execute(delete(package).where(package.c.workspace == row.workspace, package.c.name == row.name))
    return kept
