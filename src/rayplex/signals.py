"""Waiting for something to change, in asyncio."""

import asyncio
import time
from collections.abc import Callable, Iterable


class Signal:
    """Wakes whoever waits at that moment. Check the state first, with no `await` between the check and the wait."""

    def __init__(self) -> None:
        self._waiters: set[asyncio.Future[None]] = set()

    def notify(self) -> None:
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, timeout: float | None = None) -> None:
        """Returns at the next `notify`, or after `timeout` seconds."""
        # Before Python 3.12, `asyncio.wait_for` swallows a cancellation that comes together with a `notify`.
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        alarm = None if timeout is None else loop.call_later(timeout, _wake, waiter)
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            self._waiters.discard(waiter)
            if alarm:
                alarm.cancel()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Whether `condition` held, now or at a `notify`, within `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not condition():
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                return False
            await self.wait(left)
        return True


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


async def until_any(signals: Iterable[Signal], condition: Callable[[], object], timeout: float | None = None) -> bool:
    """Like `Signal.until`, for a condition that any of several signals may announce."""
    waits = [asyncio.create_task(signal.until(condition)) for signal in signals]
    try:
        done, _ = await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        return bool(done)
    finally:
        for each in waits:
            each.cancel()
