"""Random keys that stand for something for a while, such as the ticket in a link. They end with the server."""

import secrets
import time
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Passes(Generic[_T]):
    def __init__(self, lifetime_s: float, most: int) -> None:
        """Beyond the `most`, the oldest is forgotten."""
        self._lifetime_s = lifetime_s
        self._most = most
        self._issued: dict[str, tuple[float, _T]] = {}

    def issue(self, value: _T) -> str:
        issued = self._issued
        while issued and (len(issued) >= self._most or self.get(next(iter(issued))) is None):
            del issued[next(iter(issued))]
        issued[key := secrets.token_urlsafe(32)] = time.monotonic() + self._lifetime_s, value
        return key

    def get(self, key: str) -> _T | None:
        until, value = self._issued.get(key, (0, None))
        return value if time.monotonic() <= until else None

    def redeem(self, key: str) -> _T | None:
        """It works only once."""
        value = self.get(key)
        self._issued.pop(key, None)
        return value
