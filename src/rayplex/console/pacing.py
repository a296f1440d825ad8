"""How often open pages refresh."""

import time
from collections.abc import Callable

SHARE = 0.1
"""Of the server's time, for all refreshes together."""
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.4, 5.0


class Pacing:
    """Each refresh books the stretch of time of which it is `SHARE`, and its page waits until the end of that.

    So however many pages are open, they slow each other down and not the API.
    """

    def __init__(self) -> None:
        self._booked_until = 0.0

    def begin(self, waits: bool) -> Callable[[], float]:
        """Once the refresh is made, the result gives its page's pause.

        One that `waits` for Ray or Kubernetes leaves the server free meanwhile, so only processor time counts for it.
        """
        clock = time.process_time if waits else time.perf_counter
        began = clock()
        return lambda: self.pause_after(clock() - began)

    def pause_after(self, cost_s: float) -> float:
        now = time.monotonic()
        self._booked_until = min(max(self._booked_until, now) + cost_s / SHARE, now + LONGEST_PAUSE_S)
        return max(self._booked_until - now, SHORTEST_PAUSE_S)
