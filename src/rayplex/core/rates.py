"""How fast one user may send requests."""

from collections.abc import Mapping

from rayplex.core.errors import InvalidError, TooManyRequestsError

DEFAULT_PER_S = 5000
BURST_S = 2
"""A user who has been quiet may send this many seconds' worth at once."""


def rate_setting(environment: Mapping[str, str]) -> int:
    text = environment.get("RAYPLEX_RATE_LIMIT", "").strip() or str(DEFAULT_PER_S)
    if not (text.isdecimal() and int(text)):
        raise InvalidError(f"RAYPLEX_RATE_LIMIT must be a whole number of requests a second, above 0, not {text!r}.")
    return int(text)


class Rates:
    """A token bucket for each user, kept as the one moment at which it is full again."""

    def __init__(self, per_s: int) -> None:
        self._per_s = per_s
        self._full_at_s: dict[str, float] = {}

    def count(self, user: str, now_s: float) -> None:
        """A request that is refused does not count."""
        full_at_s = max(self._full_at_s.get(user, now_s), now_s) + 1 / self._per_s
        if full_at_s - now_s > BURST_S:
            raise TooManyRequestsError(
                f"{user} has passed the limit of {self._per_s} requests a second. Try again in a second."
            )
        self._full_at_s[user] = full_at_s
