"""Work that goes on in the background."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

RETRY_S = 1.0
_REPEAT_AFTER_S = 600
"""A failure that lasts would otherwise fill the log with a traceback a second."""

_T = TypeVar("_T")

logger = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[None, None, _T]) -> asyncio.Task[_T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def persist(self, work: Callable[[], Coroutine[None, None, None]]) -> asyncio.Task[None]:
        """Our work can be cut off at any line, so after a failure, such as a full disk, it simply starts again."""

        async def until_done() -> None:
            logged, quiet_until = "", 0.0
            while True:
                try:
                    return await work()
                except Exception as error:
                    if repr(error) != logged or time.monotonic() > quiet_until:
                        logged, quiet_until = repr(error), time.monotonic() + _REPEAT_AFTER_S
                        logger.exception("%s failed; starting it again", getattr(work, "__qualname__", work))
                    await asyncio.sleep(RETRY_S)

        return self.spawn(until_done())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
