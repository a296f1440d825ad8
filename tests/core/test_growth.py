"""The scheduler keeps nothing of what has gone."""

from collections import Counter

from rayplex.core.metering import Meter
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling import accounts
from tests.support.model import Model


def sizes(scheduler):
    """Of every collection that its parts hold."""
    board, found = scheduler.board, Counter()
    parts = (scheduler, board, board.tree, board.nodes, board.alarms, scheduler.standings, scheduler.drains)
    for part in (*parts, board.fair_share, *board.lanes.values()):
        for name, value in vars(part).items():
            if isinstance(value, dict | set | list):
                found[type(part).__name__, name] += len(value)
    return found


def test_jobs_nodes_and_virtual_clusters_leave_nothing_behind():
    model = Model(a=(4, 4))

    def come_and_go(name):
        model.create(name, {"a": 2}, divisible=True)
        model.submit(f"{name}-ends", name, {"a": 1}, seconds=1, time_limit_s=60)
        model.submit(f"{name}-shares", seconds=1, cpus=1)
        model.submit(f"{name}-is-retried", None, {"a": 1}, seconds=5, max_retries=1)
        model.kill(*model.held(f"{PRIMARY}##{name}-is-retried"))
        model.run(60)
        model.remove(name)
        model.run(600)
        accounts.meter_nodes(model.board, Meter())
        return sizes(model.scheduler)

    before = come_and_go("first")
    assert come_and_go("second") == before
