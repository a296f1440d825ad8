"""Which nodes would run work that has no room, and which of a cluster's own it counts on."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from rayplex.core.demand import Demand, Request
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import NodeReport, Resources, Shape, lacking, less
from rayplex.core.scheduling.capacity import NodeType

_SCARCEST_FIRST = ("GPU", "memory", "CPU")


@dataclass
class _Bin:
    free: Resources
    labels: Mapping[str, str]
    node_id: str | None = None
    used: bool = False

    def take(self, shape: Shape, count: int) -> int:
        if not shape.fits(self.free, self.labels):
            return 0
        room = (math.floor(self.free[name] / each + 1e-6) for name, each in shape.resources.items() if each)
        taken = max(min(count, *room, count), 1)
        self.free, self.used = less(self.free, shape.resources, taken), True
        return taken


class Shopping:
    """Picks new nodes from `offers`: each is a type and how many may be had, the best first."""

    def __init__(self, types: Mapping[str, NodeType], offers: Sequence[tuple[str, int]], in_all: int | None) -> None:
        self._types = types
        self._offers = offers
        self._left = [count for _, count in offers]
        self._in_all = math.inf if in_all is None else in_all

    def for_demand(self, demand: Demand, members: Sequence[NodeReport]) -> list[ReplicaSets]:
        """A placement group's nodes come as one portion, or two clusters could each hold half of what they need."""
        portions: list[ReplicaSets] = []
        added: list[_Bin] = []
        bins = [_Bin(each.total, each.labels) for each in members]
        for shape, count in demand.requested:
            portions += ({name: 1} for name in self._place(shape, count, bins, added)[0])
        # What was requested is a size, so the nodes added for it are still empty.
        bins = [_Bin(each.available, each.labels) for each in members]
        bins += (_Bin(*self._types[name].capacity) for each in portions for name in each)
        for request, count in demand.pending:
            if request.strategy is None:
                portions += ({name: 1} for name in self._place(request.shapes[0], count, bins, added)[0])
            elif group := self._place_group(request, bins):
                portions.append(group)
        return portions

    def for_job(self, short: Resources, driver: Shape | None) -> ReplicaSets | None:
        """Nodes that make up for `short`, and one that fits `driver`; None if the offers are not enough."""
        wanted: Counter[str] = Counter()
        while driver or short:
            scarcest = next((name for name in _SCARCEST_FIRST if name in short), None)
            name = self._buy(driver or Shape({str(scarcest): 0.0001}))
            if name is None:
                return None
            wanted[name] += 1
            driver, short = None, lacking(short, self._types[name].resources)
        return wanted

    def _buy(self, shape: Shape) -> str | None:
        for index, (name, _) in enumerate(self._offers):
            if min(self._left[index], self._in_all) > 0 and shape.fits(*self._types[name].capacity):
                self._left[index] -= 1
                self._in_all -= 1
                return name
        return None

    def _place(self, shape: Shape, count: int, bins: list[_Bin], used: list[_Bin]) -> tuple[list[str], int]:
        """The types bought, and how many are still without room. The bins that took any are added to `used`."""
        bought, index = [], 0
        while count:
            if index == len(bins):
                if (name := self._buy(shape)) is None:
                    break
                bought.append(name)
                bins.append(_Bin(*self._types[name].capacity))
            if taken := bins[index].take(shape, count):
                count -= taken
                used.append(bins[index])
            index += 1
        return bought, count

    def _place_group(self, request: Request, bins: list[_Bin]) -> ReplicaSets:
        shapes = request.shapes
        if request.strategy == "STRICT_PACK":
            together = reduce(lambda total, shape: less(total, shape.resources, -1), shapes, dict[str, float]())
            shapes = (Shape(together, tuple(rule for shape in shapes for rule in shape.label_rules)),)
        before = list(self._left), self._in_all
        trial, done, wanted = [_Bin(each.free, each.labels) for each in bins], [], Counter[str]()
        for shape in shapes:
            used: list[_Bin] = []
            bought, unplaced = self._place(shape, 1, trial, used)
            if unplaced:
                self._left, self._in_all = before
                return {}
            wanted.update(bought)
            if request.strategy == "STRICT_SPREAD":
                done += used
                trial = [each for each in trial if each is not used[0]]
        bins[:] = [*done, *trial]
        return wanted


def counted_on(members: Iterable[NodeReport], claimed: Resources, requested: Sequence[tuple[Shape, int]]) -> set[str]:
    """The first of `members` that cover what running jobs have claimed and requested. That is always at least one."""
    bins = [_Bin(each.total, each.labels, each.id) for each in members]
    for shape, count in requested:
        for each in bins:
            count -= each.take(shape, count) if count else 0
    for resource in _SCARCEST_FIRST:
        short = claimed.get(resource, 0)
        for each in sorted(bins, key=lambda each: not each.used):
            if short > 0.00005 and each.free.get(resource, 0) > 0:
                short, each.used = short - each.free[resource], True
    return {str(each.node_id) for each in bins if each.used} or {str(each.node_id) for each in bins[:1]}
