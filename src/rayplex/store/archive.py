"""Logs that outlive their cluster: in a folder, or wherever fsspec can reach."""

import asyncio
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from rayplex.core.errors import UnavailableError

_T = TypeVar("_T")


class Archive:
    def __init__(self, url: str) -> None:
        self._url = url

    async def check(self) -> None:
        await self.put("writable", b"")

    async def put(self, key: str, content: bytes | Path) -> None:
        def write(files: Any, path: str) -> None:
            # Object stores have no folders, and would make a bucket of a misspelt name.
            if not files.async_impl:
                files.makedirs(path.rpartition("/")[0], exist_ok=True)
            if isinstance(content, Path):
                files.put_file(str(content), path)
            else:
                files.pipe_file(path, content)
            if getattr(files, "local_file", False):
                with Path(path).open("rb") as file:
                    os.fsync(file.fileno())

        await self._do(key, write)

    async def read(self, key: str, start: int | None = None, end: int | None = None) -> bytes:
        """Empty if there is no such key."""
        return await self._do(
            key, lambda files, path: files.cat_file(path, start=start, end=end) if files.exists(path) else b""
        )

    async def remove(self, prefix: str) -> None:
        await self._do(prefix, lambda files, path: files.exists(path) and files.rm(path, recursive=True))

    @cached_property
    def _place(self) -> tuple[Any, str]:
        import fsspec

        files, root = fsspec.url_to_fs(self._url)
        return files, root

    async def _do(self, key: str, action: Callable[[Any, str], _T]) -> _T:
        try:
            return await asyncio.to_thread(lambda: action(self._place[0], f"{self._place[1]}/{key}".rstrip("/")))
        except Exception as error:
            # Each storage library has errors of its own.
            raise UnavailableError(f"The log archive cannot be used: {error}") from error
