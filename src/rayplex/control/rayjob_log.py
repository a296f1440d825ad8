"""Copies the log of one attempt of a RayJob out of its cluster."""

import asyncio
import contextlib

from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.control.head_link import head_of
from rayplex.core.errors import RayplexError, UnavailableError
from rayplex.signals import Signal
from rayplex.store.logs import LogStore

RETRY_S = 1.0
QUICK_TRIES, LAST_TRIES = 3, 60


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

    async def finish(self, has_run: bool) -> None:
        """Copy all that is left. If some of the log of a job that `has_run` is lost, the log says so."""
        await self.close()
        for tries_left in reversed(range(LAST_TRIES)):
            try:
                return await self._copy(follow=False)
            except RayplexError as error:
                # Ray answers with an error if the job never wrote a log, or if its node has gone.
                may_pass = isinstance(error, UnavailableError) or tries_left > LAST_TRIES - QUICK_TRIES
                if not (has_run and tries_left and may_pass and self._backend.namespace.head(self._owner)):
                    return self._note_loss(error) if has_run else None
            await asyncio.sleep(RETRY_S)
        return None

    def _note_loss(self, error: RayplexError) -> None:
        self._logs.append(self._key, f"\nRayplex could not copy the end of this log: {error}\n".encode())

    async def _follow(self) -> None:
        while True:
            with contextlib.suppress(RayplexError, OSError):
                await self._copy(follow=True)
            await asyncio.sleep(RETRY_S)

    async def _copy(self, follow: bool) -> None:
        async with head_of(self._backend, self._owner) as head:
            async for chunk in head.log(self._job_id, self._logs.size(self._key), follow):
                self._logs.append(self._key, chunk)
                self._grew.notify()
