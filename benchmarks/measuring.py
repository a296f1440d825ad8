"""Interleaved runs, and the ratio between two systems with its uncertainty."""

import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Sample = Callable[[], float]


@dataclass(frozen=True)
class Result:
    what: str
    peer: str
    unit: str
    ours: list[float]
    theirs: list[float]

    @property
    def ratio(self) -> float:
        """The median over pairs of theirs to ours. All units are costs, so above 1 is in Rayplex's favour."""
        return statistics.median(self._ratios())

    def interval(self) -> tuple[float, float]:
        """95%, by bootstrap over the pairs."""
        ratios, chance = self._ratios(), random.Random(0)
        medians = sorted(statistics.median(chance.choices(ratios, k=len(ratios))) for _ in range(2000))
        return medians[50], medians[-51]

    def _ratios(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def row(self) -> str:
        ours, theirs = (f"{statistics.median(values):.3g} {self.unit}" for values in (self.ours, self.theirs))
        low, high = self.interval()
        ratio = f"{self.ratio:.2f} ({low:.2f} to {high:.2f})"
        return f"| {self.what} | {ours} | {self.peer}: {theirs} | {ratio} | {len(self.ours)} |"


HEADING = "| What | Rayplex | Peer | Peer / Rayplex (95% interval) | Pairs |\n|---|---|---|---|---|"


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def compare(
    what: str, peer: str, ours: Sample, theirs: Sample, pairs: int, unit: str = "s", warm_up: int = 1
) -> Result:
    """Which side goes first alternates, so that drift in the machine's speed falls on both."""
    for _ in range(warm_up):
        ours(), theirs()
    result = Result(what, peer, unit, [], [])
    for pair in range(pairs):
        for values, sample in [(result.ours, ours), (result.theirs, theirs)][:: -1 if pair % 2 else 1]:
            values.append(sample())
    print(result.row(), flush=True)
    return result


def figure(what: str, ours: str, theirs: str = "", ratio: float | None = None) -> None:
    """A row that is not of pairs."""
    print(f"| {what} | {ours} | {theirs} | {'' if ratio is None else f'{ratio:.2f}'} | |", flush=True)
