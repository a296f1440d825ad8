"""Keeps the logs of our own background processes from growing without end."""

import asyncio
import contextlib
import os
from pathlib import Path

from rayplex.home import Home

MAX_BYTES = 32 * 2**20
EVERY_S = 600


def rotate(log: Path) -> None:
    """Its writers hold it open to append, so its end is copied and it is emptied. A line written in between is lost."""
    if log.stat().st_size > MAX_BYTES:
        older = log.with_name(f"{log.name}.1")
        older.touch(mode=0o600)
        try:
            with log.open("rb") as file:
                file.seek(-MAX_BYTES, os.SEEK_END)
                older.write_bytes(file.read(MAX_BYTES))
        finally:
            # Above all when there is no room for the copy.
            os.truncate(log, 0)


async def keep_rotating(home: Home) -> None:
    while True:
        for log in (home.server_log, *home.clusters.glob("*/*.log")):
            # Its cluster may have been deleted, or the disk may be full.
            with contextlib.suppress(OSError):
                await asyncio.to_thread(rotate, log)
        await asyncio.sleep(EVERY_S)
