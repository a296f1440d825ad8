"""Uploaded packages. Each content is kept once, under its digest; a name points at the latest content given for it."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import AsyncIterable
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from rayplex.store.database import Database
from rayplex.store.schema import package


class PackageStore:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder = folder
        self._database = database
        for abandoned in folder.glob("upload-*"):
            abandoned.unlink()

    def path(self, digest: str) -> Path:
        return self._folder / digest

    async def digest(self, workspace: str, name: str) -> str | None:
        return await self._database.run(_digest, workspace, name)

    async def put(self, workspace: str, name: str, content: AsyncIterable[bytes]) -> None:
        hashed = hashlib.sha256()
        descriptor, upload = tempfile.mkstemp(prefix="upload-", dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                async for chunk in content:
                    hashed.update(chunk)
                    file.write(chunk)
                file.flush()
                await asyncio.to_thread(os.fsync, descriptor)
            Path(upload).replace(self.path(hashed.hexdigest()))
        finally:
            Path(upload).unlink(missing_ok=True)
        await self._database.run(_point, workspace, name, hashed.hexdigest())


def _digest(connection: Connection, workspace: str, name: str) -> str | None:
    query = select(package.c.sha256).where(package.c.workspace == workspace, package.c.name == name)
    digest: str | None = connection.scalar(query)
    return digest


def _point(connection: Connection, workspace: str, name: str, digest: str) -> None:
    connection.execute(delete(package).where(package.c.workspace == workspace, package.c.name == name))
    connection.execute(insert(package).values(workspace=workspace, name=name, sha256=digest))
