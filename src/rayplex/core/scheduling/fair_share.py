"""How much each user has used lately."""

import math
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field

from rayplex.core.jobs import Terms
from rayplex.core.resources import Resources, less

HALF_LIFE_S = 86400
_COUNTED = ("CPU", "GPU", "memory")
_UNDECLARED = {"CPU": 1}
"""What a job counts as that shares nodes and claims nothing."""
_LOOK_AHEAD_MS = 60_000
"""A job that has only just started must already count, or one user would get all the nodes that are free at once."""


@dataclass(frozen=True)
class Use:
    at_ms: int
    seconds: Resources = field(default_factory=dict)
    """Resource-seconds, decayed up to `at_ms`."""
    held: Resources = field(default_factory=dict)

    def until(self, now_ms: int) -> Resources:
        rate = math.log(2) / HALF_LIFE_S
        gone = -math.expm1(-rate * max(now_ms - self.at_ms, 0) / 1000)
        return {
            name: self.seconds.get(name, 0) * (1 - gone) + self.held.get(name, 0) * gone / rate for name in _COUNTED
        }


class FairShare:
    def __init__(self, uses: Mapping[str, Use], resources_of: Callable[[Resources], Resources]) -> None:
        """`resources_of` adds up the resources of replica sets."""
        self._uses = dict(uses)
        self._resources_of = resources_of
        self._running: dict[str, tuple[Resources, Resources]] = {}
        self._dominant: dict[str, float] = {}
        self._dominant_as_of: tuple[int, Resources] | None = None

    def count(self, user: str, terms: Terms, change: int, now_ms: int) -> Use:
        """A job of the user has started or, with a `change` of -1, ended."""
        nodes, claims = self._running.get(user, ({}, {}))
        claim = terms.claim or ({} if terms.nodes else _UNDECLARED)
        self._running[user] = less(nodes, terms.nodes, -change), less(claims, claim, -change)
        return self._update(user, now_ms)

    def revalue(self, now_ms: int) -> None:
        """For when we have learnt what nodes have."""
        for user in self._running:
            self._update(user, now_ms)

    def dominant_uses(self, all_nodes: Resources, now_ms: int, users: Set[str]) -> Mapping[str, float]:
        """For how many seconds each has had the whole cluster's worth of the resource that they used most of.

        One decision asks many times, so the answers are kept until the clock moves.
        """
        capacity = self._resources_of(all_nodes)
        if self._dominant_as_of != (now_ms, capacity):
            self._dominant_as_of, self._dominant = (now_ms, capacity), {}
        for user in users:
            if user not in self._dominant:
                used = self._uses[user].until(now_ms + _LOOK_AHEAD_MS) if user in self._uses else {}
                shares = (amount / capacity[name] for name, amount in used.items() if capacity.get(name))
                self._dominant[user] = max(shares, default=0.0)
        return {user: self._dominant[user] for user in users}

    def _update(self, user: str, now_ms: int) -> Use:
        nodes, claims = self._running[user]
        self._dominant.pop(user, None)
        past = self._uses.get(user, Use(now_ms)).until(now_ms)
        self._uses[user] = Use(now_ms, past, less(self._resources_of(nodes), claims, -1))
        return self._uses[user]
