"""Copies the log of one attempt of a RayJob out of its cluster."""

import asyncio
import contextlib
import logging

from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.control.head_link import head_of
from rayplex.core.errors import RayplexError, UnavailableError
from rayplex.signals import Signal
from rayplex.store.logs import LogStore

RETRY_S = 1.0
LAST_TRIES = 60

logger = logging.getLogger(__name__)


class RayJobLog:
    def __init__(self, backend: RayJobBackend, owner: str, job_id: str, logs: LogStore, key: str, grew: Signal) -> None:
        self._backend, self._owner, self._job_id = backend, owner, job_id
        self._logs, self._key, self._grew = logs, key, grew
        self._following: asyncio.Task[None] | None = None

    def follow(self) -> None:
        self._following = self._following or asyncio.create_task(self._follow())

    async def close(self) -> None:
        if following := self._following:
            self._following = None
            following.cancel()
            await asyncio.wait([following])

    async def finish(self) -> None:
        """Copy all that is left. What went with its head is lost."""
        await self.close()
        for _ in range(LAST_TRIES):
            try:
                return await self._copy(follow=False)
            except UnavailableError as error:
                if self._backend.namespace.head(self._owner) is None:
                    return None
                logger.warning("The log of %s: %s", self._job_id, error)
            except RayplexError:
                # Ray has no log of a job that never started, or whose node has gone.
                return None
            await asyncio.sleep(RETRY_S)
        return None

    async def _follow(self) -> None:
        while True:
            with contextlib.suppress(RayplexError):
                await self._copy(follow=True)
            await asyncio.sleep(RETRY_S)

    async def _copy(self, follow: bool) -> None:
        async with head_of(self._backend, self._owner) as head:
            async for chunk in head.log(self._job_id, self._logs.size(self._key), follow):
                self._logs.append(self._key, chunk)
                self._grew.notify()
