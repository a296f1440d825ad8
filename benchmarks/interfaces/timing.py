"""Plays stories, and keeps what each step cost."""

import re
import statistics
import time
from collections import defaultdict
from typing import NamedTuple

from benchmarks.interfaces.site import Site
from benchmarks.interfaces.steps import Interface, Step

ROUNDS, ENOUGH_S = 7, 0.25
"""A story is played again until it has had the rounds, or that time for each step."""


class Cost(NamedTuple):
    wall_ms: float
    server_cpu_ms: float
    answer: float
    """Its length, as Python shows it."""


def costs(site: Site, interface: Interface, wanted: str) -> dict[str, Cost]:
    """The median of each step whose title matches `wanted`."""
    samples: defaultdict[str, list[Cost]] = defaultdict(list)
    for story in interface.stories:
        titles = {id(each): f"{each.name} {each.variant}".strip() for each in story if isinstance(each, Step)}
        if not any(re.search(wanted, each) for each in titles.values()):
            continue
        enough_at = time.monotonic() + ENOUGH_S * len(titles)
        for _ in range(ROUNDS):
            site.begin_story()
            for step in story:
                if isinstance(step, Step):
                    samples[titles[id(step)]].append(_cost(site, step))
                else:
                    step(site)
            if time.monotonic() > enough_at:
                break
    # The first round fills caches, and counts only if it is the only one.
    return {
        title: Cost(*map(statistics.median, zip(*(taken[1:] or taken), strict=True)))
        for title, taken in samples.items()
        if re.search(wanted, title)
    }


def _cost(site: Site, step: Step) -> Cost:
    ask = step.prepare(site)
    began, cpu_began = time.perf_counter(), site.server_cpu_s()
    answer = ask()
    return Cost(1000 * (time.perf_counter() - began), 1000 * (site.server_cpu_s() - cpu_began), len(repr(answer)))
