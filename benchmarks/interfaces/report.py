"""The suite's rows. The column of the peer has the usual size, and that of the ratio the growth."""

import re
import statistics
from collections import defaultdict
from typing import NamedTuple

from benchmarks.interfaces.steps import Interface, Step
from benchmarks.interfaces.timing import Cost
from benchmarks.measuring import figure


class Row(NamedTuple):
    title: str
    usual: Cost
    large: Cost

    @property
    def growth(self) -> float:
        return self.large.wall_ms / self.usual.wall_ms

    @property
    def answer_growth(self) -> float:
        return max(self.large.answer / (self.usual.answer or 1), 1)


def summarise(interface: Interface, rows: list[Row]) -> None:
    def spread(times_ms: list[float]) -> str:
        return f"median {_ms(statistics.median(times_ms))}, slowest {_ms(max(times_ms))}"

    timed = {step.name for story in interface.stories for step in story if isinstance(step, Step)}
    if rows:
        usual, large = [each.usual.wall_ms for each in rows], [each.large.wall_ms for each in rows]
        what = f"{interface.title}: {len(timed)} of {len(interface.names)}, in {len(rows)} cases"
        growth = statistics.median(each.growth for each in rows)
        figure(what, spread(large), f"a tenth the size: {spread(usual)}", growth)
        show(f"{interface.title}, the largest growth", max(rows, key=lambda each: each.growth))
        beyond = max(rows, key=lambda each: each.growth / each.answer_growth)
        show(f"{interface.title}, the largest growth beyond the answer's", beyond)
    left: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(set(interface.names) - timed):
        reasons = (reason for pattern, reason in interface.excuses.items() if re.search(pattern, name))
        left[next(reasons, "NO STEP TIMES IT: add one")].append(f"`{name}`")
    for reason, names in left.items():
        figure(f"{interface.title}, not timed: {', '.join(names)}", reason)


def show(what: str, row: Row) -> None:
    usual, large = (f"{_ms(each.wall_ms)} (server CPU {_ms(each.server_cpu_ms)})" for each in (row.usual, row.large))
    longer = f", whose answer is {row.answer_growth:.0f} times as long" if row.answer_growth >= 2 else ""
    figure(f"{what}: `{row.title}`{longer}", large, f"a tenth the size: {usual}", row.growth)


def _ms(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 10 else f"{value:.1f} ms"
