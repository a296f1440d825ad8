"""What time limits say about the future."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from rayplex.core.names import PRIMARY, SEPARATOR
from rayplex.core.resources import Resources, lacking
from rayplex.core.scheduling.board import WIND_DOWN_MS, Board
from rayplex.core.scheduling.lanes import Lane

_HORIZON = 2000
"""How many running jobs are looked at."""

Release = tuple[float, Resources]
"""By when something is given back at the latest, and what."""


def covered_at(short: Resources, releases: Iterable[Release]) -> float | None:
    """None if jobs without a time limit stand in the way."""
    for at_ms, given_back in islice(releases, _HORIZON):
        short = lacking(short, given_back)
        if not short:
            return at_ms if at_ms < math.inf else None
    return None


def releases_in(board: Board, lane: Lane) -> Iterator[Release]:
    return ((ends_ms, board.jobs[each].terms.need) for ends_ms, each in lane.running.entries)


def releases_for(board: Board, cluster_id: str, top: str) -> Iterator[Release]:
    """Of the job clusters below `top`, whose nodes could then go to a job of `cluster_id`.

    This errs on the early side, and so does all backfill that relies on it.
    """
    tree = board.tree
    own_line, below_top = {each.id for each in tree.path(cluster_id)}, "" if top == PRIMARY else top + SEPARATOR
    for ends_ms, job_cluster in board.ends[tree.pool_of(top)].entries:
        is_overdue = job_cluster in board.ending and ends_ms < board.now_ms - WIND_DOWN_MS
        if job_cluster.startswith(below_top) and not is_overdue:
            nodes = tree.clusters[job_cluster].policy.min_replica_sets
            for each in tree.path(tree.clusters[job_cluster].above):
                if each.id not in own_line:
                    nodes = {name: min(count, max(tree.borrowed(each.id, name), 0)) for name, count in nodes.items()}
            yield ends_ms, nodes
