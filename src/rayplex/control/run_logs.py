"""Reads the log of a run: its past attempts from the archive, and its present one as it grows."""

import asyncio
from collections.abc import AsyncIterator

from rayplex.control.live_runs import LiveRuns
from rayplex.control.run_driver import log_key
from rayplex.control.services import Services
from rayplex.core.runs import Run
from rayplex.store.logs import CHUNK_BYTES

_ARCHIVE_CHUNK_BYTES = 16 * CHUNK_BYTES


class RunLogs:
    def __init__(self, services: Services, live: LiveRuns) -> None:
        self._services = services
        self._live = live

    async def read(self, run: Run, offset: int, follow: bool) -> AsyncIterator[bytes]:
        """Of all its attempts, one after the other."""
        while True:
            driver = self._live.driver(run.uid)
            run = driver.run if driver else run if run.finished else await self._live.current(run.uid) or run
            live = driver.live_log if driver else None
            if offset < sum(run.log_sizes):
                chunk = await self._archived(run, offset)
            else:
                chunk = self._services.logs.read(live, offset - sum(run.log_sizes)) if live else b""
            if chunk:
                offset += len(chunk)
                yield chunk
                await asyncio.sleep(0)
            elif follow and driver and not run.finished:
                await driver.until_more_log(1)
            else:
                return

    def size(self, run: Run) -> int:
        driver = self._live.driver(run.uid)
        run, live = (driver.run, driver.live_log) if driver else (run, None)
        return sum(run.log_sizes) + (self._services.logs.size(live) if live else 0)

    async def _archived(self, run: Run, offset: int) -> bytes:
        for attempt, size in enumerate(run.log_sizes, 1):
            if offset < size:
                return await self._services.archive.read(
                    log_key(run, attempt), offset, min(offset + _ARCHIVE_CHUNK_BYTES, size)
                )
            offset -= size
        return b""
