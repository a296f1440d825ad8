"""Things kept in order as their keys change."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class Ranked(Generic[_T]):
    """The lowest key first. Items break ties, so they must compare too."""

    def __init__(self) -> None:
        self.entries: list[tuple[Any, _T]] = []
        self.keys: dict[_T, Any] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[_T]:
        return (item for _, item in self.entries)

    def put(self, item: _T, key: Any) -> None:
        if self.keys.get(item) != key:
            self.discard(item)
            self.keys[item] = key
            insort(self.entries, (key, item))

    def discard(self, item: _T) -> None:
        if item in self.keys:
            del self.entries[bisect_left(self.entries, (self.keys.pop(item), item))]


class RankedByType(Generic[_T]):
    """A ranking for each virtual cluster and node type."""

    def __init__(self) -> None:
        self._rankings: dict[str, dict[str, Ranked[_T]]] = {}

    def put(self, cluster_id: str, item: _T, keys: Mapping[str, Any]) -> None:
        """The item leaves the rankings of the types that `keys` lacks."""
        by_type = self._rankings.setdefault(cluster_id, {})
        for node_type, key in keys.items():
            (by_type.get(node_type) or by_type.setdefault(node_type, Ranked())).put(item, key)
        for node_type in by_type.keys() - keys.keys():
            by_type[node_type].discard(item)
            if not by_type[node_type]:
                del by_type[node_type]
        if not by_type:
            del self._rankings[cluster_id]

    def first(self, cluster_id: str, node_type: str, count: int | None) -> list[_T]:
        return list(islice(self._rankings.get(cluster_id, {}).get(node_type, ()), count))

    def best_keys(self, cluster_id: str) -> dict[str, Any]:
        return {name: ranked.entries[0][0] for name, ranked in self._rankings.get(cluster_id, {}).items()}

    def merged(self, cluster_id: str, depth: int) -> list[_T]:
        """The first `depth` of each type, in one order."""
        fronts = (ranked.entries[:depth] for ranked in self._rankings.get(cluster_id, {}).values())
        return list(dict.fromkeys(item for _, item in heapq.merge(*fronts)))
