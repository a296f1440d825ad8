"""Spaces out a question that costs Ray more the more it has run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

REST_FACTOR = 50
MOST_REST_S = 10.0


class Pace:
    def __init__(self, every_s: float, first_after_s: float = 0.0) -> None:
        self._every_s = every_s
        self._next = time.monotonic() + first_after_s

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def asking(self) -> Iterator[None]:
        """The longer the answer takes, the later the next question is due."""
        began = time.monotonic()
        yield
        self._next = began + max(self._every_s, min(REST_FACTOR * (time.monotonic() - began), MOST_REST_S))
