"""The wall clock, in the units that the core takes."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def now_ns() -> int:
    return time.time_ns()
