import asyncio

from rayplex.signals import Signal


def test_a_waiter_that_is_cancelled_and_notified_at_once_ends():
    async def race():
        signal = Signal()
        waiting = asyncio.create_task(signal.until(lambda: False, timeout=60))
        await asyncio.sleep(0)
        waiting.cancel()
        signal.notify()
        await asyncio.wait([waiting], timeout=5)
        return waiting.cancelled()

    assert asyncio.run(race())
