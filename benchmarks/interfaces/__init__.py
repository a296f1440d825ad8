"""Every command, route, client call and console page, on a home of a usual size and on one of ten times that."""

import random

from benchmarks.interfaces import calls, commands, pages, report, routes
from benchmarks.interfaces.history import History, Size
from benchmarks.interfaces.site import Site
from benchmarks.interfaces.steps import Interface
from benchmarks.interfaces.timing import Cost, costs
from benchmarks.measuring import figure

KINDS = {"routes": routes, "pages": pages, "calls": calls, "commands": commands}


def _measure(size: Size, seed: int, kinds: list[str], wanted: str) -> list[tuple[Interface, dict[str, Cost]]]:
    site = Site(History(size, seed))
    try:
        site.__enter__().furnish()
        interfaces = [KINDS[each].interface(site) for each in kinds]
        return [(each, costs(site, each, wanted)) for each in interfaces]
    finally:
        site.end_processes()


def run(wanted: str = "", kinds: list[str] | None = None, seed: int | None = None, worst: int = 10) -> None:
    """With no `seed`, each run has a home that nothing was tuned to."""
    seed = random.randrange(10**6) if seed is None else seed
    usual, large = (_measure(Size().times(factor), seed, kinds or list(KINDS), wanted) for factor in (1, 10))
    figure("Interfaces: the seed", str(seed))
    everything = []
    for (interface, before), (_, after) in zip(usual, large, strict=True):
        rows = [report.Row(title, cost, after[title]) for title, cost in before.items()]
        report.summarise(interface, rows)
        everything += [(interface.title, each) for each in rows]
    for title, row in sorted(everything, key=lambda each: -each[1].large.wall_ms)[:worst]:
        report.show(f"{title}, among the slowest", row)
